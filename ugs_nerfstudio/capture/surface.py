"""The surface that a photo shows, as far as its SfM points tell."""

import numpy as np
from scipy.spatial import KDTree

from ugs_nerfstudio.geometry.camera import Camera

NEIGHBOURS = 5
MIN_POINTS = 8


def inverse_depths(camera: Camera, points: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """At `pixels` [M, 2]. It falls to zero and below over the horizon. None if the points are too few.

    A plane is linear in inverse depth, so it carries on sensibly where there are no points. Near points,
    their own offsets from the plane are added.
    """
    places, depths = camera.project(points[camera.sees(points)])
    if len(depths) < MIN_POINTS:
        return None
    size = max(camera.width, camera.height)
    known, wanted = (np.column_stack([where / size, np.ones(len(where))]) for where in (places, pixels))
    weights = np.ones(len(depths))
    for _ in range(4):
        plane = np.linalg.lstsq((known.T * weights) @ known, (known.T * weights) @ (1 / depths), rcond=None)[
            0
        ]
        offsets = 1 / depths - known @ plane
        weights = 1 / (1 + (offsets / (2 * np.median(np.abs(offsets)) + 1e-6 / np.median(depths))) ** 2)
    distances, nearest = KDTree(known[:, :2]).query(wanted[:, :2], NEIGHBOURS)
    # The median keeps a stray point, or the far side of a roof's edge, from pulling the surface.
    trust = 1 / (1 + (distances.mean(axis=1) / 0.15) ** 2)
    return wanted @ plane + trust * np.median(offsets[nearest], axis=1)
