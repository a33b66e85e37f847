"""How one splat becomes two."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch

from ugs_nerfstudio.quantities import InnerShare, NonNegative, Positive
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train.scope import Scope


class Division(ABC):
    @abstractmethod
    def children(self, parents: Splats, scope: Scope, rng: np.random.Generator) -> tuple[Splats, Splats]: ...


@dataclass(frozen=True)
class LongAxisSplit(Division):
    """Two halves along the longest axis that together have the parent's mean and spread."""

    offset: InnerShare
    """From the parent's centre to each child's, in standard deviations."""
    opacity_factor: Positive

    def children(self, parents: Splats, scope: Scope, rng: np.random.Generator) -> tuple[Splats, Splats]:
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


@dataclass(frozen=True)
class CloneOrSplit(Division):
    """The rule of 3DGS: copy a small splat, and replace a large one by two smaller samples of it."""

    clone_below: NonNegative
    """A share of the scene's length."""
    shrink: Positive

    def children(self, parents: Splats, scope: Scope, rng: np.random.Generator) -> tuple[Splats, Splats]:
        large = parents.log_scales.amax(dim=1, keepdim=True).exp() > self.clone_below * scope.length
        pair, axes = (Splats(parents.rows.clone()), Splats(parents.rows.clone())), parents.axes()
        for child in pair:
            child.means.add_(
                large * (axes * axes.new_tensor(rng.normal(size=(len(parents), 1, 3)))).sum(dim=2)
            )
            child.log_scales.sub_(large * math.log(self.shrink))
        return pair
