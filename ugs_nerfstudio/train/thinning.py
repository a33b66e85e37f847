"""Drop a set share of the splats, those that matter least, at set times.

Merit is gathered from the training steps of the last pass over the views, so it costs no renders.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from ugs_nerfstudio.quantities import NonNegative, Positive, PositiveCount, Share
from ugs_nerfstudio.render.interface import SplatGradients
from ugs_nerfstudio.splats.splats import Splats

TYPICAL_VOLUME = 0.9
"""The quantile that volumes are measured against."""


@dataclass(frozen=True)
class Thinning(ABC):
    times: tuple[Share, ...]
    ratio: Share

    needs_pixel_counts = False

    @property
    def merit_columns(self) -> int:
        return 1

    def merits(self, earlier: Tensor, gradients: SplatGradients) -> Tensor:
        """[V, merit_columns], updated with one more view."""
        return earlier

    @abstractmethod
    def scores(self, splats: Splats, merits: Tensor) -> Tensor:
        """The lowest are dropped."""

    def steps(self, total: int) -> list[int]:
        return sorted({math.ceil(time * total) for time in self.times} - {0})


@dataclass(frozen=True)
class OpacityThinning(Thinning):
    def scores(self, splats: Splats, merits: Tensor) -> Tensor:
        return splats.opacity_logits


@dataclass(frozen=True)
class BlendWeightThinning(Thinning):
    """The mean blend weight over a splat's best views, times a volume term. Paper A, equations 10 and 11."""

    best_views: PositiveCount
    volume_power: NonNegative

    @property
    def merit_columns(self) -> int:
        return self.best_views

    def merits(self, earlier: Tensor, gradients: SplatGradients) -> Tensor:
        lowest, place = earlier.min(dim=1, keepdim=True)
        return earlier.scatter(1, place, lowest.maximum(gradients.blend_weights[:, None]))

    def scores(self, splats: Splats, merits: Tensor) -> Tensor:
        volumes = _relative_volumes(splats, merits.new_zeros(len(splats), dtype=torch.long))
        return merits.mean(dim=1) * volumes**self.volume_power


@dataclass(frozen=True)
class CellAdaptiveThinning(Thinning):
    """Ray hits times opacity times a volume that is measured against the neighbours'. Paper C's SAGP."""

    cell_factor: Positive
    volume_power: NonNegative

    needs_pixel_counts = True

    def merits(self, earlier: Tensor, gradients: SplatGradients) -> Tensor:
        assert gradients.pixel_counts is not None
        return earlier + gradients.pixel_counts[:, None]

    def scores(self, splats: Splats, merits: Tensor) -> Tensor:
        hits = merits[:, 0] / merits.max().clamp(min=1)
        return (
            hits
            * splats.opacities()
            * _relative_volumes(splats, self._cells(splats.means)) ** self.volume_power
        )

    def _cells(self, means: Tensor) -> Tensor:
        """The box is that of the middle 98%, so that one stray splat does not make every cell huge."""
        ordered, tail = means.sort(dim=0).values, len(means) // 100
        size = ordered[-1 - tail] - ordered[tail]
        edge = self.cell_factor * (size.clamp(min=1e-3 * size.max() + 1e-20).prod() / len(means)) ** (1 / 3)
        places = ((means - ordered[tail]) / edge).floor().clamp(-(2**19), 2**19).long()
        return (places * places.new_tensor([1, 2**21, 2**42])).sum(dim=1)


def _relative_volumes(splats: Splats, cells: Tensor) -> Tensor:
    """Each volume over the typical one of its cell, and at most 1."""
    log_volumes = splats.log_scales.sum(dim=1)
    _, cell_of, counts = cells.unique(return_inverse=True, return_counts=True)
    by_volume = log_volumes.argsort(stable=True)
    ordered = log_volumes[by_volume[cell_of[by_volume].argsort(stable=True)]]
    typical = ordered[counts.cumsum(0) - counts + (TYPICAL_VOLUME * counts.double()).ceil().long() - 1]
    return (log_volumes - typical[cell_of]).exp().clamp(max=1)
