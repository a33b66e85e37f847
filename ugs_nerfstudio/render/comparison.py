"""How far a render is from a photo."""

import torch
from torch import Tensor

from ugs_nerfstudio.render.cpu import ssim as cpu_ssim


def l1_and_ssim(colour: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor, Tensor]:
    """Mean L1, mean SSIM, and the gradient in `colour` of (1 - w) L1 + w (1 - SSIM).

    `colour` is float and `photo` is uint8, both [3, H, W]. SSIM counts only windows that lie wholly inside.
    """
    if colour.is_cuda:
        return l1_and_ssim_in_torch(colour, photo, ssim_weight)
    colour, photo = (
        picture if picture.stride(2) == 1 else picture.contiguous() for picture in (colour, photo)
    )
    return cpu_ssim.l1_and_ssim(colour, photo, ssim_weight)


@torch.enable_grad()
def l1_and_ssim_in_torch(colour: Tensor, photo: Tensor, ssim_weight: float) -> tuple[Tensor, Tensor, Tensor]:
    import pytorch_msssim

    colour, target = colour.detach().requires_grad_(), photo / 255
    l1 = (colour - target).abs().mean()
    ssim = pytorch_msssim.ssim(colour[None], target[None], data_range=1)
    (gradient,) = torch.autograd.grad((1 - ssim_weight) * l1 - ssim_weight * ssim, colour)
    return l1.detach(), ssim.detach(), gradient
