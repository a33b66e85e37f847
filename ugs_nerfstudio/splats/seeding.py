"""The first splats, made from SfM points."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.quantities import InnerShare, Positive
from ugs_nerfstudio.splats.splats import Splats


@dataclass(frozen=True)
class RoundSeeds:
    """One round splat for each point, as wide as the gaps to its neighbours."""

    opacity: InnerShare
    max_angle: Positive
    """The largest radius as seen from the nearest camera, in radians. A stray point would else fill the sky."""

    def splats(self, positions: np.ndarray, colours: np.ndarray, camera_centres: np.ndarray) -> Splats:
        gaps = KDTree(positions).query(positions, k=[2, 3, 4], workers=-1)[0].mean(axis=1)
        limits = self.max_angle * KDTree(camera_centres).query(positions, workers=-1)[0]
        radii = gaps.clip(limits / 1000, limits)
        fields = (
            positions,
            np.log(radii)[:, None].repeat(3, axis=1),
            np.tile([1, 0, 0, 0], (len(positions), 1)),
            np.full(len(positions), math.log(self.opacity / (1 - self.opacity))),
            (colours[:, None] / 255 - harmonics.GREY) / harmonics.C0,
        )
        return Splats.of(*(torch.tensor(field, dtype=torch.float32) for field in fields))
