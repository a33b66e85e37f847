"""What the report keeps of each held-out photo while the scene is scored."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ugs_nerfstudio.capture.capture import Photo
from ugs_nerfstudio.deliver.evaluation import Scores
from ugs_nerfstudio.deliver.pictures import as_image

SHOWN = 4
PICTURE_SIDE = 640
COARSEST = 16
FEATURELESS = 1e-8

Pair = tuple[Image.Image, Image.Image]
"""A photo and its render."""


@dataclass(frozen=True, eq=False)
class View:
    photo: Photo
    scores: Scores
    grain: float

    @property
    def error(self) -> float:
        """RMS, colour-corrected."""
        return 10 ** (-self.scores.psnr_cc / 20)


class Review:
    """It holds a few small pictures, however many photos there are."""

    def __init__(self, count: int) -> None:
        self.views: list[View] = []
        self.samples: list[Pair] = []
        """Evenly spaced."""
        self._stride = count // SHOWN or 1
        self._pairs: dict[View, Pair] = {}

    def look(self, photo: Photo, colour: Tensor, pixels: Tensor, scores: Scores) -> None:
        view = View(photo, scores, grain(colour, pixels))
        is_sample = len(self.views) % self._stride == 0 and len(self.samples) < SHOWN
        self.views.append(view)
        # Whatever the medians turn out to be, the worst are among the worst by one measure or the other.
        rivals = [*self._pairs, view]
        kept = {
            *sorted(rivals, key=lambda one: -one.grain)[:SHOWN],
            *sorted(rivals, key=lambda one: -one.error)[:SHOWN],
        }
        if is_sample or view in kept:
            pair = self._pairs[view] = _small(pixels), _small(colour)
            self.samples += [pair] * is_sample
            self._pairs = {one: pair for one, pair in self._pairs.items() if one in kept}

    def ranking(self) -> dict[View, float]:
        """Worst first, with how many times the median its grain is, or its error if that is more."""
        if not self.views:
            return {}
        measures = np.array([(view.grain, view.error) for view in self.views])
        ratios = (measures / np.median(measures, axis=0)).max(axis=1)
        return {self.views[row]: float(ratios[row]) for row in np.argsort(-ratios, kind="stable")}

    def worst(self) -> list[tuple[View, Pair]]:
        return [(view, self._pairs[view]) for view in self.ranking() if view in self._pairs][:SHOWN]


def grain(colour: Tensor, pixels: Tensor) -> float:
    """The side of the squares that the photo could be averaged over, to lose as much detail as its render.

    PSNR is high on a meadow and low on a city, whatever the scene's quality, and it counts a change of light.
    This has the photo as its yardstick, and leaves out all that is coarser than the largest squares.
    """
    levels = min(COARSEST, *pixels.shape[1:]).bit_length() - 1
    rows, columns = (size >> levels << levels for size in pixels.shape[1:])
    greys = torch.stack([colour.mean(dim=0), pixels.float().mean(dim=0) / 255])[:, :rows, :columns]
    moments, total = [], greys.new_zeros(2, 2)
    for _ in range(levels):
        # The variance within a square is that within its quarters plus that between them.
        coarser = avg_pool2d(greys, 2)
        details = (greys.unflatten(1, (-1, 2)).unflatten(3, (-1, 2)) - coarser[:, :, None, :, None]).flatten(
            1
        )
        total, greys = total + details @ details.T / details.shape[1], coarser
        moments.append(total.tolist())
    (drawn, shared), (_, seen) = moments[-1]
    missed = seen - max(shared, 0) ** 2 / max(drawn, 1e-12)  # after a fit of the contrast
    losses = [0, *(moment[1][1] for moment in moments)]
    return float(2 ** np.interp(missed, losses, range(levels + 1))) if seen > FEATURELESS else 1.0


def _small(pixels: Tensor) -> Image.Image:
    image = as_image(pixels)
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE), Image.Resampling.BILINEAR, reducing_gap=1)
    return image
