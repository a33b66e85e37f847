"""A signed distance field is stored only near the surface, in cubes of voxels. Lengths are in voxels."""

import numpy as np

BRICK = 8
"""Voxels along an edge. Voxel (x, y, z) of a brick is its number (x * BRICK + y) * BRICK + z."""
VOXELS = BRICK**3
TRUNCATION = 4.0

# What a voxel holds: sums over the views that show it.
DISTANCE, VIEWS, COLOUR, FIELDS = 0, 1, 2, 5

KEY_BITS = 21
"""For each axis of a brick's position, so that one integer names it."""
KEY_STEPS = 1 << 2 * KEY_BITS, 1 << KEY_BITS, 1
KEY_REACH = 1 << KEY_BITS - 1


def keys_of(bricks: np.ndarray) -> np.ndarray:
    """Of positions [N, 3]. They sort by x, then y, then z."""
    return (bricks + KEY_REACH) @ np.array(KEY_STEPS)


def bricks_of(keys: np.ndarray) -> np.ndarray:
    return np.array([keys // step % (2 * KEY_REACH) - KEY_REACH for step in KEY_STEPS]).T
