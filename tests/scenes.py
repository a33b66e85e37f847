"""Seeded random cameras and splats."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.splats.splats import Splats


def random_camera(rng, width=53, height=38):
    focal = width * rng.uniform(0.7, 1.2)
    cx, cy = width * rng.uniform(0.4, 0.6), height * rng.uniform(0.4, 0.6)
    rotation = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    return Camera(width, height, focal, focal * rng.uniform(0.9, 1.1), cx, cy, rotation, rng.normal(size=3))


def random_similarity(rng):
    return Similarity(
        Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3), rng.uniform(0.5, 3)
    )


def random_splats(
    rng, camera, count=150, degree=3, slope=0.6, depth=(2, 6), scale=(0.03, 0.4), logit=(-3, 3)
):
    """Splats in front of the camera. Each range is (low, high); `scale` may give one per axis."""
    z = rng.uniform(*depth, size=(count, 1))
    local = np.hstack([rng.uniform(-slope, slope, size=(count, 2)) * z, z])
    sh = rng.normal(size=(count, (degree + 1) ** 2, 3)) * 0.3
    sh[:, 0] *= 4
    fields = (
        local @ camera.rotation + camera.centre,
        rng.uniform(np.log(scale[0]), np.log(scale[1]), size=(count, 3)),
        rng.normal(size=(count, 4)),
        rng.uniform(*logit, size=count),
        sh,
    )
    return Splats.of(*(torch.tensor(field, dtype=torch.float32) for field in fields))
