"""Sunlight, skylight and cast shadows."""

import numpy as np
from numba import prange

from ugs_nerfstudio.town.materials import ground_colour, scaled, solid_surface
from ugs_nerfstudio.town.tracing import GROUND, Grid, Vector, dot, kernel, parallel_kernel, trace

SUN = (-0.36, -0.48, 0.8)
SKY = (0.66, 0.8, 0.94)


@parallel_kernel
def shade_pixels(
    grid: Grid, eye: Vector, rotation: np.ndarray, centres: np.ndarray, quarters: np.ndarray, rgbd: np.ndarray
) -> None:
    """Fill rgbd [N, 4] with the mean colour along each pixel's quarter rays and the depth at its centre."""
    for pixel in prange(len(rgbd)):
        red = green = blue = 0.0
        for quarter in range(4):
            seen = _colour_seen(grid, eye, _to_town(quarters[pixel, quarter], rotation))
            red, green, blue = red + seen[0], green + seen[1], blue + seen[2]
        rgbd[pixel, 0], rgbd[pixel, 1], rgbd[pixel, 2] = red / 4, green / 4, blue / 4
        rgbd[pixel, 3] = trace(grid, eye, _to_town(centres[pixel], rotation))[0]


@kernel
def _to_town(ray: np.ndarray, rotation: np.ndarray) -> Vector:
    """Done here because BLAS threads, woken by a matrix product, would compete with the kernel's."""
    return dot(ray, rotation[:, 0]), dot(ray, rotation[:, 1]), dot(ray, rotation[:, 2])


@kernel
def _colour_seen(grid: Grid, eye: Vector, ray: Vector) -> Vector:
    distance, hit = trace(grid, eye, ray)
    if distance == np.inf:
        return SKY
    point = _advance(eye, ray, distance)
    if hit == GROUND:
        colour, normal = ground_colour(point[0], point[1]), (0.0, 0.0, 1.0)
    else:
        colour, normal = solid_surface(grid.solids[hit], point)
    sun = dot(normal, SUN)
    if sun < 0 or trace(grid, _advance(point, normal, 1e-3), SUN)[0] < np.inf:
        sun = 0.0
    sky = 0.6 - 0.06 * normal[0]  # brighter in the west, so that two shaded walls differ
    return (
        colour[0] * (0.93 * sky + 0.55 * sun),
        colour[1] * (sky + 0.48 * sun),
        colour[2] * (1.12 * sky + 0.36 * sun),
    )


@kernel
def _advance(point: Vector, direction: Vector, distance: float) -> Vector:
    step = scaled(direction, distance)
    return point[0] + step[0], point[1] + step[1], point[2] + step[2]
