"""The surface where a sparse distance field is zero. Lengths are in voxels."""

import numpy as np
from numba import prange

from ugs_nerfstudio.deliver.fusion.bricks import BRICK, COLOUR, DISTANCE, KEY_STEPS, VIEWS, VOXELS, keys_of
from ugs_nerfstudio.deliver.fusion.cube_cases import CORNERS, triangle_table
from ugs_nerfstudio.deliver.fusion.field import Field
from ugs_nerfstudio.kernels.jit import kernel, task

MIN_VIEWS = 2
END_GAP = 1e-3
"""A vertex keeps this far from the ends of its edge, so no two coincide and every face has an area."""
UNSEEN = 1 << 8
"""Above the bits of a case."""

_COUNTS, _EDGES = triangle_table()
# For each voxel and corner of its cube: which of the eight bricks around holds the corner, and as what voxel.
_PLACES = np.indices((BRICK,) * 3).reshape(3, VOXELS, 1) + CORNERS.T[:, None]
_HOLDERS = np.tensordot([1, 2, 4], _PLACES // BRICK, 1)
_HELD_AS = np.ravel_multi_index(tuple(_PLACES % BRICK), (BRICK,) * 3)


def extract_surface(field: Field, bricks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices, faces and uint8 colours, of the cubes whose lowest corners lie in these bricks [N, 3]."""
    around = field.rows_of(keys_of(bricks)[:, None] + CORNERS @ KEY_STEPS)
    cases, counts = np.empty((len(bricks), VOXELS), np.uint8), np.empty(len(bricks), np.int64)
    _classify(field.sums, around, cases, counts)
    faces, numbers = np.empty((counts.sum(), 3), np.int64), np.zeros((len(field.keys), VOXELS, 3), np.int32)
    # Room for the most that there can be. Pages that are never written take no memory.
    vertices, colours = np.empty((faces.size, 3)), np.empty((faces.size, 3), np.uint8)
    _march(field.sums, np.ascontiguousarray(bricks), around, cases, numbers, vertices, faces, colours)
    count = faces.max(initial=-1) + 1
    return vertices[:count], faces, colours[:count]


@kernel
def _classify(sums: np.ndarray, around: np.ndarray, cases: np.ndarray, counts: np.ndarray) -> None:
    """Each cube's case, or 0 if too few views show one of its corners, and each brick's number of faces."""
    states = np.empty((around.max() + 1 if len(around) else 0, VOXELS), np.uint16)
    for row in prange(len(states)):
        for voxel in range(VOXELS):
            is_seen = sums[row, VIEWS, voxel] >= MIN_VIEWS
            states[row, voxel] = sums[row, DISTANCE, voxel] < 0 if is_seen else UNSEEN
    for brick in prange(len(around)):
        counts[brick] = _classify_brick(states, around[brick], cases[brick])


@task
def _classify_brick(states: np.ndarray, around: np.ndarray, cases: np.ndarray) -> int:
    count = 0
    for voxel in range(VOXELS):
        case = np.int64(0)
        if states[around[0], voxel] != UNSEEN:
            for corner in range(8):
                case |= np.int64(states[around[_HOLDERS[voxel, corner]], _HELD_AS[voxel, corner]]) << corner
        cases[voxel] = case if case < UNSEEN else 0
        count += _COUNTS[cases[voxel]]
    return count


@kernel
def _march(
    sums: np.ndarray,
    bricks: np.ndarray,
    around: np.ndarray,
    cases: np.ndarray,
    numbers: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    colours: np.ndarray,
) -> None:
    origins = np.empty(len(vertices), np.int64)
    for vertex in prange(_connect(around, cases, numbers, origins, faces)):
        cube, edge = divmod(origins[vertex], CORNERS.size)
        brick, voxel = divmod(cube, VOXELS)
        _interpolate(sums, bricks[brick], around[brick], voxel, edge, vertices[vertex], colours[vertex])


@task
def _connect(
    around: np.ndarray, cases: np.ndarray, numbers: np.ndarray, origins: np.ndarray, faces: np.ndarray
) -> int:
    """Fill the faces, and note a cube and edge for each vertex. Gives the number of vertices.

    `numbers` starts as zeros, and holds one more than the vertex of each of the field's edges.
    """
    vertex = face = 0
    for brick in range(len(cases)):
        for voxel in range(VOXELS):
            case = cases[brick, voxel]
            for triangle in range(_COUNTS[case]):
                for k in range(3):
                    edge = _EDGES[case, triangle, k]
                    corner, axis = divmod(edge, 3)
                    place = around[brick, _HOLDERS[voxel, corner]], _HELD_AS[voxel, corner], axis
                    if not numbers[place]:
                        origins[vertex] = (brick * VOXELS + voxel) * CORNERS.size + edge
                        vertex += 1
                        numbers[place] = vertex
                    faces[face, k] = numbers[place] - 1
                face += 1
    return vertex


@task
def _interpolate(
    sums: np.ndarray,
    brick: np.ndarray,
    around: np.ndarray,
    voxel: int,
    edge: int,
    position: np.ndarray,
    colour: np.ndarray,
) -> None:
    low, axis = divmod(edge, 3)
    high = low + (1 << axis)
    a = sums[around[_HOLDERS[voxel, low]], :, _HELD_AS[voxel, low]]
    b = sums[around[_HOLDERS[voxel, high]], :, _HELD_AS[voxel, high]]
    share = a[DISTANCE] * b[VIEWS] / (a[DISTANCE] * b[VIEWS] - b[DISTANCE] * a[VIEWS])
    share = min(max(share, END_GAP), 1 - END_GAP)
    for k in range(3):
        position[k] = BRICK * brick[k] + _PLACES[k, voxel, low] + (share if k == axis else 0.0)
        colour[k] = (1 - share) * a[COLOUR + k] / a[VIEWS] + share * b[COLOUR + k] / b[VIEWS] + 0.5
