"""What planning knows about a site."""

from dataclasses import dataclass

from ugs_nerfstudio.capture.capture import Capture
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.splats.splats import Splats


@dataclass(frozen=True)
class Survey:
    capture: Capture
    """With its training photos only."""
    bounds: Region
    near: float
    viewing_distance: float
    far: float
    coarse: Splats | None
    """A coarse model of the whole site, if the recipe trains one."""
