"""The triangles of marching cubes. They are derived, so that neighbours agree on every shared face.

Corner k of a cube lies at CORNERS[k], and bit k of a case says that it is inside the solid.
Edge 3 k + axis runs from corner k along that axis.
"""

from collections.abc import Iterator

import numpy as np

CORNERS = np.array([[corner >> axis & 1 for axis in range(3)] for corner in range(8)])
MAX_TRIANGLES = 5


def triangle_table() -> tuple[np.ndarray, np.ndarray]:
    """For each case, the number of triangles, and their edges [256, 5, 3] anticlockwise from outside."""
    counts, edges, faces = np.zeros(256, np.int64), np.zeros((256, MAX_TRIANGLES, 3), np.int64), [*_faces()]
    for case in range(1, 255):
        triangles = [triangle for loop in _loops(case, faces) for triangle in _fan(loop, faces)]
        counts[case], edges[case, : len(triangles)] = len(triangles), triangles
    return counts, edges


_Face = dict[int, tuple[int, int]]
"""Its edges, anticlockwise from outside the cube, each with the corners that it leads from and to."""


def _faces() -> Iterator[_Face]:
    for axis in range(3):
        u, v = 1 << (axis + 1) % 3, 1 << (axis + 2) % 3
        for ring in [0, v, u + v, u], [corner + (1 << axis) for corner in (0, u, u + v, v)]:
            ends = zip(ring, ring[1:] + ring[:1], strict=True)
            yield {3 * min(a, b) + (a ^ b).bit_length() - 1: (a, b) for a, b in ends}


def _loops(case: int, faces: list[_Face]) -> Iterator[list[int]]:
    """On each face, the surface runs from an edge that enters the solid to the next that leaves it."""
    following = {}
    for face in faces:
        crossed = [edge for edge, (a, b) in face.items() if (case >> a ^ case >> b) & 1]
        for edge, after in zip(crossed, crossed[1:] + crossed[:1], strict=True):
            if case >> face[edge][1] & 1:
                following[edge] = after
    while following:
        loop = [min(following)]
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
        yield loop


def _fan(loop: list[int], faces: list[_Face]) -> list[tuple[int, int, int]]:
    """From a vertex whose diagonals lie in no face of the cube, where the neighbour's might lie too."""
    while any(loop[0] in face and edge in face for edge in loop[2:-1] for face in faces):
        loop = loop[1:] + loop[:1]
    return [(loop[0], loop[k], loop[k + 1]) for k in range(1, len(loop) - 1)]
