"""What happens when. Times are shares of a block's steps, or passes over its views."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from msgspec import Meta
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.harmonics import MAX_DEGREE
from ugs_nerfstudio.quantities import Count, NonNegative, Positive, PositiveCount, Share
from ugs_nerfstudio.splats.splats import COLUMNS_PER_DEGREE, Splats
from ugs_nerfstudio.train.scope import Scope


@dataclass(frozen=True)
class Effort:
    """The steps of a block and the cap on splats, unless the user gives them."""

    passes: Positive
    min_steps: PositiveCount
    splats_per_pixel: Positive
    """Of the pixels that would show each part of the site once."""
    horizon: PositiveCount | None = None
    """Time the schedules as in a run of this many steps, however long this one is."""

    def steps(self, views: int) -> int:
        return max(self.min_steps, round(self.passes * views))


@dataclass(frozen=True)
class Rounds:
    """When splats are pruned and divided."""

    start: Share
    stop: Share
    passes_between: Positive
    """Each round should have heard from every view."""
    min_rounds: Count
    """A short run holds its rounds closer together, so that it still has this many."""
    max_rounds: Count

    def steps(self, total: int, views: int) -> list[int]:
        """A round follows each of these counts of finished steps."""
        first, last = self.start * total, self.stop * total
        count = min(
            max(int((last - first) / (self.passes_between * views)), self.min_rounds), self.max_rounds
        )
        return sorted(
            {math.ceil(first + (last - first) * k / max(count - 1, 1)) for k in range(count)} - {0, total}
        )


@dataclass(frozen=True)
class RisingDegree:
    """Colour depends on direction only once the shapes have settled."""

    rises: Annotated[tuple[Share, ...], Meta(max_length=MAX_DEGREE)]
    """When each further degree of harmonics starts, up to three."""

    def degree(self, progress: float) -> int:
        return sum(progress >= rise for rise in self.rises)


@dataclass(frozen=True)
class Rates:
    """Adam's learning rates."""

    position: NonNegative
    position_unit: Literal["pixel", "scene"]
    """A pixel of the view being trained suits any site and flight height. The other is the scene's length."""
    position_decay: Share
    """What is left of that rate at the last step."""
    log_scale: NonNegative
    rotation: NonNegative
    opacity_logit: NonNegative
    colour: NonNegative
    harmonics: NonNegative
    decay: Share
    """What is left of the other rates at the last step."""
    hold_position_until: Share = 0
    """The position rate starts to fall only once the photos are above this share of their full width."""

    def decay_start(self, scales: Callable[[float], float]) -> float:
        return next((k / 1000 for k in range(1000) if scales(k / 1000) > self.hold_position_until), 1.0)

    def reach(self, depths: Tensor, camera: Camera, scope: Scope) -> Tensor:
        """The length of the position's unit, for splats at these depths."""
        return depths / camera.fx if self.position_unit == "pixel" else torch.full_like(depths, scope.length)

    def of_columns(self, progress: float, decay_start: float, degree: int) -> Tensor:
        rates = Splats(torch.zeros(1, COLUMNS_PER_DEGREE * (degree + 1)))
        rates.log_scales.fill_(self.log_scale)
        rates.quaternions.fill_(self.rotation)
        rates.opacity_logits.fill_(self.opacity_logit)
        rates.sh.fill_(self.harmonics)[:, 0] = self.colour
        rates.rows.mul_(self.decay**progress)
        rates.means.fill_(self.position * self.position_decay ** max(progress - decay_start, 0))
        return rates.rows[0]
