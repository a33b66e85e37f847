"""The first splats of a block: one round splat for each seed point."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.quantities import InnerShare, Positive
from ugs_nerfstudio.splats.splats import Splats


@dataclass(frozen=True)
class Seeding:
    opacity: InnerShare
    radius: Positive
    """As a share of the gap to a seed's three nearest neighbours."""
    max_angle: Positive
    """The largest radius as seen from the nearest camera, in radians. It tames stray points."""

    def splats(self, positions: np.ndarray, colours: np.ndarray, camera_centres: np.ndarray) -> Splats:
        gaps = KDTree(positions).query(positions, k=[2, 3, 4], workers=-1)[0].mean(axis=1)
        limits = self.max_angle * KDTree(camera_centres).query(positions, workers=-1)[0]
        radii = (self.radius * gaps).clip(limits / 1000, limits)
        fields = (
            positions,
            np.log(radii)[:, None].repeat(3, axis=1),
            np.tile([1, 0, 0, 0], (len(positions), 1)),
            np.full(len(positions), math.log(self.opacity / (1 - self.opacity))),
            (colours[:, None] / 255 - harmonics.GREY) / harmonics.C0,
        )
        return Splats.of(*(torch.tensor(field, dtype=torch.float32) for field in fields))
