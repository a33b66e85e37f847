"""The arrays that the CPU kernels pass to each other.

A splat's footprint is its projection. At an offset (dx, dy) from its centre the alpha is
opacity * 2 ** -(u * u + v * v), with u = UX dx + UY dy and v = VY dy. A sum of squares stays accurate
in float32 for long thin splats, where the usual conic form cancels.
"""

from ugs_nerfstudio.kernels.lanes import LOG2_E
from ugs_nerfstudio.kernels.memory import QUAD

TILE_QUADS = 8
"""Quads along each side of a tile, so that one 64-bit mask covers them all."""
TILE = TILE_QUADS * QUAD
QUADS = TILE_QUADS * TILE_QUADS

BATCH = 512
"""Splats in one task of a per-splat kernel."""

FALLOFF = LOG2_E / 2
"""u * u + v * v at one standard deviation."""

# Columns of a footprint. REACH bounds u * u + v * v where the splat shows. TURN is dy at its right end.
X, Y, UX, UY, VY, OPACITY, COLOUR, DEPTH, REACH, TURN = 0, 1, 2, 3, 4, 5, 6, 9, 10, 11

# Sums over the pixels of one splat in one tile. G is the gradient of the loss in log alpha.
G, G_U, G_V, G_UU, G_UV, G_VV, G_COLOUR, G_DEPTH, ABSOLUTE_X, ABSOLUTE_Y, WEIGHT, PIXELS = (
    *range(7),
    *range(9, 14),
)

# Planes of a picture, after red, green and blue.
ALPHA_PLANE, DEPTH_PLANE = 3, 4
