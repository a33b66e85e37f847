"""One photo's maps: interpolated between its SfM points, or estimated elsewhere and aligned to them."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.capture.surface import MIN_POINTS, cell_centres, surface_at
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.depth_maps import depth_normals, pixel_rays

INTERPOLATED_SIDE = 48
SKY = 0.01
"""Inverse depth under this share of the points' median counts as sky."""

# Each of these halves the confidence.
POINT_GAP = 0.1  # from a pixel to the nearest points, in longest sides of the photo
ROUGHNESS = 0.02  # among those points, as a share of their depth
MISFIT = 0.05  # between an aligned map and its median point, as a share of the depth


@dataclass(frozen=True, eq=False)
class Maps:
    planes: np.ndarray
    """[5, H, W] float16: inverse depth over `scale`, the three of the normal, and confidence."""
    scale: float
    """Keeps inverse depth near 1, where float16 is precise, whatever the unit of the poses."""

    def resized(self, width: int, height: int) -> Tensor:
        """The planes in float32. Only depth is blended, so normals keep length 1 and holes confidence 0."""
        stored, size = torch.from_numpy(self.planes), (width, height)
        planes = torch.empty(5, height, width)
        cv2.resize(stored[0].float().numpy(), size, planes[0].numpy(), interpolation=cv2.INTER_LINEAR)
        for plane, bits in zip(planes[1:], self.planes[1:].view(np.uint16), strict=True):
            picked = cv2.resize(bits, size, interpolation=cv2.INTER_NEAREST_EXACT)
            plane.copy_(torch.from_numpy(picked.view(np.float16)))
        return planes

    def with_normals(self, normals: np.ndarray, camera: Camera) -> "Maps":
        """`normals` is [3, H, W] for `camera`, of either sign and any length, and NaN where unknown."""
        planes, given = self.resized(camera.width, camera.height), torch.from_numpy(normals)
        away = (given * pixel_rays(camera, given.device)).sum(dim=0).sign()
        facing = given / (-away * given.square().sum(dim=0).sqrt())
        planes[1:4] = facing.where(facing.isfinite().all(dim=0), planes[1:4])
        return Maps(planes.half().numpy(), self.scale)


def at_most(camera: Camera, longest_side: int) -> Camera:
    share = min(1, longest_side / max(camera.width, camera.height))
    return camera.resized(max(3, round(share * camera.width)), max(3, round(share * camera.height)))


def interpolated(camera: Camera, points: np.ndarray) -> Maps:
    camera = at_most(camera, INTERPOLATED_SIDE)
    surface, shape = surface_at(camera, points, cell_centres(camera)), (camera.height, camera.width)
    if surface is None:
        return _completed(np.zeros(shape), 0, 1, camera)
    inverse_depth, gaps, roughness = (values.reshape(shape) for values in surface)
    scale = float(np.median(1 / camera.project(points[camera.sees(points)])[1]))
    confidence = 1 / (1 + (gaps / POINT_GAP) ** 2 + (roughness / (ROUGHNESS * scale)) ** 2)
    return _completed(inverse_depth / scale, confidence, scale, camera)


def aligned(estimate: np.ndarray, camera: Camera, points: np.ndarray) -> Maps | None:
    """`estimate` is [H, W] inverse depth up to a scale and a shift, and NaN where unknown.

    None if too few points fall on it, or if it has them in the wrong order of distance.
    """
    pixels, depths = camera.project(points[camera.sees(points)])
    sampled = estimate[pixels[:, 1].astype(int), pixels[:, 0].astype(int)].astype(float)
    known = np.isfinite(sampled)
    if known.sum() < MIN_POINTS:
        return None
    scale, typical = float(np.median(1 / depths[known])), np.median(sampled[known])
    given, wanted = sampled[known] / typical, 1 / (depths[known] * scale)
    kept = np.ones(len(given), bool)
    for _ in range(3):  # a stray point, or one across a roof's edge, would spoil a mean
        gain, shift = _gain_and_shift(given[kept], wanted[kept])
        misfits = np.abs(gain * given + shift - wanted)
        kept = misfits <= np.quantile(misfits, 0.9)
    if np.cov(given[kept], wanted[kept])[0, 1] < 0:
        return None
    # Points on flat ground leave the gain to their noise, so a map that needs no shift gets none.
    ratio = np.median(wanted / given)
    if np.abs(ratio * given - wanted)[kept].mean() < 1.2 * misfits[kept].mean():
        gain, shift = ratio, 0
    confidence = 1 / (1 + (np.median(misfits) / MISFIT) ** 2)
    return _completed(gain * (estimate / typical) + shift, confidence, scale, camera)


def _gain_and_shift(given: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
    """Match the medians and the mean absolute deviations from them, as Hierarchical 3DGS does."""
    spread, wanted_spread = (np.abs(values - np.median(values)).mean() for values in (given, wanted))
    gain = wanted_spread / spread if spread else 1.0
    return gain, np.median(wanted) - gain * np.median(given)


def _completed(
    inverse_depth: np.ndarray, confidence: np.ndarray | float, scale: float, camera: Camera
) -> Maps:
    """Add the normals, and take all confidence from the sky and from holes."""
    inverse_depth = np.nan_to_num(inverse_depth).clip(0, 1 / SKY).astype(np.float32)
    normals = depth_normals(torch.from_numpy(1 / inverse_depth.clip(min=SKY)), camera).numpy()
    # A normal, and a resized depth, draw on the neighbouring pixels too.
    solid = cv2.erode((inverse_depth > SKY).astype(np.uint8), np.ones((3, 3), np.uint8))
    return Maps(np.stack([inverse_depth, *normals, solid * confidence]).astype(np.float16), scale)
