"""Held-out quality against the wall time of the whole `ns-train` command."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from ugs_nerfstudio.deliver.evaluation import Scores
from ugs_nerfstudio.files import read_json
from ugs_nerfstudio.run.finishing import Metrics


@dataclass(frozen=True)
class Result:
    steps: int
    seconds: float
    splats: int
    scores: Scores


def train(capture: Path, folder: Path, steps: int, flags: list[str]) -> Result:
    command = [sys.executable, "-m", "nerfstudio.scripts.train", "urban-gs", "--data", str(capture), *flags]
    command += ["--max-num-iterations", str(steps), "--output-dir", str(folder)]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    seconds = time.perf_counter() - started
    metrics = read_json(next(folder.glob("*/*/*/metrics.json")), Metrics)
    assert metrics.held_out
    return Result(steps, seconds, metrics.splats, metrics.held_out)
