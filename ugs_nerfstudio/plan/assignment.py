"""Ways to choose the photos that train a block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ugs_nerfstudio.capture.capture import Capture
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.quantities import Share


class ViewAssignment(ABC):
    @abstractmethod
    def views(self, capture: Capture, regions: list[Region]) -> np.ndarray:
        """[regions, photos], true where the photo trains the block."""


@dataclass(frozen=True)
class SharedPoints(ViewAssignment):
    """Keep a photo if the points that it shares with the block are a large part of either."""

    block_share: Share
    view_share: Share

    def views(self, capture: Capture, regions: list[Region]) -> np.ndarray:
        if len(regions) == 1:
            return np.ones((1, len(capture.photos)), bool)
        points = capture.points
        inside = (region.contains(points.positions).astype(np.int32) for region in regions)
        shared, sizes = map(
            np.array, zip(*((points.sightings @ mask, mask.sum()) for mask in inside), strict=True)
        )
        chosen = (shared > self.block_share * sizes[:, None]) | (
            shared > self.view_share * points.sightings.sum(1)
        )
        # A wide view may pass neither test anywhere, and a small block may win no view.
        best = (shared == shared.max(axis=0)) | (shared == shared.max(axis=1, keepdims=True))
        return chosen | (best & (shared > 0))
