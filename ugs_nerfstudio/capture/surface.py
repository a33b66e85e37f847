"""The surface that a photo shows, as far as its SfM points tell."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ugs_nerfstudio.geometry.camera import Camera

NEIGHBOURS = 5
MIN_POINTS = 8


class Surface(NamedTuple):
    inverse_depths: np.ndarray
    gaps: np.ndarray
    """The mean distance to the nearest points, in longest sides of the photo."""
    roughness: np.ndarray
    """How far those points are from lying parallel to the plane, in inverse depth."""


def inverse_depths(camera: Camera, points: np.ndarray, pixels: np.ndarray) -> np.ndarray | None:
    """At `pixels` [M, 2]. It falls to zero and below over the horizon. None if the points are too few."""
    surface = surface_at(camera, points, pixels)
    return None if surface is None else surface.inverse_depths


def surface_at(camera: Camera, points: np.ndarray, pixels: np.ndarray) -> Surface | None:
    """`inverse_depths`, and how well the points support them.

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
    gaps, nearby = distances.mean(axis=1), offsets[nearest]
    trust = 1 / (1 + (gaps / 0.15) ** 2)
    return Surface(wanted @ plane + trust * np.median(nearby, axis=1), gaps, nearby.std(axis=1))
