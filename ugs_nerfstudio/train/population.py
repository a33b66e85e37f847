"""The splats in training. Every edit of rows goes through here, so that nothing falls out of step."""

from collections.abc import Callable

import torch
from torch import Tensor

from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train.adam import Moments


class Population:
    def __init__(self, splats: Splats, is_context: Tensor, distances: Tensor) -> None:
        self.splats = splats
        self.moments = Moments.fresh(splats.rows)
        self.is_context = is_context
        self.distances = distances
        """From each splat's seed to the nearest camera."""
        self.evidence = splats.rows.new_zeros(2, len(splats))
        """For each splat, a sum over the views since the last round, and the sum of their weights."""

    def __len__(self) -> int:
        return len(self.splats)

    def observe(self, ids: Tensor, values: Tensor, weights: Tensor) -> None:
        self.evidence[0].index_add_(0, ids, values)
        self.evidence[1].index_add_(0, ids, weights)

    def mean_evidence(self) -> Tensor:
        return self.evidence[0] / self.evidence[1].clamp(min=torch.finfo(torch.float32).tiny)

    def refine(
        self, removed: Tensor, divided: Tensor, divide: Callable[[Splats], tuple[Splats, Splats]]
    ) -> None:
        """Drop some splats and turn others into two each, by masks that do not overlap.

        Children take their parent's place in the order, which keeps neighbours close in memory.
        """
        copies = 1 - removed.long() + divided.long()
        origins = torch.repeat_interleave(copies)
        first_children = (copies.cumsum(0) - 2)[divided]
        children = divide(self.splats[divided])

        rows, first, second, decays, self.is_context, self.distances = (
            values.index_select(0, origins)
            for values in (
                self.splats.rows,
                self.moments.first,
                self.moments.second,
                self.moments.decays,
                self.is_context,
                self.distances,
            )
        )
        for places, child in zip((first_children, first_children + 1), children, strict=True):
            rows[places], first[places], second[places], decays[places] = child.rows, 0, 0, 1
        self.splats, self.moments = Splats(rows), Moments(first, second, decays)
        self.evidence = rows.new_zeros(2, len(rows))

    def raise_degree(self, degree: int) -> None:
        self.splats = self.splats.with_degree(degree)
        first, second = (
            Splats(rows).with_degree(degree).rows for rows in (self.moments.first, self.moments.second)
        )
        self.moments = Moments(first, second, self.moments.decays)
