"""The loss on colour."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ugs_nerfstudio.quantities import Share
from ugs_nerfstudio.render.comparison import l1_and_ssim
from ugs_nerfstudio.render.interface import ImageGradients, Rendering


@dataclass(frozen=True)
class PhotometricLoss:
    ssim_weight: Share

    def evaluate(self, rendering: Rendering, photo: Tensor) -> tuple[Tensor, ImageGradients]:
        l1, ssim, gradient = l1_and_ssim(rendering.colour, photo, self.ssim_weight)
        return l1.lerp(1 - ssim, self.ssim_weight), ImageGradients(gradient)


@dataclass(frozen=True)
class Background:
    """Behind a fixed colour, ground may stay half clear. A changing one makes it solid."""

    randomness: Share
    """Each channel is drawn from 0 up to this at every step."""

    def colour(self, rng: np.random.Generator) -> tuple[float, float, float]:
        red, green, blue = (self.randomness * rng.random(3)).tolist()
        return red, green, blue
