"""Finds what a ray hits by walking a grid of cells, so that its cost does not depend on the town's size."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from ugs_nerfstudio.town.layout import FOLIAGE

Vector = tuple[float, float, float]

CELL = 5.25
GROUND = -1  # stands for the index of a solid

# Kernels allocate nothing, and counting references to their arrays would cost more than the tracing.
kernel = njit(cache=True, error_model="numpy", _nrt=False, fastmath={"contract", "arcp", "nsz"})
parallel_kernel = njit(cache=True, error_model="numpy", parallel=True)


class Grid(NamedTuple):
    solids: np.ndarray
    members: np.ndarray
    """[cells, cells, slots], the solids that reach into each cell, tallest first, ended by GROUND."""
    reach: float
    ceiling: float


def build_grid(solids: np.ndarray) -> Grid:
    low, high = solids["centre"] - solids["half"], solids["centre"] + solids["half"]
    half_cells = int(max(-low.min(), high.max()) / CELL) + 1
    first, last = (np.floor(corner[:, :2] / CELL).astype(int) + half_cells for corner in (low, high))
    cells: dict[tuple[int, int], list[int]] = {}
    for index in np.argsort(-high[:, 2], kind="stable"):
        for column in range(first[index, 0], last[index, 0] + 1):
            for row in range(first[index, 1], last[index, 1] + 1):
                cells.setdefault((column, row), []).append(index)
    members = np.full((2 * half_cells, 2 * half_cells, max(map(len, cells.values())) + 1), GROUND, np.int32)
    for cell, indices in cells.items():
        members[cell][: len(indices)] = indices
    return Grid(solids, members, half_cells * CELL, float(high[:, 2].max()))


def distances(grid: Grid, origins: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """How many of its own lengths each ray travels: zero from inside a solid, infinity into the sky."""
    origins, rays = (np.array(array, float, order="C") for array in np.broadcast_arrays(origins, rays))
    found = np.empty(len(rays))
    _trace_all(grid, origins, rays, found)
    return found


@parallel_kernel
def _trace_all(grid: Grid, origins: np.ndarray, rays: np.ndarray, found: np.ndarray) -> None:
    for i in prange(len(rays)):
        origin = (origins[i, 0], origins[i, 1], origins[i, 2])
        found[i] = trace(grid, origin, (rays[i, 0], rays[i, 1], rays[i, 2]))[0]


@kernel
def trace(grid: Grid, origin: Vector, ray: Vector) -> tuple[float, int]:
    """The distance to the first surface, and the solid that it belongs to."""
    (x, y, z), (dx, dy, dz) = origin, ray
    nearest, hit = (-z / dz if dz < 0 <= z else np.inf), GROUND
    span = _clip(_clip((0.0, nearest), x, dx, grid.reach), y, dy, grid.reach)
    enter, end = _clip(span, z, dz, grid.ceiling)
    if enter >= end:
        return nearest, hit
    column, next_x = _first_cell(x, dx, enter, len(grid.members))
    row, next_y = _first_cell(y, dy, enter, len(grid.members))
    while enter < min(end, nearest) and min(column, row) >= 0 and max(column, row) < len(grid.members):
        leave = min(next_x, next_y, end)
        lowest = z + min(enter * dz, leave * dz)
        for slot in range(grid.members.shape[2]):
            index = grid.members[column, row, slot]
            solid = grid.solids[index]
            if index == GROUND or solid.centre[2] + solid.half[2] < lowest:
                break
            distance = _meet(solid, (x - solid.centre[0], y - solid.centre[1], z - solid.centre[2]), ray)
            if distance < nearest:
                nearest, hit = distance, index
        enter = leave
        if next_x < next_y:
            column, next_x = column + (1 if dx > 0 else -1), next_x + CELL / abs(dx)
        else:
            row, next_y = row + (1 if dy > 0 else -1), next_y + CELL / abs(dy)
    return nearest, hit


@kernel
def _first_cell(start: float, step: float, enter: float, cells: int) -> tuple[int, float]:
    """Along one axis: the cell in which the walk begins, and the distance at which the ray leaves it."""
    cell = min(max(int((start + enter * step) / CELL + cells / 2), 0), cells - 1)
    return cell, ((cell + (step > 0) - cells / 2) * CELL - start) / step if step else np.inf


@kernel
def _meet(solid: Any, origin: Vector, ray: Vector) -> float:
    """The distance to one solid, from an origin given relative to its centre."""
    (x, y, z), (dx, dy, dz), half = origin, ray, solid.half
    if solid.kind == FOLIAGE:
        return _meet_ball(half[0], origin, ray)
    span = _clip(_clip(_clip((0.0, np.inf), x, dx, half[0]), y, dy, half[1]), z, dz, half[2])
    if span[0] >= span[1]:
        return np.inf
    for axis in range(2):
        fall, fall_step = solid.slope[axis] * origin[axis], solid.slope[axis] * ray[axis]
        span = _below(_below(span, z + fall, dz + fall_step, half[2]), z - fall, dz - fall_step, half[2])
    enter, leave = span
    return enter if enter < leave else np.inf


@kernel
def _meet_ball(radius: float, origin: Vector, ray: Vector) -> float:
    square, along = dot(ray, ray), dot(origin, ray)
    chord = along * along - square * (dot(origin, origin) - radius * radius)
    if chord < 0 or np.sqrt(chord) < along:
        return np.inf
    return max((-along - np.sqrt(chord)) / square, 0.0)


@kernel
def dot(a: Vector | np.ndarray, b: Vector | np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _clip(span: tuple[float, float], start: float, step: float, limit: float) -> tuple[float, float]:
    return _below(_below(span, start, step, limit), -start, -step, limit)


@kernel
def _below(span: tuple[float, float], start: float, step: float, limit: float) -> tuple[float, float]:
    """The part of a span of distances in which start + distance * step stays below the limit."""
    if step == 0:
        return span if start <= limit else (np.inf, 0.0)
    crossing = (limit - start) / step
    return (span[0], min(span[1], crossing)) if step > 0 else (max(span[0], crossing), span[1])
