"""Even samples of the true surfaces."""

import numpy as np

from ugs_nerfstudio.town.layout import FOLIAGE
from ugs_nerfstudio.town.tracing import Grid, distances

SKIN = 1e-4  # samples float this far outside their own solid, so that only another one can bury them


def sample_surfaces(grid: Grid, spacing: float) -> np.ndarray:
    parts = [_lattice(_steps(grid.reach, spacing), _steps(grid.reach, spacing), [SKIN])]
    for solid in grid.solids:
        half = solid["half"] + SKIN
        shell = _ball(half[0], spacing) if solid["kind"] == FOLIAGE else _box(half, solid["slope"], spacing)
        parts.append(solid["centre"] + shell)
    points = np.concatenate(parts)
    return points[distances(grid, points, np.array([0, 0, 1])) > 0]


def _ball(radius: float, spacing: float) -> np.ndarray:
    z = _steps(1, spacing**2 / (2 * np.pi * radius**2))
    angle, ring = np.arange(len(z)) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - z**2)  # a Fibonacci spiral
    return radius * np.stack([ring * np.cos(angle), ring * np.sin(angle), z], axis=1)


def _box(half: np.ndarray, slope: np.ndarray, spacing: float) -> np.ndarray:
    def roof_height(points: np.ndarray) -> np.ndarray:
        return half[2] - np.abs(points[:, :2] * slope).max(axis=1)

    x, y, z = (_steps(extent, spacing) for extent in half)
    walls = np.concatenate([_lattice([-half[0], half[0]], y, z), _lattice(x, [-half[1], half[1]], z)])
    roof = _lattice(x, y, [0])
    roof[:, 2] = roof_height(roof)
    return np.concatenate([walls[walls[:, 2] <= roof_height(walls)], roof])


def _steps(half: float, spacing: float) -> np.ndarray:
    count = int(np.ceil(2 * half / spacing))
    return ((np.arange(count) + 0.5) / count * 2 - 1) * half


def _lattice(*axes: np.ndarray | list[float]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
