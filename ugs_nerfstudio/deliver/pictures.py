"""Pictures that let a user judge a scene at a glance."""

import math
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ugs_nerfstudio.files import replacing
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.splats.splats import Splats

OVERVIEW_SIDE = 1400
OVERVIEW_FILL = 0.95
"""The share of the longer side that the site takes."""
BAND = 256
"""Rows that are drawn at once. All of them would take a quarter of a gigabyte."""
SHEET_WIDTH = 1800


def as_image(pixels: Tensor) -> Image.Image:
    """From [3, H, W], uint8 or float."""
    if pixels.is_floating_point():
        pixels = pixels.clamp(0, 1).mul_(255).add_(0.5).to(torch.uint8)
    return Image.merge("RGB", [Image.fromarray(plane) for plane in pixels.cpu().numpy()])


def save_image(path: Path, image: Image.Image) -> None:
    with replacing(path) as partial:
        image.save(partial, quality=92)


def overhead_view(plan: Plan, scene: Splats) -> Image.Image:
    """The whole site from high above, with x to the right."""
    size = plan.bounds.size()
    width, height = np.ceil(OVERVIEW_SIDE * size / size.max()).clip(min=64).astype(int).tolist()
    middle, altitude = np.append(np.add(plan.bounds.low, plan.bounds.high) / 2, 0), 2 * size.max()
    above, focal = middle + np.array([0, 0, altitude]), OVERVIEW_FILL * OVERVIEW_SIDE * altitude / size.max()
    camera = Camera.looking_at(above, middle, np.array([0, 1, 0]), width, height, focal)
    # Splats far smaller than a pixel come out mottled, so this draws at twice the size.
    camera, picture = camera.resized(2 * width, 2 * height), Image.new("RGB", (width, height))
    for top in range(0, height, BAND):
        band = camera.cropped(slice(2 * top, 2 * min(top + BAND, height)), slice(0, 2 * width))
        picture.paste(as_image(render(scene, band, Request(plan.near)).colour).reduce(2), (0, top))
    return picture


def comparison_sheet(pairs: list[tuple[Image.Image, Image.Image]]) -> Image.Image:
    """Photos above their renders."""
    first = pairs[0][0]
    width = min(SHEET_WIDTH // len(pairs), first.width)
    height = math.ceil(width * first.height / first.width)
    sheet = Image.new("RGB", (width * len(pairs), 2 * height))
    for column, pair in enumerate(pairs):
        for row, picture in enumerate(pair):
            sheet.paste(picture.resize((width, height)), (column * width, row * height))
    return sheet
