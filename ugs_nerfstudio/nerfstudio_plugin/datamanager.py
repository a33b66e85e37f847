"""Photos for nerfstudio's viewer, evaluation and renderer. They load one at a time, and none is kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.data.datamanagers.base_datamanager import DataManager
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanagerConfig
from nerfstudio.data.datasets.base_dataset import InputDataset

from ugs_nerfstudio.errors import UserError, short_errors
from ugs_nerfstudio.nerfstudio_plugin.dataparser import UrbanDataParser, UrbanDataParserConfig


@dataclass
class UrbanDataManagerConfig(FullImageDatamanagerConfig):
    _target: type = field(default_factory=lambda: UrbanDataManager)
    dataparser: UrbanDataParserConfig = field(default_factory=UrbanDataParserConfig)


class UndistortedDataset(InputDataset):
    def __init__(self, parser: UrbanDataParser, split: str) -> None:
        self._folder, self._photos = parser.run.plan.photo_folder, parser.photos(split)
        super().__init__(parser.outputs(self._photos))
        self.metadata["run"] = parser.run

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        from ugs_nerfstudio.capture.pixels import load_photo

        with short_errors():
            return load_photo(self._folder, self._photos[image_idx]).permute(1, 2, 0).numpy()


@dataclass
class HeldOutViews:
    """The model scores them on the run's own copies, which hold their masks."""

    dataset: UndistortedDataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[tuple[Cameras, dict[str, int]]]:
        if not len(self):
            with short_errors():
                raise UserError("This run held out no photos to score on. Train without --holdout 0.")
        return ((self.dataset.cameras[k : k + 1], {"image_idx": k}) for k in range(len(self)))


class UrbanDataManager(DataManager):
    def __init__(
        self, config: UrbanDataManagerConfig, device: Any = "cpu", test_mode: str = "val", **_: Any
    ) -> None:
        self.config, self.device, self.test_mode, self.world_size = config, device, test_mode, 1
        config.dataparser.data = config.data
        self.dataparser = config.dataparser.setup()
        self.train_dataset = UndistortedDataset(self.dataparser, "train")
        self.eval_dataset = UndistortedDataset(self.dataparser, "test")
        self.train_dataparser_outputs = self.train_dataset._dataparser_outputs
        self.fixed_indices_eval_dataloader = HeldOutViews(self.eval_dataset)
        super().__init__()

    def get_datapath(self) -> Path:
        """Where the viewer saves camera paths. The capture may be read-only."""
        return self.dataparser.run.folder

    def get_train_rays_per_batch(self) -> int:
        camera = self.dataparser.run.plan.photos[0].camera
        return camera.width * camera.height
