"""Seed points for where SfM found none: bare ground, the edge of the site, and the sky."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ugs_nerfstudio.capture.pixels import PhotoStore, for_each
from ugs_nerfstudio.capture.surface import inverse_depths
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.quantities import Count, NonNegative

RIM_CELLS_ACROSS = 12
RIM_GAP = 0.5
"""Cells between the rim and what was photographed."""
_CELL_HASH = np.array([1, 2**19 + 1, 2**38 + 1, 2**57 + 1])


@dataclass(frozen=True)
class HoleFilling:
    cell_pixels: NonNegative
    """A part of a photo with no point within this many pixels gets one. 0 fills nothing."""
    rim_cells: Count
    """Twelfths of a photo by which its edge colours are carried on where no photo looks.
    The scene then fades out in a blur, not in black teeth."""

    def filled(
        self, seeds: np.ndarray, photos: PhotoStore, seen: list[np.ndarray], far: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """More `seeds`, which are rows of position and colour, and a mask of those on the rim.

        `seen` holds each photo's points. The sky goes at distance `far`.
        """
        cameras = [photo.camera for photo in photos.photos]
        if self.cell_pixels:
            grids = [_coarse(camera, max(self.cell_pixels, 1)) for camera in cameras]
            seeds = _with_cells(seeds, photos, seen, far, grids, margin=0)
        photographed = len(seeds)
        if self.rim_cells:
            grids = [
                _coarse(camera, max(camera.width, camera.height) / RIM_CELLS_ACROSS) for camera in cameras
            ]
            seeds = _with_cells(seeds, photos, seen, far, grids, self.rim_cells)
        return seeds, np.arange(len(seeds)) >= photographed


def _coarse(camera: Camera, cell_pixels: float) -> Camera:
    return camera.resized(math.ceil(camera.width / cell_pixels), math.ceil(camera.height / cell_pixels))


def _with_cells(
    seeds: np.ndarray,
    photos: PhotoStore,
    seen: list[np.ndarray],
    far: float,
    grids: list[Camera],
    margin: int,
) -> np.ndarray:
    """Add a seed for each pixel of the coarse cameras, and `margin` around them, that has none nearby."""
    tree = KDTree(seeds[:, :3], balanced_tree=False)

    def candidates(view: int) -> np.ndarray:
        """Rows of position, colour and spacing."""
        grid = grids[view]
        y, x = np.mgrid[-margin : grid.height + margin, -margin : grid.width + margin].reshape(2, -1)
        nearness = inverse_depths(grid, seen[view], np.column_stack([x, y]) + 0.5)
        if nearness is None:
            return np.empty((0, 7))
        rays = np.column_stack(
            [(x + 0.5 - grid.cx) / grid.fx, (y + 0.5 - grid.cy) / grid.fy, np.ones(len(x))]
        )
        at_far = np.linalg.norm(rays, axis=1) / far
        depths, is_sky = 1 / np.maximum(nearness, at_far), nearness < at_far
        positions, spacings = grid.centre + (rays * depths[:, None]) @ grid.rotation, depths / grid.fx
        pixels = photos.resized(view, grid.width, grid.height).numpy()
        rows, columns = y.clip(0, grid.height - 1), x.clip(0, grid.width - 1)
        # Ground colours are not carried on into the sky.
        alike = is_sky == is_sky.reshape(grid.height + 2 * margin, -1)[rows + margin, columns + margin]
        gaps = tree.query(positions, distance_upper_bound=spacings.max())[0]
        return np.column_stack([positions, pixels[:, rows, columns].T, spacings])[
            alike & (gaps > (RIM_GAP if margin else 1) * spacings)
        ]

    found = np.concatenate(for_each(candidates, range(len(grids))))
    # Photos that show the same hole propose the same cells, given sizes that are powers of two.
    levels = np.ceil(np.log2(found[:, 6:]))
    cells = np.hstack([np.floor(found[:, :3] / 2**levels), levels]).astype(np.int64)
    found = found[np.unique(cells @ _CELL_HASH, return_index=True)[1], :6]
    if margin:  # where a photo looks, a large solid seed would be a floater
        for grid in grids:
            found = found[~grid.sees(found[:, :3])]
    return np.vstack([seeds, found])
