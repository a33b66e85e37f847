"""Ways to choose context: seeds outside a block that account for the rest of its photos.

Without them a block would grow floaters to paint what lies beyond it. They are dropped at the merge.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ugs_nerfstudio.geometry.region import Region


@dataclass(frozen=True)
class Context(ABC):
    colour_only: bool
    """Context splats keep their place, shape and opacity."""

    @abstractmethod
    def roles(self, positions: np.ndarray, owned: Region, trained: Region) -> tuple[np.ndarray, np.ndarray]:
        """Masks over the points that the block holds or its photos show: its own seeds, and its context."""


@dataclass(frozen=True)
class OverlapContext(Context):
    """The points of the overlap."""

    def roles(self, positions: np.ndarray, owned: Region, trained: Region) -> tuple[np.ndarray, np.ndarray]:
        own = owned.contains(positions)
        return own, trained.contains(positions) & ~own


@dataclass(frozen=True)
class SeenContext(Context):
    """Every point beyond the overlap that the block's photos show."""

    def roles(self, positions: np.ndarray, owned: Region, trained: Region) -> tuple[np.ndarray, np.ndarray]:
        own = trained.contains(positions)
        return own, ~own
