"""Bounds on a splat's size and shape.

Photos from above do not mind a splat that reaches far along their line of sight. From the side it is fog,
or a needle.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ugs_nerfstudio.quantities import Positive, PositiveCount
from ugs_nerfstudio.splats.splats import Splats


@dataclass(frozen=True)
class ShapeLimits:
    max_angle: Positive
    """The largest standard deviation as seen from the nearest camera, in radians."""
    max_stretch: Positive
    """The longest axis over the second longest. Flat splats stay free."""
    every: PositiveCount
    """Steps between applications."""

    def apply(self, splats: Splats, distances: Tensor) -> None:
        a, b, c = splats.log_scales.T.contiguous()
        second = torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))
        limits = torch.minimum(
            (self.max_angle * distances).log(), second + math.log(max(self.max_stretch, 1))
        )
        splats.log_scales.clamp_(max=limits[:, None])
