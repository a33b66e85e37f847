"""Cull rows in clusters, so that a step costs what its view shows and not what the block holds."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.constants import CLUSTER, MIN_ALPHA
from ugs_nerfstudio.splats.splats import Splats

REACH = math.sqrt(-2 * math.log(MIN_ALPHA))
"""In standard deviations, of an opaque splat."""
MARGIN = 0.03
"""Of the picture. It covers the splats' blur on the screen, and their drift since they were measured."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """A box around each cluster. It is small if rows that follow each other lie close together."""

    centres: np.ndarray
    half_sizes: np.ndarray

    @classmethod
    def of(cls, splats: Splats) -> "Clusters":
        columns = torch.cat([splats.means.T, splats.log_scales.T])
        padding = columns[:, -1:].expand(6, -len(splats) % CLUSTER)
        means, log_scales = torch.cat([columns, padding], dim=1).unflatten(1, (-1, CLUSTER)).chunk(2)
        reach = REACH * log_scales.amax(dim=0).exp()
        low, high = (
            ends.T.cpu().double().numpy() for ends in ((means - reach).amin(2), (means + reach).amax(2))
        )
        return cls((high + low) / 2, (high - low) / 2)

    def seen_by(self, camera: Camera) -> np.ndarray:
        normals = camera.bounding_planes(MARGIN)
        furthest_in = normals @ (self.centres - camera.centre).T + np.abs(normals) @ self.half_sizes.T
        return np.flatnonzero(~(furthest_in < 0).any(axis=0))  # one splat at NaN must not hide the others


def rows_of(clusters: np.ndarray | None, splats: Splats) -> Tensor:
    if clusters is None:
        return torch.arange(len(splats), device=splats.rows.device)
    rows = (CLUSTER * clusters[:, None] + np.arange(CLUSTER)).ravel()
    return torch.from_numpy(rows[rows < len(splats)]).to(splats.rows.device)
