"""Where the scene needs more splats."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.quantities import NonNegative
from ugs_nerfstudio.render.interface import SplatGradients


@dataclass(frozen=True)
class Growth(ABC):
    threshold: NonNegative
    """A splat is divided when the weighted mean of its evidence is above this."""

    @abstractmethod
    def evidence(self, gradients: SplatGradients, camera: Camera) -> tuple[Tensor, Tensor]:
        """From one view: each splat's weighted evidence, and the weight."""


@dataclass(frozen=True)
class AbsoluteGradientGrowth(Growth):
    """Pixels that pull a splat opposite ways cancel in its gradient, and yet show that it is too large.

    The gradient is that of the loss summed over pixels, so one threshold serves every photo size.
    """

    def evidence(self, gradients: SplatGradients, camera: Camera) -> tuple[Tensor, Tensor]:
        pull = gradients.absolute_screen[:, 0].hypot(gradients.absolute_screen[:, 1])
        return pull * (camera.width * camera.height), gradients.blend_weights.sign()
