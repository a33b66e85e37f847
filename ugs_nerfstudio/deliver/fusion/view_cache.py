"""Keeps the latest depth views on disk. Each is needed to find its pieces, and again for each of them."""

import itertools
import shutil
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ugs_nerfstudio.deliver.fusion.depth_view import DepthView
from ugs_nerfstudio.geometry.camera import Camera

MAX_BYTES = 8e9
MAX_SHARE_OF_FREE_DISK = 0.25


class ViewCache:
    def __init__(self, render: Callable[[Camera], DepthView], folder: Path) -> None:
        self._render, self._paths = render, (folder / f"{number}.npy" for number in itertools.count())
        self._room = min(MAX_BYTES, MAX_SHARE_OF_FREE_DISK * shutil.disk_usage(folder).free)
        self._kept: OrderedDict[Camera, tuple[Camera, list[Path]]] = OrderedDict()

    def view_from(self, camera: Camera) -> DepthView:
        if camera in self._kept:
            self._kept.move_to_end(camera)
            in_voxels, paths = self._kept[camera]
            return DepthView(in_voxels, *(np.load(path, mmap_mode="c") for path in paths))
        view = self._render(camera)
        self._kept[camera] = view.camera, list(map(self._save, (view.pixels, view.bricks)))
        while self._room < 0:
            _, (_, oldest) = self._kept.popitem(last=False)
            for path in oldest:
                self._room += path.stat().st_size
                path.unlink()
        return view

    def _save(self, array: np.ndarray) -> Path:
        np.save(path := next(self._paths), array)
        self._room -= path.stat().st_size
        return path
