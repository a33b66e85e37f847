"""Held-out quality against the wall time of the whole `ns-train` command."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from ugs_nerfstudio.capture.pixels import load_photo
from ugs_nerfstudio.deliver.evaluation import Scores
from ugs_nerfstudio.files import read_json
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.run.finishing import Metrics
from ugs_nerfstudio.run.folder import Run


@dataclass(frozen=True)
class Result:
    steps: int
    seconds: float
    splats: int
    scores: Scores
    tint: float | None = None

    def reaches(self, other: "Result") -> bool:
        return self.scores.psnr_cc >= other.scores.psnr_cc and self.scores.ssim >= other.scores.ssim

    def __str__(self) -> str:
        tint = "" if self.tint is None else f", tint {self.tint:.1%}"
        return f"{self.steps:,} steps: {self.seconds:.1f} s, {self.splats:,} splats, {self.scores}{tint}"


def train(capture: Path, folder: Path, steps: int, *flags: object) -> tuple[Result, Run]:
    """`folder` must be new."""
    command = [sys.executable, "-m", "nerfstudio.scripts.train", "urban-gs", "--data", capture, *flags]
    command += ["--max-num-iterations", steps, "--output-dir", folder]
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    seconds = time.perf_counter() - started
    run = Run(next(folder.glob("*/*/*/metrics.json")).parent)
    metrics = read_json(run.metrics_path, Metrics)
    assert metrics.held_out
    return Result(steps, seconds, metrics.splats, metrics.held_out, tint(run)), run


def tint(run: Run) -> float:
    """By what share the mean colour of the held-out renders is off the photos', in the worst channel."""
    plan, scene = run.plan, run.scene().read()
    renders = [render(scene, photo.camera, Request(plan.near)).colour.clamp(0, 1) for photo in plan.held_out]
    photos = [load_photo(plan.photo_folder, photo) / 255 for photo in plan.held_out]
    ours, theirs = (torch.stack([one.mean(dim=(1, 2)) for one in side]).mean(0) for side in (renders, photos))
    return float((ours / theirs - 1).abs().max())
