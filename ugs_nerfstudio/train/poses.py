"""Mend the training photos' poses while the splats learn."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.quantities import NonNegative, Share
from ugs_nerfstudio.train.scope import Sight

MEMORY = 0.8
"""Of the gradient's mean square. A photo is visited only tens of times, so it is short."""


@dataclass(frozen=True)
class PoseRefinement:
    rate: NonNegative
    """About the pixels by which a photo moves at each visit."""
    decay: Share
    """What is left of the rate at the last step."""
    start: Share


def pose_gradient(sight: Sight) -> Tensor:
    """[2, 3], the loss's gradient in a small turn of the camera about its centre, and in a shift.

    Moving the camera is moving every splat the other way. What that does to their shapes is left out.
    """
    pulls = sight.gradients.rows[:, :3]
    moments = sight.rays().T @ pulls
    torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
    return -torch.stack([torque, pulls.sum(dim=0)])


class Poses:
    """The cameras of a block's photos. Without a unit they stay as they are."""

    def __init__(self, unit: PoseRefinement | None, cameras: list[Camera]) -> None:
        self._unit, self._cameras = unit, cameras
        self._squares, self._visits = np.zeros((len(cameras), 2)), np.zeros(len(cameras))
        # A gradient is read at its photo's next visit, so that no step waits for a GPU.
        self._pending: dict[int, tuple[Tensor, Tensor, float]] = {}

    def camera(self, view: int) -> Camera:
        if view in self._pending:
            gradient, depth, rate = self._pending.pop(view)
            self._move(view, gradient.cpu().double().numpy(), float(depth), rate)
        return self._cameras[view]

    def note(self, view: int, sight: Sight, progress: float) -> None:
        if self._unit and progress >= self._unit.start and len(sight.gradients.ids):
            weights = sight.gradients.blend_weights + 1e-6
            depth = weights.sum() / (weights / sight.gradients.depths).sum()
            self._pending[view] = pose_gradient(sight), depth, self._unit.rate * self._unit.decay**progress

    def _move(self, view: int, gradient: np.ndarray, depth: float, rate: float) -> None:
        camera = self._cameras[view]
        self._visits[view] += 1
        self._squares[view] = MEMORY * self._squares[view] + (1 - MEMORY) * (gradient**2).sum(axis=1)
        typical = np.sqrt(self._squares[view] / (1 - MEMORY ** self._visits[view])) + 1e-30
        turn, shift = -rate / camera.fx * gradient / typical[:, None]
        rotation = camera.rotation @ Rotation.from_rotvec(turn).as_matrix().T
        self._cameras[view] = replace(camera, rotation=rotation, centre=camera.centre + depth * shift)
