"""Adam on only the splats that a view drew. Each splat counts its own updates."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import prange
from torch import Tensor

from ugs_nerfstudio.kernels.jit import kernel, task
from ugs_nerfstudio.kernels.lanes import LANES, lane_numbers, spread, sqrt, where
from ugs_nerfstudio.kernels.memory import load, prefetch, store
from ugs_nerfstudio.render.interface import SplatGradients
from ugs_nerfstudio.splats.splats import LOG_SCALE

BETA_1, BETA_2 = 0.9, 0.999
EPSILON = 1e-15
"""Gradients of a mean over a million pixels are tiny."""

BATCH = 1024
LOOK_AHEAD = 6


@dataclass(frozen=True)
class Moments:
    first: Tensor
    second: Tensor
    decays: Tensor
    """[N, 2], each beta to the power of the splat's number of updates."""

    @classmethod
    def fresh(cls, rows: Tensor) -> "Moments":
        return cls(torch.zeros_like(rows), torch.zeros_like(rows), rows.new_ones(len(rows), 2))


def adam_step(
    rows: Tensor, moments: Moments, gradients: SplatGradients, rates: Tensor, reach: Tensor
) -> None:
    """`rates` has one value for each column. Those of the position are multiplied by `reach` [V]."""
    if rows.is_cuda:
        adam_step_in_torch(rows, moments, gradients, rates, reach)
    else:
        drawn = gradients.ids, gradients.blend_weights, gradients.rows
        _update(rows, moments.first, moments.second, moments.decays, *drawn, rates, reach)


def adam_step_in_torch(
    rows: Tensor, moments: Moments, gradients: SplatGradients, rates: Tensor, reach: Tensor
) -> None:
    drawn = torch.nonzero(gradients.blend_weights)[:, 0]
    ids, gradient = gradients.ids[drawn], gradients.rows[drawn]
    first = moments.first[ids] = moments.first[ids].lerp_(gradient, 1 - BETA_1)
    second = moments.second[ids] = moments.second[ids].lerp_(gradient.square(), 1 - BETA_2)
    decays = moments.decays[ids] = moments.decays[ids] * rows.new_tensor([BETA_1, BETA_2])
    change = rates * first / (second.sqrt() + EPSILON) * ((1 - decays[:, 1:]).sqrt() / (1 - decays[:, :1]))
    change[:, :LOG_SCALE] *= reach[drawn, None]
    rows[ids] -= change


@task
def _update_batch(
    rows: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    decays: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    rates: np.ndarray,
    reach: np.ndarray,
    start: int,
) -> None:
    for k in range(start, min(start + BATCH, len(ids))):
        if not weights[k] > 0:
            continue
        splat, ahead = ids[k], ids[min(k + LOOK_AHEAD, len(ids) - 1)]
        # The floor keeps clear of slow denormals.
        decay_1 = max(decays[splat, 0] * np.float32(BETA_1), np.float32(1e-20))
        decay_2 = max(decays[splat, 1] * np.float32(BETA_2), np.float32(1e-20))
        decays[splat, 0], decays[splat, 1] = decay_1, decay_2
        correction = np.sqrt(np.float32(1) - decay_2) / (np.float32(1) - decay_1)
        factor = where(lane_numbers() < LOG_SCALE, correction * reach[k], correction)
        for column in range(0, rows.shape[1], LANES):
            prefetch(first, (ahead, column))
            prefetch(second, (ahead, column))
            prefetch(rows, (ahead, column))
            here, gradient = (splat, column), load(gradients, (k, column))
            mean = BETA_1 * load(first, here) + (1 - BETA_1) * gradient
            square = BETA_2 * load(second, here) + (1 - BETA_2) * gradient * gradient
            store(first, here, mean)
            store(second, here, square)
            store(
                rows,
                here,
                load(rows, here) - factor * load(rates, (column,)) * mean / (sqrt(square) + EPSILON),
            )
            factor = spread(correction)


@kernel
def _update(
    rows: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    decays: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    rates: np.ndarray,
    reach: np.ndarray,
) -> None:
    for batch in prange((len(ids) + BATCH - 1) // BATCH):
        _update_batch(
            rows, first, second, decays, ids, weights, gradients, rates, reach, np.int64(batch) * BATCH
        )
