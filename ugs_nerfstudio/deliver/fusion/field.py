"""Fuse depth into a truncated signed distance field. Lengths are in voxels."""

import numpy as np
from numba import prange

from ugs_nerfstudio.deliver.fusion.bricks import (
    BRICK,
    COLOUR,
    DISTANCE,
    FIELDS,
    TRUNCATION,
    VIEWS,
    VOXELS,
    bricks_of,
    keys_of,
)
from ugs_nerfstudio.deliver.fusion.depth_view import DepthView
from ugs_nerfstudio.kernels.jit import inline, kernel, task
from ugs_nerfstudio.kernels.lanes import LANES, Lanes, any_lane, floor, minimum, where
from ugs_nerfstudio.kernels.memory import load, store

BATCH = 32
"""Bricks in one task."""

_OFFSETS = np.indices((BRICK,) * 3, np.float32).reshape(3, VOXELS)


class Field:
    """It grows by the bricks that the views name."""

    def __init__(self) -> None:
        self.sums = np.zeros((1, FIELDS, VOXELS), np.float32)
        """A row for each brick. Row 0 stands for all that are missing, and stays empty."""
        self.clear()

    def clear(self) -> None:
        """The memory is kept: new pages cost more than the fusion."""
        self.keys = np.array([np.iinfo(np.int64).max])
        """Sorted. The last names no brick, and ends every search."""
        self._rows = np.zeros(1, np.int64)

    @property
    def bricks(self) -> np.ndarray:
        return bricks_of(self.keys[:-1])

    def rows_of(self, keys: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(keys)
        return np.where(self.keys[places] == keys, self._rows[places], 0)

    def add(self, view: DepthView) -> None:
        camera, keys = view.camera, keys_of(view.bricks)
        self._grow(np.sort(keys[self.rows_of(keys) == 0]))
        lens = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]) @ camera.rotation
        corners = np.einsum("ij,nj->ni", lens, BRICK * view.bricks - camera.centre)
        steps = lens @ _OFFSETS
        _integrate(view.pixels, corners.astype("f4", "C"), steps.astype("f4"), self.rows_of(keys), self.sums)

    def _grow(self, keys: np.ndarray) -> None:
        start, stop = len(self.keys), len(self.keys) + len(keys)
        if stop > len(self.sums):
            self.sums.resize((stop, FIELDS, VOXELS), refcheck=False)  # in place, so never two copies
        self.sums[start:stop] = 0
        places = self.keys.searchsorted(keys)
        self.keys = np.insert(self.keys, places, keys)
        self._rows = np.insert(self._rows, places, np.arange(start, stop))


@kernel
def _integrate(
    pixels: np.ndarray, corners: np.ndarray, steps: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """A brick's corner [3] plus a voxel's step [3] is its homogeneous position in the picture."""
    for batch in prange((len(rows) + BATCH - 1) // BATCH):
        seen = np.empty((2, VOXELS), np.float32)
        for brick in range(batch * BATCH, min((batch + 1) * BATCH, len(rows))):
            _look_up(pixels, corners[brick], steps, seen)
            _update(seen, corners[brick, 2], steps, sums[rows[brick]])


@task
def _look_up(pixels: np.ndarray, corner: np.ndarray, steps: np.ndarray, seen: np.ndarray) -> None:
    """Fill `seen` with each voxel's pixel, and with a depth of zero where it has none."""
    height, width = pixels.shape[:2]
    for first in range(0, VOXELS, LANES):
        depth = load(steps, (2, first)) + corner[2]
        x, y = (load(steps, (0, first)) + corner[0]) / depth, (load(steps, (1, first)) + corner[1]) / depth
        inside = (depth > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        store(seen, (0, first), where(inside, x, -1))
        store(seen, (1, first), y)
    for voxel in range(VOXELS):
        if seen[0, voxel] >= 0:
            column, row = np.uint32(seen[0, voxel]), np.uint32(seen[1, voxel])
            seen[0, voxel], seen[1, voxel] = pixels[row, column, 0], pixels[row, column, 1]


@task
def _update(seen: np.ndarray, corner_depth: float, steps: np.ndarray, sums: np.ndarray) -> None:
    for first in range(0, VOXELS, LANES):
        surface = load(seen, (0, first))
        distance = surface - (load(steps, (2, first)) + corner_depth)
        shows = (surface > 0) & (distance >= -TRUNCATION)
        if any_lane(shows):
            _add(sums, DISTANCE, first, where(shows, minimum(distance, TRUNCATION), 0))
            _add(sums, VIEWS, first, where(shows, 1, 0))
            colour = where(shows, load(seen, (1, first)), 0)
            for channel in (2, 1, 0):
                higher = floor(colour * (1 / 256))
                _add(sums, COLOUR + channel, first, colour - 256 * higher)
                colour = higher


@inline
def _add(sums: np.ndarray, field: int, first: int, values: Lanes) -> None:
    store(sums, (field, first), load(sums, (field, first)) + values)
