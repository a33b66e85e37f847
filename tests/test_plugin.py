"""nerfstudio's own commands, each in a process of its own."""

import json
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
from commands import copy_for_nerfstudio, free_port, nerfstudio_command, run_nerfstudio, run_training, ugs
from PIL import Image
from plyfile import PlyData

from ugs_nerfstudio import api
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.run.folder import Run


def use(finished, tmp_path, script, *arguments):
    """From another folder than the one that the run was trained in."""
    result = run_nerfstudio(
        script, *arguments, "--load-config", finished[0].folder / "config.yml", cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout


def test_ns_train_reports_progress_and_leaves_a_whole_run(finished):
    run, printed = finished
    for name in (
        "config.yml",
        "plan.json",
        "plan.png",
        "scene.ply",
        "scene.json",
        "metrics.json",
        "overhead.jpg",
    ):
        assert (run.folder / name).stat().st_size
    for text in (
        "Block 1 (2 of 2)",
        " splats, step 800 of 800",
        " left",
        "http://127.0.0.1:",
        "PSNR",
        "ns-viewer",
    ):
        assert text in printed


def test_ns_eval_gives_the_scores_of_the_run(finished, tmp_path):
    use(finished, tmp_path, "eval", "--output-path", "scores.json", "--render-output-path", "renders")
    results = json.loads((tmp_path / "scores.json").read_text())["results"]
    for name, value in json.loads(finished[0].metrics_path.read_text())["held_out"].items():
        assert results[name] == pytest.approx(value, abs=0.01)


def test_ns_eval_leaves_out_what_a_held_out_photo_masks(finished, tmp_path):
    from nerfstudio.utils.eval_utils import eval_setup

    run = copy_for_nerfstudio(finished[0], tmp_path)
    for path in run.held_out_folder.iterdir():
        pixels = np.array(Image.open(path).convert("RGBA"))
        pixels[:, :60] = 0
        Image.fromarray(pixels).save(path)
    expected = api.merge(run).held_out
    found = eval_setup(run.folder / "config.yml")[1].get_average_eval_image_metrics()
    assert abs(expected.psnr - json.loads(finished[0].metrics_path.read_text())["held_out"]["psnr"]) > 0.05
    for name, value in vars(expected).items():
        assert found[name] == pytest.approx(value, abs=0.001)


def test_ns_export_writes_the_splats_of_every_block(finished, tmp_path):
    use(finished, tmp_path, "exporter", "gaussian-splat", "--output-dir", ".")
    found, merged = (
        PlyData.read(path)["vertex"] for path in (tmp_path / "splat.ply", finished[0].scene_path)
    )
    scale = json.loads((finished[0].folder / "dataparser_transforms.json").read_text())["scale"]
    np.testing.assert_allclose(found["x"], merged["x"] * scale, atol=1e-5)
    np.testing.assert_allclose(found["scale_1"], merged["scale_1"] + np.log(scale), atol=1e-5)
    for name in ("f_dc_1", "f_rest_4", "opacity", "rot_2"):
        np.testing.assert_allclose(found[name], merged[name], atol=1e-5)


def test_ns_render_draws_the_held_out_views(finished, tmp_path):
    use(finished, tmp_path, "render", "dataset", "--image-format", "png")
    plan = finished[0].plan
    for photo in plan.held_out:
        drawn = np.asarray(
            Image.open((tmp_path / "renders/test/rgb" / photo.name).with_suffix(".png")), float
        )
        expected = render(finished[0].scene().read(), photo.camera, Request(plan.near)).colour.clamp(0, 1)
        assert np.abs(drawn - 255 * expected.permute(1, 2, 0).numpy()).mean() < 1


def test_ns_render_makes_a_video(finished, tmp_path):
    use(finished, tmp_path, "render", "interpolate", "--output-path", "a.mp4", "--interpolation-steps", 3)
    ok, frame = cv2.VideoCapture(str(tmp_path / "a.mp4")).read()
    assert ok
    assert frame.std() > 15


def test_bad_input_ends_ns_train_with_one_message_and_no_run(tmp_path):
    result = run_training("--data", "nowhere", cwd=tmp_path)
    assert result.returncode == 1
    assert "Traceback" not in result.stdout
    assert result.stdout.splitlines()[-1].startswith(f"Error: {tmp_path / 'nowhere'} is not a folder")
    assert not list(tmp_path.iterdir())


def test_a_saved_plan_trains_block_by_block_to_the_same_scene(capture, finished, tmp_path):
    ugs("plan", "--data", capture, "--output", tmp_path / "plan", "--blocks", 2, "--max-num-iterations", 400)
    assert "1 more" in run_training("--plan", "plan", "--block", 1, cwd=tmp_path).stdout
    assert "Resuming" in run_training("--plan", "plan", "--block", 0, cwd=tmp_path).stdout
    (scene,) = tmp_path.glob("outputs/town/urban-gs/*/scene.ply")
    assert scene.read_bytes() == finished[0].scene_path.read_bytes()


def test_ctrl_c_exits_non_zero_and_the_same_command_keeps_the_finished_blocks(capture, finished, tmp_path):
    arguments = (
        "--data",
        capture,
        "--blocks",
        2,
        "--max-num-iterations",
        400,
        "--viewer.websocket-port",
        free_port(),
    )
    command = nerfstudio_command("train", "urban-gs", *arguments)
    # A shell starts background jobs with Ctrl-C ignored.
    with subprocess.Popen(
        command, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("outputs/*/*/*/blocks/0.ply")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert "1 of 2 blocks are left" in run_training(*arguments, cwd=tmp_path).stdout
    (scene,) = tmp_path.glob("outputs/town/urban-gs/*/scene.ply")
    assert scene.read_bytes() == finished[0].scene_path.read_bytes()


def test_a_run_is_not_carried_on_with_other_settings(capture, finished, tmp_path):
    run = Run(shutil.copytree(finished[0].folder, tmp_path / "outputs/town/urban-gs/mine"))
    result = run_training(
        "--data", capture, "--blocks", 3, "--max-num-iterations", 400, "--timestamp", "mine", cwd=tmp_path
    )
    assert result.returncode == 1
    assert "--blocks was 2" in result.stdout
    assert run.scene_path.read_bytes() == finished[0].scene_path.read_bytes()


def test_the_dataparser_gives_other_methods_one_block(finished, tmp_path):
    from ugs_nerfstudio.nerfstudio_plugin.dataparser import UrbanDataParserConfig

    run = Run(shutil.copytree(finished[0].folder, tmp_path / "run"))
    outputs = UrbanDataParserConfig(data=run.folder, block=1).setup().get_dataparser_outputs("train")
    assert len(outputs.image_filenames) == len(run.plan.blocks[1].views)
    # Seed points, seen through nerfstudio's camera, land on pixels of their own colour.
    camera, photo = outputs.cameras[3], np.asarray(Image.open(outputs.image_filenames[3]), float)
    local = (
        (outputs.metadata["points3D_xyz"] - camera.camera_to_worlds[:, 3]) @ camera.camera_to_worlds[:, :3]
    ).numpy()
    x = (camera.cx.item() - camera.fx.item() * local[:, 0] / local[:, 2]).astype(int)
    y = (camera.cy.item() + camera.fy.item() * local[:, 1] / local[:, 2]).astype(int)
    inside = (x > 0) & (x < photo.shape[1]) & (y > 0) & (y < photo.shape[0])
    assert (
        np.median(np.abs(photo[y[inside], x[inside]] - outputs.metadata["points3D_rgb"].numpy()[inside])) < 12
    )


def test_other_nerfstudio_methods_do_not_wait_for_our_kernels():
    code = "import sys, nerfstudio.configs.method_configs as m\n"
    code += "print('urban-gs' in m.all_methods, {'numba', 'pycolmap'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1] == "True set()"


def test_the_demo_trains_two_blocks_and_says_what_to_open(tmp_path, capfd):
    with pytest.raises(SystemExit) as stop:
        ugs("demo", "--output", tmp_path, "--town.size", 50, "--town.photo-width", 96, "--steps", 50)
    printed = capfd.readouterr().out
    assert stop.value.code == 0
    assert all(text in printed for text in ("2 blocks", "PSNR", "ns-viewer"))


def test_a_paper_is_a_method_and_load_config_finishes_its_run(capture, tmp_path):
    flags = "--data", capture, "--blocks", 2, "--max-num-iterations", 30, "--downscale", 2, "--block", 0
    assert "coarse model" in run_nerfstudio("train", "urban-gs-surface", *flags, cwd=tmp_path).stdout
    (config,) = tmp_path.glob("outputs/town/urban-gs-surface/*/config.yml")
    result = run_nerfstudio("train", "urban-gs-surface", "--load-config", config, cwd=config.parent)
    assert "1 of 2 blocks are left" in result.stdout
    assert Run.open(config).scene().count > 100
