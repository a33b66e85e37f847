"""The first splats of a block: one splat for each seed point."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import logit

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.quantities import InnerShare, Positive
from ugs_nerfstudio.splats.splats import Splats

MIN_ANGLE = 1e-5
"""Points may coincide."""

# No photo will train the rim, so it must be solid from the start.
RIM_RADIUS, RIM_OPACITY = 0.75, 0.95


@dataclass(frozen=True)
class Seeding:
    opacity: InnerShare
    radius: Positive
    """As a share of the gap to a seed's three nearest neighbours."""
    flatness: Positive
    """The height over the width."""
    max_angle: Positive
    """The largest radius as seen from the nearest camera, in radians. It tames stray points."""

    def splats(self, seeds: np.ndarray, distances: np.ndarray, on_rim: np.ndarray) -> Splats:
        """`seeds` are rows of position and colour. `distances` are to the nearest camera."""
        positions, colours = np.hsplit(seeds, 2)
        gaps = KDTree(positions).query(positions, k=[2, 3, 4], workers=-1)[0].mean(axis=1)
        limits = self.max_angle * distances
        radii = (np.where(on_rim, RIM_RADIUS, self.radius) * gaps).clip(MIN_ANGLE * distances, limits)
        fields = (
            positions,
            np.log(radii[:, None] * np.where(on_rim[:, None], 1, (1, 1, self.flatness))),
            np.tile([1, 0, 0, 0], (len(positions), 1)),
            logit(np.where(on_rim, RIM_OPACITY, self.opacity)),
            (colours[:, None] / 255 - harmonics.GREY) / harmonics.C0,
        )
        return Splats.of(*(torch.tensor(field, dtype=torch.float32) for field in fields))
