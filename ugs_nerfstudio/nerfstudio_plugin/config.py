"""The flags of `ns-train urban-gs`, and the run folder that they lead to.

A run's config.yml names the config classes by their import paths, so those must stay as they are.
"""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import tyro
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig

from ugs_nerfstudio.errors import UserError, short_errors
from ugs_nerfstudio.files import FORMAT_VERSION
from ugs_nerfstudio.nerfstudio_plugin.datamanager import UrbanDataManagerConfig
from ugs_nerfstudio.nerfstudio_plugin.model import UrbanModelConfig
from ugs_nerfstudio.nerfstudio_plugin.trainer import UrbanTrainer
from ugs_nerfstudio.run.progress import log_to_terminal
from ugs_nerfstudio.run.settings import Settings

if TYPE_CHECKING:
    from ugs_nerfstudio.run.folder import Run

log = logging.getLogger(__name__)


@dataclass
class UrbanTrainerConfig(Settings, TrainerConfig):
    """Plan a capture, train every block and merge them."""

    _target: type = field(default_factory=lambda: UrbanTrainer)
    data: Path | None = None
    """The capture: a folder with images/ and a COLMAP model in sparse/."""
    plan: Path | None = None
    """Train a plan that `ugs plan` saved."""
    block: int | None = None
    """Train only this block, counted from 0. The scene is merged once no block is missing."""
    machine: MachineConfig = field(
        default_factory=lambda: MachineConfig(device_type="cuda" if torch.cuda.is_available() else "cpu")
    )
    viewer: ViewerConfig = field(
        default_factory=lambda: ViewerConfig(websocket_host="127.0.0.1", quit_on_train_completion=True)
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

    def set_timestamp(self) -> None:
        """Left until `save_config`, which may find a run to carry on instead."""

    def print_to_terminal(self) -> None:
        """The plan's summary says more than hundreds of lines of config."""

    def save_config(self) -> None:
        """nerfstudio calls this before anything starts, so bad input is refused here."""
        from ugs_nerfstudio.run.planning import describe

        log_to_terminal()
        with short_errors():
            self._check_machine()
            self.output_dir = self.output_dir.absolute()
            run = self._run()
            if self.block is not None and not 0 <= self.block < len(run.plan.blocks):
                raise UserError(
                    f"There is no block {self.block}. Give --block 0 to {len(run.plan.blocks) - 1}."
                )
            log.info(describe(run))
            self.pipeline.datamanager.data = run.folder
            super().save_config()

    def _check_machine(self) -> None:
        machine = self.machine
        if machine.num_devices != 1 or machine.num_machines != 1:
            raise UserError("urban-gs trains on one device. To use several, give each its own --block.")
        if machine.device_type != "cpu" and not (machine.device_type == "cuda" and torch.cuda.is_available()):
            raise UserError(
                f"urban-gs cannot use {machine.device_type} here. Give --machine.device-type cpu."
            )
        if machine.seed < 0:
            raise UserError("--machine.seed is negative. Give 0 or more.")

    def _run(self) -> "Run":
        from ugs_nerfstudio.run import planning, resuming
        from ugs_nerfstudio.run.folder import Run

        resumed = self._named_run()
        saved = Run.open(self.plan) if self.plan else resumed
        if saved:
            for name, value in resuming.settings_for_plan(saved, self).given().items():
                setattr(self, name, value)
            self.data = self.data or saved.job.data
        if self.data is None:
            raise UserError("Give --data, the folder that holds images/ and sparse/, or --plan.")
        self.data = Path(os.path.abspath(self.data))  # noqa: PTH100  # a link keeps the name that the user chose
        self.experiment_name = self.experiment_name or self.data.name
        if saved and self.data.resolve() != saved.job.data.resolve():
            raise UserError(f"{saved.folder} is for {saved.job.data}. Leave out --data, or plan again.")

        run = Run(self.get_base_dir())
        if self.timestamp == TrainerConfig.timestamp:
            unfinished = resuming.newest_unfinished(run.folder.parent, self.data, self, saved)
            super().set_timestamp()
            run = unfinished or Run(self.get_base_dir())
            self.timestamp = run.folder.name
        if not run.is_planned:
            if saved:
                return resuming.adopt_plan(run.folder, saved, self)
            return planning.plan_run(run.folder, self.data, self, torch.device(self.machine.device_type))
        if changed := resuming.differences(run, self.data, self, saved):
            raise UserError(
                f"{run.folder} holds another job: {'; '.join(changed)}. Give another --timestamp."
            )
        log.info(
            f"Resuming {run.folder}: {len(run.untrained_blocks())} of {len(run.plan.blocks)} blocks are left."
        )
        return run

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
        return run
