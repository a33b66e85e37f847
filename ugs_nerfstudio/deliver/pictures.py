"""Pictures that let a user judge a scene at a glance."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ugs_nerfstudio.files import replacing
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.plan.plan import Plan

OVERVIEW_SIDE = 1400
SHEET_WIDTH, SHEET_PAIRS = 1800, 4


def as_image(pixels: Tensor) -> Image.Image:
    """From [3, H, W], uint8 or float."""
    if pixels.is_floating_point():
        pixels = (pixels.clamp(0, 1) * 255).round().to(torch.uint8)
    return Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy())


def save_image(path: Path, image: Image.Image) -> None:
    with replacing(path) as partial:
        image.save(partial, quality=92)


def overhead_camera(plan: Plan) -> Camera:
    """The whole site from high above, with x to the right."""
    size = plan.bounds.size()
    width, height = (np.ceil(OVERVIEW_SIDE * size / size.max()).clip(min=64)).astype(int).tolist()
    middle, altitude = np.append(np.add(plan.bounds.low, plan.bounds.high) / 2, 0), 3 * size.max()
    focal = 0.95 * OVERVIEW_SIDE * altitude / size.max()
    return Camera.looking_at(
        middle + np.array([0, 0, altitude]), middle, np.array([0, 1, 0]), width, height, focal
    )


def comparison_sheet(pairs: list[tuple[Image.Image, Image.Image]]) -> Image.Image:
    """Photos above their renders."""
    width = min(SHEET_WIDTH // len(pairs), pairs[0][0].width)
    height = width * pairs[0][0].height // pairs[0][0].width
    sheet = Image.new("RGB", (width * len(pairs), 2 * height))
    for column, pair in enumerate(pairs):
        for row, image in enumerate(pair):
            sheet.paste(
                image.resize((width, height), Image.Resampling.LANCZOS), (column * width, row * height)
            )
    return sheet
