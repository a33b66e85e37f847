"""How far a render is from its photo."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.quantities import Share
from ugs_nerfstudio.render.interface import ImageGradients, Rendering
from ugs_nerfstudio.train import ssim_kernel


def l1_and_ssim(colour: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor, Tensor]:
    """Mean L1, mean SSIM, and the gradient in `colour` of (1 - w) L1 + w (1 - SSIM).

    `colour` is float and `photo` is uint8, both [3, H, W]. SSIM counts only windows that lie wholly inside.
    """
    if colour.is_cuda:
        return l1_and_ssim_in_torch(colour, photo, ssim_weight)
    rows_contiguous = (
        picture if picture.stride(2) == 1 else picture.contiguous() for picture in (colour, photo)
    )
    return ssim_kernel.l1_and_ssim(next(rows_contiguous), next(rows_contiguous), ssim_weight)


@torch.enable_grad()
def l1_and_ssim_in_torch(colour: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor, Tensor]:
    import pytorch_msssim

    colour, target = colour.detach().requires_grad_(), photo / 255
    l1 = (colour - target).abs().mean()
    ssim = pytorch_msssim.ssim(colour[None], target[None], data_range=1)
    (gradient,) = torch.autograd.grad((1 - ssim_weight) * l1 - ssim_weight * ssim, colour)
    return l1.detach(), ssim.detach(), gradient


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
