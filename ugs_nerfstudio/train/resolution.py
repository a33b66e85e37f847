"""Coarse to fine: early steps use shrunk photos, which cost less and settle the large shapes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ugs_nerfstudio.capture.loading import MIN_SIDE
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.quantities import Share


class Resolution(ABC):
    @abstractmethod
    def scale(self, progress: float) -> float:
        """The share of the full width and height."""

    def camera(self, full: Camera, progress: float) -> Camera:
        scale = max(self.scale(progress), MIN_SIDE / min(full.width, full.height))
        return full.resized(round(full.width * scale), round(full.height * scale))


@dataclass(frozen=True)
class Halvings(Resolution):
    doublings: tuple[Share, ...]
    """When the size doubles. After the last it is full."""

    def scale(self, progress: float) -> float:
        return 0.5 ** sum(progress < doubling for doubling in self.doublings)
