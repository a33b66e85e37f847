"""A render reduced to the pixels whose depth can be trusted. Its lengths are in voxels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numba import prange

from ugs_nerfstudio.deliver.fusion.bricks import BRICK, KEY_REACH, KEY_STEPS, TRUNCATION, bricks_of
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.kernels.jit import inline, kernel, task
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.scene.rendering import Renderer

MIN_ALPHA = 0.5
MAX_SLOPE = 8.0
"""A steeper change of depth per pixel width is an edge, where the blend lies on neither surface."""
MIN_AGREEMENT = 0.97
"""The length of a pixel's mean normal. Splats that no loss has flattened face all ways, and fall short."""
PLANE_TOLERANCE = 2.0
"""A plane that is seen nearly edge-on strays far from its splats."""
BAND = 32
"""Rows in one task."""
RECENT_KEYS = 2039
"""A prime. Most pixels touch the same bricks as one of their neighbours."""


@dataclass(frozen=True, eq=False)
class DepthView:
    camera: Camera
    pixels: np.ndarray
    """[H, W, 2] float32: the depth, or zero if it is not trusted, and the colour as the number 0xRRGGBB."""
    bricks: np.ndarray
    """[N, 3], the positions of those that it updates."""


def render_depth_view(plan: Plan, scene: Renderer, camera: Camera, voxel: float, planes: bool) -> DepthView:
    """`planes` take a second pass, which pays only if geometry losses have shaped the splats."""
    rendering = scene(camera, Request(plan.near, depth=True, surface=planes))
    assert rendering.depth is not None
    surface = (
        torch.zeros(()).expand(4, *rendering.alpha.shape) if rendering.surface is None else rendering.surface
    )
    centres = rendering.depth.div(rendering.alpha.clamp(min=1e-6).mul_(voxel)).cpu().numpy()
    spread = cv2.morphologyEx(centres, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    pictures = (one.cpu() for one in (rendering.colour, rendering.alpha, surface))
    camera = camera.moved(Similarity(scale=1 / voxel))
    across = (np.arange(camera.width) + 0.5 - camera.cx) / camera.fx
    down = (np.arange(camera.height) + 0.5 - camera.cy) / camera.fy
    pixels = np.empty((camera.height, camera.width, 2), np.float32)
    _choose_depths(*pictures, centres, spread, across, down, camera.fx, voxel, pixels)

    bands = math.ceil(camera.height / BAND)
    keys, counts = np.empty((bands, 3 * BAND * camera.width), np.int64), np.empty(bands, np.int64)
    frame = np.vstack([camera.rotation, camera.centre])
    bounds = np.array([plan.bounds.low, plan.bounds.high]) / voxel
    _find_bricks(pixels, across, down, frame, bounds, keys, counts)
    found = np.concatenate([band[:count] for band, count in zip(keys, counts, strict=True)])
    return DepthView(camera, pixels, bricks_of(np.unique(found)))


@kernel
def _choose_depths(
    colour: np.ndarray,
    alpha: np.ndarray,
    planes: np.ndarray,
    centres: np.ndarray,
    spread: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    focal: float,
    voxel: float,
    pixels: np.ndarray,
) -> None:
    for y in prange(len(down)):
        for x in range(len(across)):
            depth, cover = centres[y, x], alpha[y, x]
            pixels[y, x, 0] = pixels[y, x, 1] = 0
            if cover > MIN_ALPHA and spread[y, x] * focal < 2 * MAX_SLOPE * depth:
                nx, ny, nz = planes[0, y, x], planes[1, y, x], planes[2, y, x]
                if nx * nx + ny * ny + nz * nz > (MIN_AGREEMENT * cover) ** 2:
                    on_plane = -planes[3, y, x] / (voxel * (nx * across[x] + ny * down[y] + nz))
                    depth = on_plane if abs(on_plane - depth) < PLANE_TOLERANCE else depth
                packed, gain = 0, 255 / cover
                for channel in range(3):
                    packed = packed << 8 | min(int(gain * colour[channel, y, x] + 0.5), 255)
                pixels[y, x, 0], pixels[y, x, 1] = depth, packed


@kernel
def _find_bricks(
    pixels: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    frame: np.ndarray,
    bounds: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Those that the rays cross near their ends, some more than once. Depths beyond the bounds become zero.

    The rows of `frame` are the camera's right, down and forward directions, and its centre.
    """
    for band in prange(len(keys)):
        rows = slice(band * BAND, (band + 1) * BAND)
        counts[band] = _find_in_band(pixels[rows], across, down[rows], frame, bounds, keys[band])


@task
def _find_in_band(
    pixels: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    frame: np.ndarray,
    bounds: np.ndarray,
    keys: np.ndarray,
) -> int:
    recent, count, focal = np.zeros(RECENT_KEYS, np.int64), 0, 1 / (across[1] - across[0])
    for row in range(len(down)):
        for column in range(len(across)):
            u, v, depth = across[column], down[row], np.float64(pixels[row, column, 0])
            x, y = _coordinate(frame, 0, u, v, depth), _coordinate(frame, 1, u, v, depth)
            if depth == 0 or x < bounds[0, 0] or y < bounds[0, 1] or x >= bounds[1, 0] or y >= bounds[1, 1]:
                pixels[row, column, 0] = 0
                continue
            if (row | column) & 1 and depth < focal:  # pixels are finer than voxels, so a quarter will do
                continue
            reach = TRUNCATION / math.sqrt(u * u + v * v + 1)
            for end in (depth - reach, depth, depth + reach):
                key = 0
                for axis in range(3):
                    key += KEY_STEPS[axis] * int(_coordinate(frame, axis, u, v, end) / BRICK + KEY_REACH)
                slot = np.uint64(key) % np.uint64(RECENT_KEYS)
                if recent[slot] != key:
                    recent[slot] = keys[count] = key
                    count += 1
    return count


@inline
def _coordinate(frame: np.ndarray, axis: int, u: float, v: float, depth: float) -> float:
    return frame[3, axis] + depth * (u * frame[0, axis] + v * frame[1, axis] + frame[2, axis])
