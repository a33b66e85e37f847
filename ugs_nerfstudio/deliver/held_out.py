"""The held-out photos. A run keeps undistorted copies, so it can be scored wherever it is taken."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ugs_nerfstudio.capture.capture import Photo
from ugs_nerfstudio.capture.photo_files import DECODING_ERRORS
from ugs_nerfstudio.capture.pixels import for_each, load_photo, split_mask, with_mask
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import replacing
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.scene.rendering import Renderer


@dataclass(frozen=True)
class HeldOut:
    plan: Plan
    folder: Path

    def write(self) -> None:
        def write_one(place: int) -> None:
            with replacing(self._path(place)) as partial:
                pixels = with_mask(load_photo(folder, photos[place]), folder, photos[place])
                Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(partial)

        folder, photos = self.plan.photo_folder, self.plan.held_out
        for_each(write_one, range(len(photos)), max_threads=4)  # each holds a whole photo several times

    def pairs(self, scene: Renderer) -> Iterator[tuple[Photo, Tensor, Tensor, Tensor | None]]:
        """Each photo, with what `beside` gives for its render."""
        for place, photo in enumerate(self.plan.held_out):
            yield photo, *self.beside(place, scene(photo.camera, Request(self.plan.near)).colour.clamp_(0, 1))

    def beside(self, place: int, colour: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The render, the photo's pixels as uint8 on the same device, and those that count.

        Both pictures are black where the photo is masked.
        """
        pixels, counted = split_mask(self._pixels(place).to(colour.device))
        return colour if counted is None else colour * counted, pixels, counted

    def _path(self, place: int) -> Path:
        return self.folder / f"{place}.tif"  # PNG would take longer to write than the photo does to load

    def _pixels(self, place: int) -> Tensor:
        try:
            with Image.open(self._path(place)) as image:
                return torch.from_numpy(np.asarray(image).transpose(2, 0, 1).copy())
        except DECODING_ERRORS:
            raise UserError(f"{self._path(place)} is missing or damaged. Restore it from a copy.") from None
