"""Ways to divide all of space among blocks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ugs_nerfstudio.capture.capture import Capture
from ugs_nerfstudio.geometry.region import Region, robust_bounds
from ugs_nerfstudio.quantities import NonNegative


@dataclass(frozen=True)
class Partition(ABC):
    overlap: NonNegative
    """A block trains this share of its size beyond each of its edges."""

    @abstractmethod
    def regions(self, capture: Capture, count: int) -> list[Region]:
        """Regions that hold every position exactly once."""


@dataclass(frozen=True)
class KdTree(Partition):
    """Cut the longer side so that all blocks get the same number of points."""

    def regions(self, capture: Capture, count: int) -> list[Region]:
        return _divide(Region(), capture.points.positions[:, :2], count)


def _divide(region: Region, points: np.ndarray, count: int) -> list[Region]:
    if count == 1 or not len(points):
        return [region]
    axis, low_count = int(robust_bounds(points).size().argmax()), count // 2
    # A float32 edge gives the same answer for the planner's points and for trained splats.
    low, high = region.split(axis, float(np.float32(np.quantile(points[:, axis], low_count / count))))
    is_low = low.contains(points)
    return _divide(low, points[is_low], low_count) + _divide(high, points[~is_low], count - low_count)
