"""The renderer for wherever the splats are."""

import torch

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.cpu import renderer as cpu
from ugs_nerfstudio.render.interface import Rendering, Request
from ugs_nerfstudio.splats.splats import Splats


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    if splats.rows.is_cuda:
        from ugs_nerfstudio.render import cuda  # CPU users need not wait for gsplat to import

        return cuda.render(splats, camera, request)
    return cpu.render(splats, camera, request)
