"""Training on an NVIDIA GPU. The renderer's own CUDA cases are in test_render.py."""

import json

import pytest
from commands import run_training, train_in_process

pytestmark = pytest.mark.cuda


def test_a_short_run_on_the_gpu_scores_as_it_does_on_the_cpu(capture, tmp_path):
    flags = "--blocks", 2, "--max-num-iterations", 400, "--machine.device-type", "cuda"
    result = run_training("--data", capture, *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    on_gpu = json.loads(next(tmp_path.glob("outputs/*/*/*/metrics.json")).read_text())
    on_cpu = train_in_process(capture, tmp_path / "cpu", blocks=2, max_num_iterations=400)[1]
    assert on_gpu["held_out"]["psnr"] == pytest.approx(on_cpu.held_out.psnr, abs=0.3)
    assert on_gpu["splats"] == pytest.approx(on_cpu.splats, rel=0.1)
