"""The rules of splatting, shared by every back end. The values are those of gsplat 1.4.0."""

DILATION = 0.3
"""Added to the variance of each projected splat, in square pixels."""

MIN_ALPHA = 1 / 255
"""A splat fainter than this at a pixel is skipped there."""

MAX_ALPHA = 0.999

MIN_TRANSMITTANCE = 1e-4
"""A pixel is finished at the splat that would take it this low. That splat is not blended."""

JACOBIAN_MARGIN = 0.15
"""Splats further outside the picture than this share of its size are shaped as if they lay there."""

CLUSTER = 256
"""Rows that follow each other and are culled together."""
