"""How one splat becomes two."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch

from ugs_nerfstudio.quantities import InnerShare, Positive
from ugs_nerfstudio.splats.splats import Splats


class Division(ABC):
    @abstractmethod
    def children(self, parents: Splats) -> tuple[Splats, Splats]: ...


@dataclass(frozen=True)
class LongAxisSplit(Division):
    """Two halves along the longest axis that together have the parent's mean and spread."""

    offset: InnerShare
    """From the parent's centre to each child's, in standard deviations. Below 1."""
    opacity_factor: Positive

    def children(self, parents: Splats) -> tuple[Splats, Splats]:
        each, longest = (
            torch.arange(len(parents), device=parents.rows.device),
            parents.log_scales.argmax(dim=1),
        )
        shift = self.offset * parents.axes()[each, :, longest]
        one = Splats(parents.rows.clone())
        one.log_scales[each, longest] += math.log(1 - self.offset**2) / 2
        one.opacity_logits.copy_((parents.opacities() * self.opacity_factor).logit(eps=1e-6))
        other = Splats(one.rows.clone())
        one.means.add_(shift)
        other.means.sub_(shift)
        return one, other
