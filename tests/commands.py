"""Run commands as a user does."""

import shutil
import socket
import subprocess
import sys
from unittest import mock

import torch
import yaml

from ugs_nerfstudio import cli
from ugs_nerfstudio.run.block_training import Orders
from ugs_nerfstudio.run.finishing import finish_run
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.planning import plan_run
from ugs_nerfstudio.run.settings import Settings
from ugs_nerfstudio.run.training import train_blocks

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def nerfstudio_command(script, *arguments):
    return [sys.executable, "-m", f"nerfstudio.scripts.{script}", *map(str, arguments)]


def run_nerfstudio(script, *arguments, cwd):
    command = nerfstudio_command(script, *arguments)
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def run_training(*arguments, cwd):
    return run_nerfstudio("train", "urban-gs", *arguments, cwd=cwd)


def copy_for_nerfstudio(run, folder):
    """Its tools find a run by the paths in config.yml."""
    copy = Run(shutil.copytree(run.folder, folder / "town/urban-gs/run"))
    config = copy.folder / "config.yml"
    saved = yaml.unsafe_load(config.read_text())
    saved.output_dir, saved.timestamp, saved.pipeline.datamanager.data = folder, "run", copy.folder
    config.write_text(yaml.dump(saved))
    return copy


def ugs(*arguments):
    with mock.patch.object(sys, "argv", ["ugs", *map(str, arguments)]):
        cli.main()


def train_in_process(capture, folder, watcher=None, seed=0, device=CPU, **settings):
    """What `ns-train` does, without the seconds that nerfstudio takes to import."""
    settings = Settings(**settings)
    run = plan_run(folder, capture, settings, device)
    train_blocks(run, run.untrained_blocks(), Orders(settings, device, seed), watcher)
    return run, finish_run(run, device)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
