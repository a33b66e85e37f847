"""Rules that drop or reset splats by fixed thresholds."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ugs_nerfstudio.quantities import InnerShare, NonNegative, Positive, Share
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train.scope import Scope


@dataclass(frozen=True)
class OpacityPruning:
    min_opacity: Share

    def removed(self, splats: Splats) -> Tensor:
        return splats.opacities() < self.min_opacity


@dataclass(frozen=True)
class Oversize:
    """A screen size is the largest radius since the last round, over the picture's longer side."""

    drop_from: Share
    max_size: Positive
    """A share of the scene's length."""
    screen_until: Share
    split_screen: Positive
    drop_screen: Positive

    def removed(self, splats: Splats, screen_sizes: Tensor, scope: Scope, progress: float) -> Tensor:
        too_large = splats.log_scales.amax(dim=1) > math.log(self.max_size * scope.length)
        too_wide = (screen_sizes > self.drop_screen) & (progress < self.screen_until)
        return (too_large | too_wide) & (progress > self.drop_from)

    def divided(self, screen_sizes: Tensor, progress: float) -> Tensor:
        return (screen_sizes > self.split_screen) & (progress < self.screen_until)


@dataclass(frozen=True)
class OpacityReset:
    """Make every splat faint now and then. Those that no view brings back are pruned."""

    times: tuple[Share, ...]
    opacity: InnerShare
    rest_passes: NonNegative
    """No round follows within this many passes, or within half the time to the next reset if that is less."""

    def apply(self, splats: Splats) -> None:
        splats.opacity_logits.clamp_(max=torch.logit(torch.tensor(self.opacity)).item())

    def rests(self, total: int, views: int) -> list[range]:
        """The steps at which a reset happens, each with the rest after it."""
        starts = sorted({math.ceil(time * total) for time in self.times} - {0, total})
        gap = min((later - earlier for earlier, later in zip([0, *starts], starts, strict=False)), default=0)
        return [range(start, start + 1 + round(min(self.rest_passes * views, gap / 2))) for start in starts]
