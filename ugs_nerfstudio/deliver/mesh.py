"""A triangle mesh, or a part of one."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray
    """[V, 3] float64"""
    faces: np.ndarray
    """[F, 3], anticlockwise from outside."""
    colours: np.ndarray | None = None
    """[V, 3] uint8"""
