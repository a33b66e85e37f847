"""The CUDA path, on a real GPU or a pretend one. The renderer's own cases are in test_render.py."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import CPU, CUDA, run_training, train_in_process, ugs
from scenes import random_camera, random_splats

from ugs_nerfstudio.deliver import pictures
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.comparison import l1_and_ssim
from ugs_nerfstudio.render.interface import ImageGradients, Request
from ugs_nerfstudio.run import gpu as gpu_module
from ugs_nerfstudio.run.block_training import Orders, Watcher
from ugs_nerfstudio.run.finishing import finish_run
from ugs_nerfstudio.run.gpu import choose_device
from ugs_nerfstudio.run.memory import CUDA_BYTES
from ugs_nerfstudio.run.settings import Settings
from ugs_nerfstudio.run.training import train_blocks
from ugs_nerfstudio.run.trial import trial_fault
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train.adam.unit import Adam
from ugs_nerfstudio.train.population import Notes, Population

RECIPES = ["urban-gs", "urban-gs-spatial", "urban-gs-scheduled", "urban-gs-surface", "splatfacto"]
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="is for machines with no GPU")


class Waits(Watcher):
    """What made the host wait, in the steps that changed no rows."""

    def __init__(self, gpu):
        self.gpu, self.found, self.plain_steps, self.rounds = gpu, [], 0, 0

    @contextmanager
    def stepping(self, learner):
        refiner = learner.refiner
        is_round = learner.steps_done + 1 in refiner.rounds + refiner.thinnings
        self.gpu.waits.clear()
        yield
        assert learner.population.splats.rows.is_cuda
        self.rounds += is_round
        if not is_round:
            self.plain_steps += 1
            self.found += self.gpu.waits


def few_rounds(name, folder):
    """In a run of a few steps, each would else be a round."""
    density = {"rounds": {"max_rounds": 2}}
    # gsplat's radii may be a pixel larger, which is much in so small a picture.
    if name == "urban-gs-spatial":  # one split more would change the random offsets of all that follow it
        density["division"] = {"unit": "CloneOrSplit", "clone_below": 100, "shrink": 1.6}
    if name == "splatfacto":
        density |= {"reset": {"times": [0.8]}, "oversize": {"split_screen": 1, "drop_screen": 2}}
    (folder / "recipe.yaml").write_text(
        json.dumps({"version": 1, "base": name, "learning": {"density": density}})
    )
    return str(folder / "recipe.yaml")


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_keeps_to_its_device_waits_only_in_rounds_and_learns_as_on_the_cpu(
    capture, tmp_path, pretend_gpu, monkeypatch, recipe
):
    monkeypatch.setattr(pictures, "OVERVIEW_SIDE", 100)  # the stand-ins are slow
    settings = {"blocks": 2, "downscale": 7, "max_splats": 400, "max_num_iterations": 8, "holdout": "30"}
    settings["recipe"], waits = few_rounds(recipe, tmp_path), Waits(pretend_gpu)
    run, found = train_in_process(capture, tmp_path / "run", waits, device=CUDA, **settings)
    shutil.rmtree(run.folder / "blocks")
    train_blocks(run, [0, 1], Orders(Settings(**settings), CPU))
    expected = finish_run(run, CPU)
    assert waits.plain_steps >= 6
    assert waits.rounds >= 2
    assert waits.found == []
    assert found.held_out.psnr == pytest.approx(expected.held_out.psnr, abs=0.1)
    assert found.splats == pytest.approx(expected.splats, rel=0.05)


def test_the_pretend_gpu_notices_what_a_real_one_would(pretend_gpu):
    values = torch.ones(3, device=CUDA)
    for mistake in (lambda: values + torch.ones(3), lambda: torch.ones(3)[values.long()], values[1:].numpy):
        with pytest.raises((RuntimeError, TypeError), match=r"two devices|cannot become"):
            mistake()
    assert (values * torch.tensor(2.0)).to("cpu", non_blocking=True).numpy().sum() == 6
    assert not pretend_gpu.waits
    _ = values[values > 0], float(values.sum()), values.new_tensor([1]), values.cpu(), values[[0, 1]]
    assert len(pretend_gpu.waits) == 5


@without_a_gpu
def test_the_triton_kernels_compile_for_ampere_and_hopper(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "86", "90"]
    binaries = [
        line.split() for line in subprocess.check_output(command, env=environment, text=True).splitlines()
    ]
    assert len({(name, card) for name, card, size in binaries if int(size)}) == 6 * 2


def test_the_trial_passes_on_a_sound_device_and_names_a_fault(gpu, monkeypatch):
    assert trial_fault(CPU) is trial_fault(gpu) is None
    monkeypatch.setattr(Adam, "step", lambda *_: None)
    assert trial_fault(gpu) == "a step did not lower the loss"


def test_a_splat_out_of_view_has_no_part_in_the_gradients(gpu):
    rng = np.random.default_rng(0)
    camera = random_camera(rng)
    splats = random_splats(rng, camera, depth=(-3, 4), slope=2).to(gpu)
    rendering = render(splats, camera, Request(0.2, gradients=True, pixel_counts=True))
    gradients = rendering.backward(ImageGradients(torch.ones_like(rendering.colour)))
    unseen = {name: values[~gradients.in_view] for name, values in vars(gradients).items()}
    assert len(unseen.pop("ids")) > 50
    assert (unseen.pop("depths") > 0).all()
    assert not any(values.any() for values in unseen.values())


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One with nothing on PATH or on its PCI bus. The fixture adds programs and cards."""

    def add(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o755)

    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    monkeypatch.setattr(gpu_module, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    return add


@without_a_gpu
def test_a_card_that_cannot_be_used_stops_with_its_cure(machine, monkeypatch):
    def cure():
        with pytest.raises(UserError, match="give --device cpu") as stop:
            choose_device(None)
        return str(stop.value)

    machine("audio/vendor", "0x10de\n"), machine("audio/class", "0x040300\n")
    assert choose_device(None) == CPU
    machine("card/vendor", "0x10de\n"), machine("card/class", "0x030200\n")
    assert "Install the driver" in cure()
    machine("nvidia-smi", "#!/bin/sh\necho GPU 0: a card")
    assert "update the driver" in cure()
    assert choose_device("cpu") == CPU
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    assert choose_device(None) == CPU
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "put nvcc on PATH" in cure()


@without_a_gpu
def test_ns_train_and_the_doctor_stop_at_a_card_that_torch_cannot_use(capture, tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: a card")
    (tmp_path / "nvidia-smi").chmod(0o755)
    ugs("doctor")
    assert "no NVIDIA card" in capsys.readouterr().out
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(SystemExit, match="would stop"):
        ugs("doctor")
    result = run_training("--data", capture, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stdout.endswith("give --machine.device-type cpu.\n")


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_short_run_on_the_gpu_scores_as_it_does_on_the_cpu(capture, tmp_path, recipe):
    found, expected = (
        train_in_process(
            capture, tmp_path / one.type, device=one, blocks=2, max_num_iterations=300, recipe=recipe
        )[1]
        for one in (CUDA, CPU)
    )
    assert found.held_out.psnr == pytest.approx(expected.held_out.psnr, abs=0.3)
    assert found.splats == pytest.approx(expected.splats, rel=0.1)


@pytest.mark.cuda
def test_ns_train_and_the_ugs_commands_use_the_gpu(capture, tmp_path, capsys):
    result = run_training(
        "--data", capture, "--max-num-iterations", 200, "--steps-per-save", 50, cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout
    assert "on the GPU" in result.stdout
    (folder,) = tmp_path.glob("outputs/*/*/*/")
    ugs("doctor"), ugs("merge", folder), ugs("evaluate", folder)
    assert "works, on the" in capsys.readouterr().out
    scores = [
        json.loads((folder / name).read_text())["held_out"] for name in ("metrics.json", "evaluation.json")
    ]
    assert scores[0]["psnr"] == pytest.approx(scores[1]["psnr"], abs=0.01)


@pytest.mark.cuda
def test_a_step_on_three_million_splats_fits_a_card_of_8_gb():
    count, camera = 3_000_000, Camera(1600, 1200, 1e4, 1e4, 0, 0, np.eye(3), np.array([0, 0, -1e4]))
    means = torch.rand(count, 3) * torch.tensor([1600, 1200, 1])
    fields = torch.full((count, 3), 0.4), torch.ones(count, 4), -torch.ones(count), torch.zeros(count, 16, 3)
    splats = Splats.of(means, *fields)
    population = Population(
        splats, Notes.fresh(splats, torch.zeros(count, dtype=torch.bool), torch.ones(count))
    )
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    population.move_to(CUDA)
    rows, photo = population.splats.rows, torch.zeros(3, 1200, 1600, dtype=torch.uint8, device=CUDA)
    rendering = render(population.splats, camera, Request(1, gradients=True, pixel_counts=True))
    gradients = rendering.backward(ImageGradients(l1_and_ssim(rendering.colour, photo, 0.2)[2]))
    Adam(True).step(rows, population.moments, gradients, torch.ones_like(rows[0]), gradients.depths)
    assert gradients.in_view.all()
    assert torch.cuda.max_memory_reserved() < 8e9 - CUDA_BYTES
