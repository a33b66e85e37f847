"""Changes of coordinate frame, in float64."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Similarity:
    """Maps a point p to scale * rotation @ p + translation. Name instances `target_from_origin`."""

    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    translation: np.ndarray = field(default_factory=lambda: np.zeros(3))
    scale: float = 1.0

    def apply(self, points: np.ndarray) -> np.ndarray:
        return self.scale * (points @ self.rotation.T) + self.translation

    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, -self.rotation.T @ self.translation / self.scale, 1 / self.scale)

    def __matmul__(self, first: "Similarity") -> "Similarity":
        return Similarity(
            self.rotation @ first.rotation, self.apply(first.translation), self.scale * first.scale
        )

    def matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.scale * self.rotation, self.translation
        return matrix
