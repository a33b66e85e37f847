"""Score a scene on the photos that it never trained on."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from statistics import fmean

import torch
from torch import Tensor

from ugs_nerfstudio.capture.capture import Photo
from ugs_nerfstudio.deliver.held_out import HeldOut
from ugs_nerfstudio.render.comparison import l1_and_ssim
from ugs_nerfstudio.scene.rendering import Renderer

STRIP_PIXELS = 30_000
"""What a CPU works on at once, so that the steps between stay in its cache."""


@dataclass(frozen=True)
class Scores:
    psnr: float
    psnr_cc: float
    """PSNR once the photo's exposure and vignetting are fitted to the render."""
    ssim: float

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB, colour-corrected {self.psnr_cc:.2f} dB, SSIM {self.ssim:.3f}"


def score(colour: Tensor, photo: Tensor, counted: Tensor | None = None) -> Scores:
    """`colour` is float and `photo` is uint8, both [3, H, W] and black where they are not `counted`."""
    colour, target = colour.clamp(0, 1), photo.float().div_(255)
    corrected = colour_corrected(colour, target, counted)
    return Scores(
        psnr(colour, target, counted), psnr(corrected, target, counted), ssim(colour, photo, counted)
    )


def score_held_out(
    held_out: HeldOut, scene: Renderer, look: Callable[[Photo, Tensor, Tensor, Scores], None] | None = None
) -> dict[str, Scores]:
    """`look` gets each photo with its render, pixels and scores, so that none is rendered twice."""
    views = {}
    for photo, colour, pixels, counted in held_out.pairs(scene):
        views[photo.name] = score(colour, pixels, counted)
        if look:
            look(photo, colour, pixels, views[photo.name])
    return views


def mean_scores(views: dict[str, Scores]) -> Scores:
    return Scores(*map(fmean, zip(*map(astuple, views.values()), strict=True)))


def psnr(a: Tensor, b: Tensor, counted: Tensor | None) -> float:
    squares = torch.stack([(one - other).square_().sum() for one, other in _strips(a, b)])
    return float(-10 * over_counted(squares.sum() / a.numel(), counted).clamp(min=1e-10).log10())


def ssim(colour: Tensor, photo: Tensor, counted: Tensor | None) -> float:
    return 1 - float(over_counted(1 - l1_and_ssim(colour, photo, 1.0)[1], counted))


def over_counted(error: Tensor, counted: Tensor | None) -> Tensor:
    """From a mean over all pixels, in which the masked ones have no error."""
    return error if counted is None else error / counted.float().mean().clamp(min=1e-6)


def colour_corrected(colour: Tensor, target: Tensor, counted: Tensor | None = None) -> Tensor:
    """The least-squares fit, for each channel, of an offset and a gain that is even in the radius."""
    _, height, width = colour.shape
    y, x = (torch.arange(size, device=colour.device) + 0.5 - size / 2 for size in (height, width))
    radius2 = (x**2 + y[:, None] ** 2) / (width / 2) ** 2
    offset = colour.new_ones(1).expand(height, width) if counted is None else counted.view(height, width)
    products = colour.new_zeros(3, 5, 5, dtype=torch.float64)
    for seen, squared, ones, wanted in _strips(colour, radius2, offset, target):
        terms = products.new_empty(3, len(squared), 5, width)  # a product for each row keeps a GPU busy
        for k, term in enumerate((seen, seen * squared, seen * squared**2, ones, wanted)):
            terms[:, :, k] = term
        products += (terms @ terms.mT).sum(dim=1)
    products = products.cpu()  # a GPU would first load its solvers
    weights = torch.linalg.pinv(products[:, :4, :4], hermitian=True) @ products[:, :4, 4:]
    gain, slope, bend, shift = weights.to(colour)[..., None].unbind(1)
    corrected = colour.new_empty(colour.shape)
    for seen, squared, ones, part in _strips(colour, radius2, offset, corrected):
        gains = (bend * squared).add_(slope).mul_(squared).add_(gain)
        part.copy_(gains.mul_(seen).addcmul_(shift, ones).clamp_(0, 1))
    return corrected


def _strips(*pictures: Tensor) -> Iterator[tuple[Tensor, ...]]:
    height, width = pictures[0].shape[-2:]
    rows = height if pictures[0].is_cuda else STRIP_PIXELS // width + 1
    return zip(*(picture.split(rows, dim=-2) for picture in pictures), strict=True)
