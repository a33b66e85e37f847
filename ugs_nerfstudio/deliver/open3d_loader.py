"""Open3D is slow to import and needs system libraries, so only the commands that use it load it."""

from typing import Any

from ugs_nerfstudio.errors import LIBRARIES_CURE, UserError
from ugs_nerfstudio.kernels.jit import thread_count


def load_open3d() -> Any:
    thread_count()  # starts Numba, which would otherwise find Open3D's old copy of TBB and warn
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise UserError(
            f"Scoring a mesh needs Open3D, which does not load ({error}). {LIBRARIES_CURE}"
        ) from None
    return open3d
