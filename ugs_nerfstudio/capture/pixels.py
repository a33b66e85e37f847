"""Photos as undistorted pixels, at the size of their cameras."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.capture.capture import Exposure, Lens, Photo
from ugs_nerfstudio.capture.masks import read_mask
from ugs_nerfstudio.capture.photo_files import DECODING_ERRORS, decode
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera

PINHOLE_MODELS = ("PINHOLE", "SIMPLE_PINHOLE")
OVERSAMPLING = 4
MAP_STEP = 8
"""Distortion is smooth, so it is worked out at every 8th pixel and interpolated."""


def for_each[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], max_threads: float = math.inf
) -> list[Result]:
    """Decoding releases the interpreter, so threads share it well."""
    first = list(map(work, items[:1]))  # imports and tables that all need are made once, on this thread
    with ThreadPoolExecutor(int(max(min(torch.get_num_threads(), max_threads), 1))) as pool:
        return [*first, *pool.map(work, items[1:])]


def load_photo(folder: Path, photo: Photo) -> Tensor:
    """[3, H, W] uint8, whatever its mask."""
    working = _working_camera(photo)
    with blaming_picture(folder / photo.name):
        pixels = decode(
            folder / photo.name, (math.ceil(0.9 * working.width), math.ceil(0.9 * working.height))
        )
    return torch.from_numpy(_as_seen(pixels, photo).transpose(2, 0, 1).copy())


def load_mask(folder: Path, photo: Photo) -> np.ndarray | None:
    """[H, W] uint8, the share of each pixel that counts."""
    if not photo.mask:
        return None
    with blaming_picture(folder / photo.mask):
        mask = read_mask(folder / photo.name, folder / photo.mask)
    return None if mask is None else _as_seen(mask, photo)


def with_mask(pixels: Tensor, folder: Path, photo: Photo) -> Tensor:
    """A masked photo gets its mask as a fourth plane, and is black where it does not count."""
    if (mask := load_mask(folder, photo)) is None:
        return pixels
    counted = torch.from_numpy(mask == 255)[None]
    return torch.cat([pixels * counted, counted.byte() * 255])


def split_mask(planes: Tensor) -> tuple[Tensor, Tensor | None]:
    """The colours, and which pixels count: those into which nothing masked was blended."""
    return planes[:3], planes[3] == 255 if len(planes) > 3 else None


@contextmanager
def blaming_picture(path: Path) -> Iterator[None]:
    try:
        yield
    except DECODING_ERRORS as error:
        raise UserError(f"{path} cannot be read ({error}). Put it back, or start again.") from None


def _working_camera(photo: Photo) -> Camera:
    """Undistorting well above the final size keeps the blur of its interpolation small."""
    camera, full = photo.camera, photo.lens.pinhole_size
    if full[0] < (OVERSAMPLING + 1) * camera.width:
        return camera.resized(*full)
    return camera.resized(OVERSAMPLING * camera.width, OVERSAMPLING * camera.height)


def _as_seen(pixels: np.ndarray, photo: Photo) -> np.ndarray:
    pixels = undistorted(pixels, photo.lens, _working_camera(photo))
    return shrunk_by_area(pixels, photo.camera.width, photo.camera.height)


def undistorted(pixels: np.ndarray, lens: Lens, camera: Camera) -> np.ndarray:
    """The view of `camera`, from [H, W, C] of any size. A pinhole's pixels stay as they are."""
    if lens.model in PINHOLE_MODELS:
        return pixels
    if pixels.shape[1] > 1.25 * camera.width:
        pixels = shrunk_by_area(pixels, camera.width, round(camera.width * lens.height / lens.width))
    return cv2.remap(
        pixels,
        *_undistortion(lens, _intrinsics(camera), pixels.shape[:2]),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )


def resampled(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if width > pixels.shape[1]:  # by area, a slope would turn into steps
        return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return shrunk_by_area(pixels, width, height)


def shrunk_by_area(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def _intrinsics(camera: Camera) -> tuple[int, int, float, float, float, float]:
    return camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy


@functools.lru_cache(maxsize=4)
def _undistortion(
    lens: Lens, intrinsics: tuple[int, int, float, float, float, float], stored_shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """For each pinhole pixel, its place in the stored photo, as `cv2.remap` takes it."""
    width, height, fx, fy, cx, cy = intrinsics
    # One sample more on each side, because `cv2.resize` does not extrapolate.
    x, y = ((np.arange(-1, math.ceil(size / MAP_STEP) + 1) + 0.5) * MAP_STEP for size in (width, height))
    rays = np.stack(np.broadcast_arrays((x - cx) / fx, (y[:, None] - cy) / fy, 1.0), axis=2)
    places = lens.pixels(rays.reshape(-1, 3)) * stored_shape[::-1] / (lens.width, lens.height) - 0.5
    coarse = places.reshape(len(y), len(x), 2).astype(np.float32)
    fine = cv2.resize(coarse, None, fx=MAP_STEP, fy=MAP_STEP, interpolation=cv2.INTER_LINEAR)
    return cv2.convertMaps(fine[MAP_STEP:, MAP_STEP:][:height, :width].copy(), None, cv2.CV_16SC2)


def evened(pixels: Tensor, photo: Photo) -> Tensor:
    """The pixels as the capture's typical photo would show them."""
    if photo.exposure is None:
        return pixels
    camera = photo.camera
    x, y = (np.arange(size, dtype=np.float32) + 0.5 for size in (camera.width, camera.height))
    terms = Exposure.falloff_terms(Exposure.squared_radius(x, y[:, None], camera))
    planes = [
        cv2.multiply(
            plane, cv2.exp(cv2.addWeighted(terms[0], -a, terms[1], -b, -math.log(gain))), dtype=cv2.CV_8U
        )
        for plane, gain, (a, b) in zip(
            pixels.numpy(), photo.exposure.gain, photo.exposure.falloff.T, strict=True
        )
    ]
    return torch.from_numpy(np.stack(planes))
