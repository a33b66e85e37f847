"""Which splats to drop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from ugs_nerfstudio.quantities import Share
from ugs_nerfstudio.splats.splats import Splats


class Pruning(ABC):
    @abstractmethod
    def removed(self, splats: Splats) -> Tensor:
        """A mask over the splats."""


@dataclass(frozen=True)
class OpacityPruning(Pruning):
    min_opacity: Share

    def removed(self, splats: Splats) -> Tensor:
        return splats.opacities() < self.min_opacity
