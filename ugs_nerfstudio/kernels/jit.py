"""How CPU kernels are compiled, cached and launched."""

import functools
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

# torch's threads are OpenMP's. Where TBB is installed Numba would prefer it, and the two pools would fight.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

inline: Callable[..., Any] = numba.njit(forceinline=True, **_OPTIONS)
"""A small helper that dissolves into its caller."""

task: Callable[..., Any] = numba.njit(**_OPTIONS)
"""One thread's share of a kernel."""

# Files whose code or constants end up in the kernels of other files.
_SHARED_SOURCES = (
    "deliver/fusion/bricks.py",
    "deliver/fusion/cube_cases.py",
    "geometry/harmonics.py",
    "kernels/lanes.py",
    "kernels/memory.py",
    "render/constants.py",
    "render/cpu/footprint.py",
    "render/cpu/layout.py",
    "render/ssim_window.py",
    "splats/splats.py",
    "train/adam/constants.py",
)
_FINGERPRINT = zlib.crc32(
    b"".join((Path(__file__).parents[1] / name).read_bytes() for name in _SHARED_SOURCES)
)

# The viewer renders from its own thread, and Numba's fall-back thread pool is not re-entrant.
_launching = threading.Lock()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """A parallel kernel. It takes tensors as arrays, and is compiled once and kept on disk."""
    # Numba's cache watches only the kernel's own file, so the others go into the cache entry's name.
    function.__qualname__ += f"_{_FINGERPRINT:08x}"
    only_loops = dict.fromkeys(("comprehension", "reduction", "inplace_binop", "setitem", "numpy"), False)
    compiled = numba.njit(function, parallel=only_loops, cache=True, nogil=True, error_model="numpy")

    @functools.wraps(function)
    def launch(*arguments: torch.Tensor | np.ndarray | float) -> None:
        arrays = [value.numpy() if isinstance(value, torch.Tensor) else value for value in arguments]
        with _launching:
            compiled(*arrays)

    return launch


def thread_count() -> int:
    return numba.get_num_threads()
