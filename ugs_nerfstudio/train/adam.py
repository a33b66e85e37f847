"""Adam over packed rows. Each splat counts its own updates."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ugs_nerfstudio.kernels.jit import kernel, task
from ugs_nerfstudio.kernels.lanes import LANES, absolute, lane_numbers, spread, sqrt, where
from ugs_nerfstudio.kernels.memory import load, prefetch, store
from ugs_nerfstudio.render.interface import SplatGradients
from ugs_nerfstudio.splats.splats import LOG_SCALE

BETA_1, BETA_2 = 0.9, 0.999
EPSILON = 1e-15
"""Gradients of a mean over a million pixels are tiny."""
NEGLIGIBLE = 1e-30
"""Moments stop decaying near here, before they become denormals, which are slow."""

BATCH = 1024
LOOK_AHEAD = 6
NO_GRADIENT = -1


@dataclass(frozen=True)
class Moments:
    first: Tensor
    second: Tensor
    decays: Tensor
    """[N, 2], each beta to the power of the splat's number of updates."""

    @classmethod
    def fresh(cls, rows: Tensor) -> "Moments":
        return cls(torch.zeros_like(rows), torch.zeros_like(rows), rows.new_ones(len(rows), 2))


@dataclass(frozen=True)
class Adam:
    drawn_only: bool
    """Leave alone the splats that the view did not draw. Else they coast on their momentum, as in 3DGS."""

    def step(
        self, rows: Tensor, moments: Moments, gradients: SplatGradients, rates: Tensor, reach: Tensor
    ) -> None:
        """`rates` has one value for each column. Those of the position are multiplied by `reach` [V].

        A splat that coasts takes the mean reach.
        """
        if not len(gradients.ids):
            return
        if self.drawn_only:
            sources = torch.nonzero(gradients.blend_weights)[:, 0]
            ids, reach = gradients.ids.index_select(0, sources), reach.index_select(0, sources)
        else:
            ids = torch.arange(len(rows), device=rows.device)
            sources = torch.full_like(ids, NO_GRADIENT).index_copy_(
                0, gradients.ids, ids[: len(gradients.ids)]
            )
            reach = reach.mean().repeat(len(rows)).index_copy_(0, gradients.ids, reach)
        update = update_in_torch if rows.is_cuda else update_rows
        update(
            rows, moments.first, moments.second, moments.decays, ids, sources, gradients.rows, rates, reach
        )


def update_in_torch(
    rows: Tensor,
    first: Tensor,
    second: Tensor,
    decays: Tensor,
    ids: Tensor,
    sources: Tensor,
    gradients: Tensor,
    rates: Tensor,
    reach: Tensor,
) -> None:
    """Row `ids[k]` takes the gradient `gradients[sources[k]]`."""
    gradient = gradients[sources] * (sources != NO_GRADIENT)[:, None]
    mean = first[ids] = first[ids].lerp_(gradient, 1 - BETA_1)
    square = second[ids] = second[ids].lerp_(gradient.square(), 1 - BETA_2)
    decay = decays[ids] = decays[ids] * rows.new_tensor([BETA_1, BETA_2])
    change = rates * mean / (square.sqrt() + EPSILON) * ((1 - decay[:, 1:]).sqrt() / (1 - decay[:, :1]))
    change[:, :LOG_SCALE] *= reach[:, None]
    rows[ids] -= change


@task
def _update_batch(
    rows: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    decays: np.ndarray,
    ids: np.ndarray,
    sources: np.ndarray,
    gradients: np.ndarray,
    rates: np.ndarray,
    reach: np.ndarray,
    start: int,
) -> None:
    for k in range(start, min(start + BATCH, len(ids))):
        splat, source, ahead = ids[k], sources[k], ids[min(k + LOOK_AHEAD, len(ids) - 1)]
        decay_1 = max(decays[splat, 0] * np.float32(BETA_1), np.float32(NEGLIGIBLE))
        decay_2 = max(decays[splat, 1] * np.float32(BETA_2), np.float32(NEGLIGIBLE))
        decays[splat, 0], decays[splat, 1] = decay_1, decay_2
        correction = np.sqrt(np.float32(1) - decay_2) / (np.float32(1) - decay_1)
        factor = where(lane_numbers() < LOG_SCALE, correction * reach[k], correction)
        for column in range(0, rows.shape[1], LANES):
            prefetch(first, (ahead, column))
            prefetch(second, (ahead, column))
            prefetch(rows, (ahead, column))
            here = splat, column
            gradient = spread(0) if source == NO_GRADIENT else load(gradients, (source, column))
            mean = BETA_1 * load(first, here) + (1 - BETA_1) * gradient
            square = BETA_2 * load(second, here) + (1 - BETA_2) * gradient * gradient
            store(first, here, where(absolute(mean) > NEGLIGIBLE, mean, 0))
            store(second, here, square)
            store(
                rows,
                here,
                load(rows, here) - factor * load(rates, (column,)) * mean / (sqrt(square) + EPSILON),
            )
            factor = spread(correction)


@kernel
def update_rows(
    rows: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    decays: np.ndarray,
    ids: np.ndarray,
    sources: np.ndarray,
    gradients: np.ndarray,
    rates: np.ndarray,
    reach: np.ndarray,
) -> None:
    for batch in prange((len(ids) + BATCH - 1) // BATCH):
        _update_batch(
            rows, first, second, decays, ids, sources, gradients, rates, reach, np.int64(batch) * BATCH
        )
