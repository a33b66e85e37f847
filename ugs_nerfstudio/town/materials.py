"""Procedural colours, fixed to the surfaces so that every photo sees the same ones."""

from typing import Any

import numpy as np

from ugs_nerfstudio.town.layout import BLOCK, BUILDING, FOLIAGE, GLASS, KERB, LAWN, STOREY
from ugs_nerfstudio.town.tracing import Vector, dot, kernel

LATTICE = np.random.default_rng(0).uniform(-1, 1, (128, 128)).astype(np.float32)


@kernel
def ground_colour(x: float, y: float) -> Vector:
    east, north = abs(_wrap(x, BLOCK)), abs(_wrap(y, BLOCK))
    across, along = min(east, north), max(east, north)
    grain = _grain(x, y)
    if across > LAWN:
        dryness = _noise(0.21 * y, 0.21 * x)
        return scaled((0.38 + 0.08 * dryness, 0.53 + 0.02 * dryness, 0.24), 1 + 0.17 * grain)
    if across > KERB:
        slab = 0.05 * _random(int(np.floor(x)), int(np.floor(y)))
        return scaled((0.72, 0.69, 0.64), (1.12 if across < KERB + 0.3 else 1 + slab) + 0.05 * grain)
    zebra = LAWN - 1 < along < LAWN + 1.8 and across < KERB - 0.4 and abs(_wrap(across, 1.4)) < 0.35
    dash = along > LAWN + 3 and across < 0.14 and abs(_wrap(along, 4.2)) < 1.1
    return scaled((0.88, 0.88, 0.84) if zebra or dash else (0.34, 0.35, 0.37), 1 + 0.09 * grain)


@kernel
def solid_surface(solid: Any, point: Vector) -> tuple[Vector, Vector]:
    """The colour and the outward normal."""
    x, y, z = point[0] - solid.centre[0], point[1] - solid.centre[1], point[2] - solid.centre[2]
    grain = _grain(point[0] + 0.8 * point[2], point[1] - 0.6 * point[2])
    if solid.kind == FOLIAGE:
        return scaled(solid.top_colour, 1 + 0.38 * grain), scaled((x, y, z), 1 / solid.half[0])
    to_x_edge, to_y_edge = solid.half[0] - abs(x), solid.half[1] - abs(y)
    if to_x_edge < 1e-6:
        return _wall_colour(solid, y, to_y_edge, point[2], grain), (np.sign(x), 0.0, 0.0)
    if to_y_edge < 1e-6:
        return _wall_colour(solid, x, to_x_edge, point[2], grain), (0.0, np.sign(y), 0.0)
    fall_x, fall_y = solid.slope[0] * x, solid.slope[1] * y
    if solid.slope[0] + solid.slope[1] == 0:
        rim = solid.kind == BUILDING and min(to_x_edge, to_y_edge) < 0.45
        seam = solid.kind == BUILDING and abs(_wrap(x, 2.2)) < 0.1
        tone = (0.85 if seam and not rim else 1.0) + 0.08 * grain
        return scaled(solid.side_colour if rim else solid.top_colour, tone), (0.0, 0.0, 1.0)
    if abs(fall_x) > abs(fall_y):
        down, along, normal = abs(x), y, (solid.slope[0] * np.sign(x), 0.0, 1.0)
    else:
        down, along, normal = abs(y), x, (0.0, solid.slope[1] * np.sign(y), 1.0)
    tile = 0.06 * _random(int(down / 0.7 + 0.5), int(np.floor(along / 0.6))) + 0.3 * _wrap(down, 0.7)
    length = np.sqrt(dot(normal, normal))
    return scaled(solid.top_colour, 1 + tile + 0.08 * grain), scaled(normal, 1 / length)


@kernel
def _wall_colour(solid: Any, along: float, to_corner: float, height: float, grain: float) -> Vector:
    eaves = 2 * solid.half[2] - max(solid.slope[0] * solid.half[0], solid.slope[1] * solid.half[1])
    across, up = _wrap(along, 2.5), _wrap(height - 1.7, STOREY)
    whole_window = to_corner + across * np.sign(along) > 1.1
    outside_pane = max(abs(across) - 0.55, abs(up) - 0.7)
    if solid.kind != BUILDING or height > eaves or not whole_window or outside_pane > 0.15:
        return scaled(solid.side_colour, 1 + 0.06 * grain)
    return (0.93, 0.92, 0.9) if outside_pane > 0 else scaled(GLASS, 1.3 + 0.4 * up + 0.3 * grain)


@kernel
def scaled(vector: Any, factor: float) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@kernel
def _wrap(value: float, period: float) -> float:
    """The offset from the nearest multiple of the period."""
    return value - period * np.floor(value / period + 0.5)


@kernel
def _grain(x: float, y: float) -> float:
    """Noise at three scales, turned against each other to hide the lattice."""
    coarse, medium = (
        _noise(0.3 * x + 0.1 * y, 0.3 * y - 0.1 * x),
        _noise(0.8 * x - 0.6 * y, 0.8 * y + 0.6 * x),
    )
    return 0.5 * (coarse + medium + _noise(2.4 * x + 1.3 * y, 2.4 * y - 1.3 * x))


@kernel
def _noise(x: float, y: float) -> float:
    i, j = int(np.floor(x)), int(np.floor(y))
    u, v = x - i, y - j
    south = _random(i, j) * (1 - u) + _random(i + 1, j) * u
    north = _random(i, j + 1) * (1 - u) + _random(i + 1, j + 1) * u
    return south * (1 - v) + north * v


@kernel
def _random(i: int, j: int) -> float:
    return LATTICE[i & 127, j & 127]
