"""Scores of pictures and of meshes, and the `ugs evaluate` command."""

import json
import shutil
from dataclasses import astuple, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import plyfile
import pytest
import torch
from commands import CPU, ugs
from safetensors.torch import save_file
from torchmetrics.functional.image import learned_perceptual_image_patch_similarity
from torchvision.models import vgg

from ugs_nerfstudio.deliver.accuracy import surface_scores
from ugs_nerfstudio.deliver.export import write_local_record
from ugs_nerfstudio.deliver.lpips import Lpips
from ugs_nerfstudio.deliver.mesh import Mesh
from ugs_nerfstudio.deliver.mesh_files import write_mesh
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.run.folder import Run


def rectangle(x_min, x_max, z=0.0):
    corners = np.array([(x_min, 0, z), (x_max, 0, z), (x_max, 1, z), (x_min, 1, z)], float)
    return Mesh(corners, np.array([(0, 1, 2), (0, 2, 3)]), np.zeros((4, 3), np.uint8))


def lattice(x_min, x_max, z=0.0):
    x, y = np.meshgrid(np.arange(x_min + 0.005, x_max, 0.01), np.arange(0.005, 1, 0.01))
    return np.stack([x.ravel(), y.ravel(), np.full(x.size, z)], axis=1)


@pytest.mark.parametrize(
    ("reference", "bounds", "expected"),
    [
        (lattice(0, 2, z=0.09), Region(), (1, 1, 1)),
        (lattice(0, 2, z=0.11), Region(), (0, 0, 0)),
        # The mesh matches from 0.905 to 2, and the reference from 1 to 2.1.
        (lattice(1, 5), Region(), (1.095 / 2, 1.1 / 4, 0.366)),
        (lattice(1, 5), Region(x_min=0.5, x_max=3), (1.095 / 1.5, 1.1 / 2, 0.627)),
    ],
)
def test_precision_and_recall_of_overlapping_rectangles(reference, bounds, expected):
    scores = surface_scores(rectangle(0, 2), reference, bounds, 0.1)
    assert astuple(scores) == pytest.approx(expected, abs=0.005)


def test_precision_counts_area_and_not_faces():
    right, wrong = rectangle(0, 1), rectangle(0, 3, z=5)
    mesh = Mesh(np.vstack([right.vertices, wrong.vertices]), np.vstack([right.faces, wrong.faces + 4]))
    assert astuple(surface_scores(mesh, lattice(0, 1), Region(), 0.1)) == pytest.approx(
        (0.25, 1, 0.4), abs=0.005
    )


@pytest.fixture(scope="module")
def random_vgg(tmp_path_factory):
    """The network, and a folder with its weights in both kinds of file."""
    features, folder = vgg.make_layers(vgg.cfgs["D"]), tmp_path_factory.mktemp("vgg")
    generator = torch.Generator().manual_seed(0)
    for parameter in features.parameters():
        torch.nn.init.normal_(parameter, std=0.03, generator=generator)
    save_file(features.state_dict(prefix="features."), folder / "vgg.safetensors")
    torch.save(features.state_dict(prefix="features."), folder / "vgg.pth")
    return SimpleNamespace(features=features), folder


@pytest.mark.parametrize("name", ["vgg.safetensors", "vgg.pth"])
def test_lpips_equals_that_of_torchmetrics(random_vgg, name):
    a, b = torch.rand(2, 3, 37, 50, generator=torch.Generator().manual_seed(1))
    with mock.patch("torchvision.models.vgg16", return_value=random_vgg[0]):
        expected = float(learned_perceptual_image_patch_similarity(a[None], b[None], "vgg", normalize=True))
    assert expected > 0.01
    assert Lpips(random_vgg[1] / name, CPU)([a, b], b) == pytest.approx([expected, 0], rel=1e-4)


def test_weights_that_cannot_be_had_give_the_remedy(tmp_path):
    offline = mock.patch("huggingface_hub.hf_hub_download", side_effect=ConnectionError)
    with offline, pytest.raises(UserError, match=r"could not be downloaded.*--lpips-weights"):
        Lpips(None, CPU)
    (tmp_path / "text.pth").write_text("text")
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name in ("missing.pth", "text.pth", "other.safetensors"):
        with pytest.raises(UserError, match=f"{name} is missing or holds no VGG-16"):
            Lpips(tmp_path / name, CPU)


@pytest.fixture
def run(finished, tmp_path):
    return Run(shutil.copytree(finished[0].folder, tmp_path / "run"))


def hold_out_only(run, count):
    kept = run.plan.held_out[:count]
    photos = [replace(photo, held_out=photo in kept) for photo in run.plan.photos]
    write_json(run.plan_path, replace(run.plan, photos=photos))


def evaluate(run, *flags):
    ugs("evaluate", run.folder, *flags)
    return json.loads((run.folder / "evaluation.json").read_text())


def test_scores_agree_with_those_at_the_end_of_training(run, capsys):
    found, trained = evaluate(run), json.loads(run.metrics_path.read_text())
    assert found["views"].keys() == trained["views"].keys()
    assert found["held_out"] == pytest.approx({**trained["held_out"], "ssim_cc": mock.ANY}, abs=1e-4)
    assert found["held_out"]["ssim_cc"] == pytest.approx(found["held_out"]["ssim"], abs=0.03)
    assert found["lpips_network"] is found["surface"] is None
    assert f"{trained['held_out']['psnr_cc']:.2f}  dB" in capsys.readouterr().out


def test_colour_correction_improves_every_score_of_a_dark_scene(run, random_vgg, capsys):
    hold_out_only(run, 1)
    scene = run.scene().read()
    scene.sh[:, 0] -= 0.3
    download = mock.patch("huggingface_hub.hf_hub_download", return_value=random_vgg[1] / "vgg.safetensors")
    with download, mock.patch("ugs_nerfstudio.splats.ply.PlyFile.read", return_value=scene):
        scores = evaluate(run, "--lpips")["held_out"]
    assert scores["psnr_cc"] > scores["psnr"] + 2
    assert scores["ssim_cc"] > scores["ssim"]
    assert 0 < scores["lpips_cc"] < scores["lpips"]
    assert "VGG-16 (timm/vgg16.tv_in1k)" in capsys.readouterr().out


def write_cloud(path, points):
    table = np.rec.fromarrays(points.T, names="x,y,z")
    plyfile.PlyData([plyfile.PlyElement.describe(table, "vertex")]).write(path)


@pytest.fixture
def surface_flags(run, tmp_path, monkeypatch):
    """A mesh in the local frame, half of which a cloud in the source frame matches."""
    monkeypatch.chdir(tmp_path)
    write_mesh(tmp_path / "mesh.ply", [rectangle(-1, 1)])
    write_local_record(tmp_path / "mesh.ply", run.plan)
    write_cloud("cloud.ply", run.plan.source_from_local.apply(lattice(0.045, 0.995)))
    return {"--mesh": "mesh.ply", "--reference": "cloud.ply", "--distance": "0.05"}


def flags_of(values):
    return [f"{flag}={value}" for flag, value in values.items() if value]


def test_a_mesh_is_scored_in_the_source_frame_even_with_nothing_held_out(run, surface_flags, capsys):
    hold_out_only(run, 0)
    surface = evaluate(run, *flags_of(surface_flags))["surface"]
    assert [surface[name] for name in ("precision", "recall", "f1")] == pytest.approx(
        [0.5, 1, 2 / 3], abs=0.005
    )
    assert "recall 1.000" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="no held-out photos"):
        evaluate(run)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--distance": None}, "go together"),
        ({"--distance": "0"}, "positive length"),
        ({"--distance": "nan"}, "positive length"),
        ({"--mesh": "cloud.ply"}, "has no faces"),
        ({"--mesh": "alone.ply"}, "alone.json is missing"),
        ({"--mesh": "cut.ply"}, "cut.ply is empty, damaged"),
        ({"--reference": "mesh.json"}, "Give a PLY"),
        ({"--reference": "missing.ply"}, "No such file"),
        ({"--reference": "far.ply"}, "No reference point lies on the site"),
        ({"--reference": "nan.ply"}, "not numbers"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, surface_flags, tmp_path, change, message):
    shutil.copy("mesh.ply", "alone.ply")
    (tmp_path / "cut.ply").write_bytes((tmp_path / "mesh.ply").read_bytes()[:-40])
    write_cloud("far.ply", run.plan.source_from_local.apply(lattice(1000, 1001)))
    write_cloud("nan.ply", lattice(0, 1, z=np.nan))
    with pytest.raises(SystemExit, match=message):
        evaluate(run, *flags_of(surface_flags | change))
    assert not (run.folder / "evaluation.json").exists()
