"""A rectangle on the ground plane, unbounded in height and open on any side."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Region:
    """It holds its low edges and not its high ones, so neighbours never share a point. None is no edge."""

    x_min: float | None = None
    y_min: float | None = None
    x_max: float | None = None
    y_max: float | None = None

    @property
    def low(self) -> list[float]:
        return [-math.inf if edge is None else edge for edge in (self.x_min, self.y_min)]

    @property
    def high(self) -> list[float]:
        return [math.inf if edge is None else edge for edge in (self.x_max, self.y_max)]

    @classmethod
    def between(cls, low: np.ndarray | list[float], high: np.ndarray | list[float]) -> "Region":
        return cls(*(float(edge) if math.isfinite(edge) else None for edge in (*low, *high)))

    def contains(self, points: Any) -> Any:
        """A mask over an array or tensor of points [N, 2 or 3]."""
        (x_min, y_min), (x_max, y_max), x, y = self.low, self.high, points[:, 0], points[:, 1]
        return (x >= x_min) & (x < x_max) & (y >= y_min) & (y < y_max)

    def split(self, axis: int, at: float) -> tuple["Region", "Region"]:
        high, low = self.high, self.low
        high[axis] = low[axis] = at
        return Region.between(self.low, high), Region.between(low, self.high)

    def within(self, other: "Region") -> "Region":
        return Region.between(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def size(self) -> np.ndarray:
        return np.maximum(np.subtract(self.high, self.low), 0)

    def grown(self, margin: np.ndarray | float) -> "Region":
        return Region.between(np.subtract(self.low, margin), np.add(self.high, margin))

    def outline(self) -> np.ndarray:
        """[5, 2], the corners as a closed loop."""
        (x_min, y_min), (x_max, y_max) = self.low, self.high
        return np.array([(x_min, y_min), (x_max, y_min), (x_max, y_max), (x_min, y_max), (x_min, y_min)])


def robust_bounds(points: np.ndarray) -> Region:
    """The extent of the points, without the stray ones."""
    return Region.between(*np.percentile(points[:, :2], [0.5, 99.5], axis=0))
