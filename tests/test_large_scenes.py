"""Scenes, photos and sites that do not fit the memory at once."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import CPU, copy_for_nerfstudio, ugs
from PIL import Image
from scenes import random_camera, random_similarity, random_splats
from scipy.sparse import csr_array

from ugs_nerfstudio.capture import photo_store
from ugs_nerfstudio.capture.capture import Capture, Exposure, Photo, Points
from ugs_nerfstudio.capture.loading import load_capture
from ugs_nerfstudio.capture.photo_store import PhotoStore
from ugs_nerfstudio.geometry.boxes import PointIndex
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.geometry.region import Contraction, Region, Regions
from ugs_nerfstudio.plan.assignment import SharedPoints
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.plan.planner import photo_areas, plan_blocks, whole_site
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.run import machine, memory
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.recipe import build_recipe, read_recipe
from ugs_nerfstudio.scene.rendering import open_scene
from ugs_nerfstudio.scene.thinning import read_thinned
from ugs_nerfstudio.splats.ply import PlyFile, join_plys, write_moved_ply, write_ply
from ugs_nerfstudio.splats.splats import Splats


def stored(splats, path):
    write_ply(path, [splats], len(splats), splats.degree)
    return PlyFile(path)


@pytest.mark.parametrize("seed", range(4))
def test_a_streamed_scene_renders_as_the_whole_one_with_few_splats_at_once(tmp_path, monkeypatch, seed):
    rng, sizes = np.random.default_rng(seed), []
    camera = random_camera(rng)
    splats = random_splats(rng, camera, count=3000, degree=seed, slope=1.5, depth=(-1, 6), scale=(0.02, 0.2))
    file = stored(splats[np.argsort(splats.means.numpy() @ camera.rotation[seed % 3])], tmp_path / "a.ply")
    monkeypatch.setattr(
        "ugs_nerfstudio.scene.rendering.render",
        lambda part, *view: sizes.append(len(part)) or render(part, *view),
    )
    request = Request(0.2, (0.2, 0.5, 0.9), depth=True, surface=True)
    found, expected = open_scene(file, 800, CPU)(camera, request), render(file.read(), camera, request)
    for name in ("colour", "alpha", "depth", "surface"):
        assert (getattr(found, name) - getattr(expected, name)).norm() < 2e-3 * getattr(expected, name).norm()
    assert len(sizes) > 1
    assert max(sizes) < 1.4 * 800
    away = replace(camera, centre=camera.centre + 1e3 * camera.rotation[2])
    assert not open_scene(file, 800, CPU)(away, request).alpha.any()


@pytest.mark.parametrize("degree", range(4))
def test_a_file_moves_as_its_splats_do_and_joins_others_of_any_degree(tmp_path, degree):
    rng = np.random.default_rng(degree)
    file, change = (
        stored(random_splats(rng, random_camera(rng), degree=degree), tmp_path / "a.ply"),
        random_similarity(rng),
    )
    write_moved_ply(tmp_path / "b.ply", file, change)
    torch.testing.assert_close(PlyFile(tmp_path / "b.ply").read().rows, file.read().moved(change).rows)
    other = stored(random_splats(rng, random_camera(rng), degree=1), tmp_path / "c.ply")
    join_plys(tmp_path / "d.ply", [file, other])
    torch.testing.assert_close(
        PlyFile(tmp_path / "d.ply").read().rows, Splats.joined([file.read(), other.read()]).rows
    )


def test_a_thinned_scene_still_covers_the_site_in_its_colours(finished):
    file, plan = finished[0].scene(), finished[0].plan
    assert torch.equal(read_thinned(file, file.count).rows, file.read().rows)
    thinned = read_thinned(file, file.count // 5)
    assert 0.19 * file.count < len(thinned) <= file.count // 5
    few, whole = (render(one, plan.held_out[1].camera, Request(plan.near)) for one in (thinned, file.read()))
    assert few.alpha.mean() > 0.9
    assert (few.colour - whole.colour).mean(dim=(1, 2)).abs().max() < 0.03
    assert (few.colour - whole.colour).abs().mean() < 0.1


def test_a_run_works_without_its_photos_and_with_a_scene_larger_than_memory(finished, tmp_path, monkeypatch):
    run = Run(shutil.copytree(finished[0].folder, tmp_path / "elsewhere"))
    for path in run.plan_path, run.job_path:
        path.write_text(path.read_text().replace(str(finished[0].job.data), "/no/such/capture"))
    monkeypatch.setattr(memory, "MAX_SCENE_SPLATS", run.scene().count // 3)
    ugs("merge", run.folder), ugs("evaluate", run.folder)
    ugs("export", run.folder, "--output", tmp_path / "a.ply")
    ugs(
        "export",
        run.folder,
        "--output",
        tmp_path / "a.glb",
        "--format",
        "mesh",
        "--voxel",
        run.plan.viewing_distance / 30,
    )
    assert (tmp_path / "a.ply").read_bytes() == finished[0].scene_path.read_bytes()
    expected = json.loads(finished[0].metrics_path.read_text())["held_out"]["psnr"]
    for path in run.metrics_path, run.evaluation_path:
        assert json.loads(path.read_text())["held_out"]["psnr"] == pytest.approx(expected, abs=0.01)


def test_nerfstudio_gets_every_splat_or_is_sent_to_ugs(finished, tmp_path, monkeypatch, capsys):
    from nerfstudio.scripts.eval import ComputePSNR
    from nerfstudio.scripts.exporter import ExportGaussianSplat
    from nerfstudio.utils.eval_utils import eval_setup
    from plyfile import PlyData

    run, count = copy_for_nerfstudio(finished[0], tmp_path), finished[0].scene().count
    config = run.folder / "config.yml"
    monkeypatch.setattr(memory, "MAX_SCENE_SPLATS", count // 4)
    ugs("merge", run.folder)
    ExportGaussianSplat(config, tmp_path).main()
    assert PlyData.read(tmp_path / "splat.ply")["vertex"].count == count

    monkeypatch.setattr(memory.Memory, "splats", count // 2)
    assert count // 3 < len(eval_setup(config)[1].model.shown()) <= count // 2
    assert f"thinned from {count:,}" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="ugs export"):
        ExportGaussianSplat(config, tmp_path).main()
    with pytest.raises(SystemExit, match="ugs evaluate"):
        ComputePSNR(config, tmp_path / "scores.json").main()


def test_the_photo_cache_decodes_once_and_is_never_stale(own_capture, tmp_path, monkeypatch):
    folder, photo, decoded = own_capture / "images", load_capture(own_capture, None).photos[0], []
    load = photo_store.load_photo
    monkeypatch.setattr(photo_store, "load_photo", lambda *what: decoded.append(what) or load(*what))

    def pixels(photo, cache=tmp_path / "cache"):
        return PhotoStore(folder, [photo], 0, cache).resized(0, photo.camera.width, photo.camera.height)[0]

    assert torch.equal(pixels(photo), first := pixels(photo))
    assert len(decoded) == 1
    os.truncate(next((tmp_path / "cache").iterdir()), 500)
    assert torch.equal(pixels(photo), first)
    lens = replace(photo.lens, params=(*photo.lens.params[:3], 0.1))
    changes = (
        {"lens": lens},
        {"camera": photo.camera.resized(80, 60)},
        {"exposure": Exposure(np.full(3, 2.0), np.zeros((2, 3)))},
    )
    assert all(
        torch.equal(pixels(replace(photo, **one)), pixels(replace(photo, **one), None)) for one in changes
    )
    Image.new("RGB", (160, 120), "red").save(folder / photo.name)
    assert not pixels(photo)[1:].any()


def test_a_job_or_container_limits_the_free_memory(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in {
        "own": "0::/job/step\n",
        "job/memory.max": "1000\n",
        "job/step/memory.max": "max\n",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    assert machine.free_memory() == 1000


@pytest.mark.parametrize("seed", range(4))
def test_the_indices_find_what_a_full_search_does(seed):
    rng = np.random.default_rng(seed)
    points, camera = rng.normal(0, 3, (5000, 3)).round(1), random_camera(rng)
    assert sorted(PointIndex(points).seen_by(camera)) == np.flatnonzero(camera.sees(points)).tolist()
    space = Region(contraction=Contraction(np.zeros(3), np.full(3, 2.0)) if seed % 2 else None)
    regions = [cell.grown(0.5) for half in space.split(0, 0) for cell in half.split(1, 1)]
    for number, (region, members) in enumerate(zip(regions, Regions(regions).members(points), strict=True)):
        assert np.array_equal(members, np.flatnonzero(region.contains(points)))
        near = points[np.linalg.norm(points - points[0], axis=1) < 1]
        assert np.array_equal(
            Regions(regions).masks(near).get(number, np.zeros(len(near), bool)), region.contains(near)
        )


def flight(shape):
    rng = np.random.default_rng(0)
    x, y = np.mgrid[:24, :24].reshape(2, -1)
    flown = {"L": (x < 4) | (y < 4), "corridor": y < 2}.get(shape, (x < 14) & (y < 14))
    places = np.column_stack([x, y, 0 * x])[flown] * 10 + rng.normal(0, 0.2, (flown.sum(), 3))
    if shape == "outlier":
        places[0] = 1e5, -3e4, 0
    points = (places[:, None] + rng.uniform(-8, 8, (len(places), 40, 3)) * (1, 1, 0.1)).reshape(-1, 3)
    cameras = [
        Camera.looking_at(np.add(one, (0, 0, 30)), one, np.array([0, 1, 0]), 64, 48, 50) for one in places
    ]
    sightings = csr_array(np.array([camera.sees(points) for camera in cameras]))
    capture = Capture(
        [], None, [Photo("", None, camera) for camera in cameras], Points(points, None, sightings)
    )
    return capture.moved(Similarity(translation=-np.append(capture.bounds().middle(), 0)))


@pytest.mark.parametrize("count", [4, 9])
@pytest.mark.parametrize("shape", ["L", "corridor", "outlier"])
@pytest.mark.parametrize("recipe", ["urban-gs", "urban-gs-spatial", "urban-gs-scheduled", "urban-gs-surface"])
def test_no_planner_starves_a_block_of_an_odd_flight(recipe, shape, count):
    capture, planning = flight(shape), build_recipe(read_recipe(recipe)).planning
    if recipe == "urban-gs-surface":  # its own choice of views needs a trained model
        planning = replace(planning, views=SharedPoints(0.1, 0.3))
    whole = Plan(None, 1, None, capture.bounds(), 30, 0, 0, [whole_site(capture)], capture.photos)
    blocks = plan_blocks(capture, whole, planning, count, None)
    assert len(blocks) == count
    assert min(block.share for block in blocks) > 0.1 / count
    assert min(len(block.views) for block in blocks) >= 5
    assert sum(block.share for block in blocks) == pytest.approx(1)
    assert np.all(sum(block.owned.contains(capture.points.positions) for block in blocks) == 1)


def test_the_pixels_of_a_site_do_not_depend_on_the_size_of_the_sample(monkeypatch):
    capture = flight("square")
    expected = photo_areas(capture).sum()
    monkeypatch.setattr("ugs_nerfstudio.plan.planner.MIN_SAMPLED_POINTS", 20)
    assert photo_areas(capture).sum() == pytest.approx(expected, rel=0.05)
