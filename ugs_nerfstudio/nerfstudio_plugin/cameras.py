"""Between our cameras and nerfstudio's, which look along -z with y up."""

from collections.abc import Sequence

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera

_FLIP = np.array([1, -1, -1])


def to_nerfstudio(cameras: Sequence[Camera]) -> Cameras:
    poses = np.array([np.column_stack([camera.rotation.T * _FLIP, camera.centre]) for camera in cameras])
    intrinsics = {
        name: torch.tensor([getattr(camera, name) for camera in cameras], dtype=kind).reshape(-1, 1)
        for names, kind in ((("fx", "fy", "cx", "cy"), torch.float32), (("width", "height"), torch.int64))
        for name in names
    }
    return Cameras(torch.tensor(poses, dtype=torch.float32).reshape(-1, 3, 4), **intrinsics, metadata={})


def from_nerfstudio(camera: Cameras) -> Camera:
    if camera.camera_type.item() != CameraType.PERSPECTIVE.value:
        raise UserError("Splats render through perspective cameras only. Set the camera type to perspective.")
    pose = camera.camera_to_worlds.reshape(-1, 4)[:3].double().cpu().numpy()
    lens = (
        value.item() for value in (camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy)
    )
    width, height, fx, fy, cx, cy = lens
    return Camera(width, height, fx, fy, cx, cy, (pose[:, :3] * _FLIP).T, pose[:, 3])
