"""`make bench` reaches into the trainer, so a change there can break it."""

import json
import subprocess
import sys
from pathlib import Path


def test_the_benchmark_finds_every_stage_of_a_step(capture, tmp_path):
    flags = "--capture", capture, "--downscale", "4", "--splats", "500", "--output", tmp_path / "a.json"
    subprocess.run(
        [sys.executable, "-m", "benchmarks", *flags, "--steps"], cwd=Path(__file__).parents[1], check=True
    )
    (step,) = json.loads((tmp_path / "a.json").read_text())["step"]
    assert len(step["ours"]["stages"]) == 9
    assert all(step["ours"]["stages"].values())
