"""The flags of `ns-train urban-gs`, and the run folder that they lead to.

A run's config.yml names the config classes by their import paths, so those must stay as they are.
"""

import atexit
import gc
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import tyro
import yaml
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig

from ugs_nerfstudio import extras
from ugs_nerfstudio.deliver.viewer.guard import LOOPBACK
from ugs_nerfstudio.errors import UserError, short_errors
from ugs_nerfstudio.files import FORMAT_VERSION, check_version, replacing
from ugs_nerfstudio.nerfstudio_plugin.datamanager import UrbanDataManagerConfig
from ugs_nerfstudio.nerfstudio_plugin.flags import was_typed
from ugs_nerfstudio.nerfstudio_plugin.model import UrbanModelConfig
from ugs_nerfstudio.nerfstudio_plugin.trainer import UrbanTrainer
from ugs_nerfstudio.progress import log_to_terminal
from ugs_nerfstudio.run.gpu import choose_device, has_card
from ugs_nerfstudio.run.settings import Settings

if TYPE_CHECKING:
    from ugs_nerfstudio.run.folder import Run

log = logging.getLogger(__name__)


@dataclass
class UrbanTrainerConfig(Settings, TrainerConfig):
    """Plan a capture, train every block and merge them."""

    _target: type = field(default_factory=lambda: UrbanTrainer)
    data: Path | None = None
    """The capture: a folder of photos, with or without poses from COLMAP or another tool."""
    plan: Path | None = None
    """Train a plan that `ugs plan` saved."""
    block: int | None = None
    """Train only this block, counted from 0. The scene is merged once no block is missing."""
    ray_address: str | None = None
    """Train blocks on this running Ray cluster. Its nodes must share the capture and the output folder."""
    steps_per_save: int | None = None
    """Steps between a block's checkpoints. By default, one every two minutes."""
    machine: MachineConfig = field(
        default_factory=lambda: MachineConfig(device_type="cuda" if has_card() else "cpu")
    )
    viewer: ViewerConfig = field(
        default_factory=lambda: ViewerConfig(websocket_host=LOOPBACK, quit_on_train_completion=True)
    )
    logging: LoggingConfig = field(
        default_factory=lambda: LoggingConfig(local_writer=LocalWriterConfig(enable=False), profiler="none")
    )
    pipeline: tyro.conf.Suppress[VanillaPipelineConfig] = field(
        default_factory=lambda: VanillaPipelineConfig(
            datamanager=UrbanDataManagerConfig(), model=UrbanModelConfig()
        )
    )
    optimizers: tyro.conf.Suppress[dict[str, Any]] = field(default_factory=dict)
    version: tyro.conf.Suppress[int] = field(default_factory=lambda: FORMAT_VERSION)

    def __setattr__(self, name: str, value: Any) -> None:
        """`ns-viewer` puts in a viewer config of its own, which by default listens on every interface."""
        if (
            name == "viewer"
            and value.websocket_host == ViewerConfig.websocket_host
            and not was_typed("--viewer.websocket-host")
        ):
            value = replace(value, websocket_host=LOOPBACK)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """nerfstudio's tools load config.yml through this."""
        with short_errors():
            check_version(state.get("version"), Path("config.yml"))
        self.__dict__.update(state)

    def set_timestamp(self) -> None:
        """Left until `save_config`, which may find a run to carry on instead."""

    def print_to_terminal(self) -> None:
        """The plan's summary says more than hundreds of lines of config."""

    def save_config(self) -> None:
        """nerfstudio calls this before anything starts, so bad input is refused here."""
        gc.freeze()  # each collection would else walk all that nerfstudio has imported, for 0.3 s
        atexit.register(gc.unfreeze)  # or Triton ends the output with a list of leaks
        from ugs_nerfstudio.run.forecast import describe

        log_to_terminal()
        with short_errors():
            self._check_stock_flags()
            run = self._run()
            log.info(
                describe(run, run.untrained_blocks(self.block), self, torch.device(self.machine.device_type))
            )
            self.timestamp, self.pipeline.datamanager.data = run.folder.name, run.folder
            # What is saved describes the whole run, so that --load-config carries it on from anywhere.
            with replacing(run.folder / "config.yml") as partial:
                whole_run = replace(self, plan=None, block=None, recipe=None, ray_address=None)
                whole_run.load_dir = run.folder
                partial.write_text(yaml.dump(whole_run), encoding="utf-8")

    def _check_stock_flags(self) -> None:
        machine = self.machine
        if machine.num_machines != 1:
            raise UserError(
                "urban-gs does not use --machine.num-machines. Give --ray-address, or use --block."
            )
        if machine.num_devices != 1:  # nerfstudio would else spawn a process for each
            self.workers, machine.num_devices = self.workers or machine.num_devices, 1
        if self.steps_per_save is not None and self.steps_per_save < 1:
            raise UserError("Give a --steps-per-save of 1 or more, or leave it out.")
        if machine.device_type not in ("cpu", "cuda"):
            raise UserError(f"urban-gs cannot use {machine.device_type}. Give --machine.device-type cpu.")
        choose_device(machine.device_type, "--machine.device-type cpu")
        if self.ray_address or (self.workers or 1) > 1:
            extras.require("Training on Ray", "ray")
        if machine.seed < 0 or self.logging.steps_per_log < 1:
            raise UserError("Give a --machine.seed of 0 or more, and a --logging.steps-per-log of 1 or more.")
        if self.logging.local_writer.enable or self.relative_model_dir != TrainerConfig.relative_model_dir:
            raise UserError(
                "Leave out --logging.local-writer.enable and --relative-model-dir: urban-gs has its own."
            )

    def _run(self) -> "Run":
        from ugs_nerfstudio.run.folder import Run
        from ugs_nerfstudio.run.starting import Command, settings_for_plan, start_run

        named = self._named_run()
        saved = Run.open(self.plan) if self.plan else named
        if saved:
            for name, value in settings_for_plan(saved, self).given().items():
                setattr(self, name, value)
            self.data = self.data or saved.job.data
        if self.data is None:
            raise UserError("Give --data, the folder that holds the photos, or --plan.")
        self.data = Path(os.path.abspath(self.data))  # noqa: PTH100  # a link keeps the name that the user chose
        self.output_dir, self.experiment_name = (
            self.output_dir.absolute(),
            self.experiment_name or (self.data.parent if self.data.is_file() else self.data).name,
        )
        self.holdout, self.priors = map(self.given().get, ("holdout", "priors"))
        command = Command(self.data, self, self.machine.seed, saved, self.block)
        timestamp = None if self.timestamp == TrainerConfig.timestamp else self.timestamp
        runs = self.output_dir / self.experiment_name / self.method_name
        return start_run(runs, timestamp, command, torch.device(self.machine.device_type))

    def _named_run(self) -> "Run | None":
        """The run that nerfstudio's own flags for resuming point to. This config then points to it too."""
        from ugs_nerfstudio.run.folder import Run

        folder = self.load_checkpoint.parent if self.load_checkpoint else self.load_dir
        if folder is None:
            return None
        run = Run.open((folder.parent if folder.name == self.relative_model_dir.name else folder).resolve())
        if run.folder.parent.name != self.method_name:
            raise UserError(
                f"{run.folder} is not in a folder named {self.method_name}. Move it back, or use --plan."
            )
        self.output_dir, self.experiment_name = run.folder.parents[2], run.folder.parents[1].name
        self.timestamp, self.load_dir, self.load_checkpoint = run.folder.name, None, None
        if self.block is None or self.machine.seed == MachineConfig.seed:
            self.machine.seed = run.job.seed
        return run
