"""Rays and normals of a camera's pixels, in the camera's own frame."""

import torch
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera


def pixel_rays(camera: Camera, device: torch.device) -> Tensor:
    """[3, H, W], each with a z of 1, so that a ray times its depth is the point."""
    x = (torch.arange(camera.width, device=device) + 0.5 - camera.cx) / camera.fx
    y = (torch.arange(camera.height, device=device) + 0.5 - camera.cy) / camera.fy
    return torch.stack(torch.broadcast_tensors(x, y[:, None], x.new_ones(1)))


def unit(vectors: Tensor) -> Tensor:
    """[3, ...] at length 1. Zero stays zero, with a finite gradient."""
    return vectors * (vectors.square().sum(dim=0) + 1e-24).rsqrt()


def depth_normals(depth: Tensor, camera: Camera) -> Tensor:
    """[3, H, W], facing the camera: dP/dv x dP/du, by central differences, repeated at the border."""
    points = pixel_rays(camera, depth.device) * (depth / depth.detach().mean())
    ux, uy, uz = points[:, 1:-1, 2:] - points[:, 1:-1, :-2]
    vx, vy, vz = points[:, 2:, 1:-1] - points[:, :-2, 1:-1]
    normals = unit(torch.stack([vy * uz - vz * uy, vz * ux - vx * uz, vx * uy - vy * ux]))
    return torch.nn.functional.pad(normals, (1, 1, 1, 1), mode="replicate")
