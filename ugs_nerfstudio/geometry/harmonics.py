"""Real spherical harmonics to degree 3, in the order and with the signs of splat PLY files.

`basis` and `basis_gradient` are plain arithmetic, so NumPy, torch and the CPU kernels all share them.
"""

import math
from typing import Any

import numpy as np

MAX_DEGREE = 3

C0 = math.sqrt(1 / (4 * math.pi))
C1 = math.sqrt(3 / (4 * math.pi))
C2_XY = math.sqrt(15 / (4 * math.pi))
C2_ZZ = math.sqrt(5 / (16 * math.pi))
C3_XXX = math.sqrt(35 / (32 * math.pi))
C3_XYZ = math.sqrt(105 / (4 * math.pi))
C3_XZZ = math.sqrt(21 / (32 * math.pi))
C3_ZZZ = math.sqrt(7 / (16 * math.pi))

GREY = 0.5
"""The colour of a splat whose coefficients are all zero."""


def basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """The 16 functions at the unit direction from the camera to the splat."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        0 * x + C0,
        -C1 * y,
        C1 * z,
        -C1 * x,
        C2_XY * x * y,
        -C2_XY * y * z,
        C2_ZZ * (3 * zz - 1),
        -C2_XY * x * z,
        C2_XY / 2 * (xx - yy),
        -C3_XXX * y * (3 * xx - yy),
        C3_XYZ * x * y * z,
        -C3_XZZ * y * (5 * zz - 1),
        C3_ZZZ * z * (5 * zz - 3),
        -C3_XZZ * x * (5 * zz - 1),
        C3_XYZ / 2 * z * (xx - yy),
        -C3_XXX * x * (xx - 3 * yy),
    )


def basis_gradient(x: Any, y: Any, z: Any, w: Any) -> tuple[Any, Any, Any]:
    """The gradient of sum(w[k] * basis[k]) in x, y and z, taken as free variables."""
    xy, difference, band = x * y, x * x - y * y, 5 * z * z - 1
    return (
        -C1 * w[3]
        + C2_XY * (y * w[4] - z * w[7] + x * w[8])
        - 3 * C3_XXX * (2 * xy * w[9] + difference * w[15])
        + C3_XYZ * z * (y * w[10] + x * w[14])
        - C3_XZZ * band * w[13],
        -C1 * w[1]
        + C2_XY * (x * w[4] - z * w[5] - y * w[8])
        + 3 * C3_XXX * (2 * xy * w[15] - difference * w[9])
        + C3_XYZ * z * (x * w[10] - y * w[14])
        - C3_XZZ * band * w[11],
        C1 * w[2]
        - C2_XY * (y * w[5] + x * w[7])
        + 6 * C2_ZZ * z * w[6]
        + C3_XYZ * (xy * w[10] + difference / 2 * w[14])
        - 10 * C3_XZZ * z * (y * w[11] + x * w[13])
        + 3 * C3_ZZZ * band * w[12],
    )


def coefficient_rotation(rotation: np.ndarray, degree: int) -> np.ndarray:
    """The matrix that carries coefficients into a frame turned by `rotation`.

    Rotated harmonics are harmonics of the same degree, so a fit at enough directions is exact.
    """
    directions = np.random.default_rng(0).normal(size=(64, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    before, after = (
        np.stack(basis(*points.T)[: (degree + 1) ** 2], axis=1)
        for points in (directions, directions @ rotation.T)
    )
    return np.linalg.lstsq(after, before, rcond=None)[0]
