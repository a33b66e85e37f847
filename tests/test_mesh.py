"""Meshes of a flat floor, where the answer is exact, and of the trained town."""

import json
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import plyfile
import pytest
import torch
import trimesh
from commands import ugs

from ugs_nerfstudio import api
from ugs_nerfstudio.deliver import mesh_files
from ugs_nerfstudio.deliver.accuracy import surface_scores
from ugs_nerfstudio.deliver.fusion import pieces, view_cache
from ugs_nerfstudio.deliver.fusion.bricks import BRICK, DISTANCE, VIEWS, VOXELS, keys_of
from ugs_nerfstudio.deliver.fusion.field import Field
from ugs_nerfstudio.deliver.fusion.marching_cubes import extract_surface
from ugs_nerfstudio.deliver.fusion.pieces import choose_voxel, fuse_mesh, fuse_parts
from ugs_nerfstudio.deliver.mesh import Mesh
from ugs_nerfstudio.deliver.mesh_export import export_mesh, read_exported_mesh
from ugs_nerfstudio.deliver.open3d_loader import load_open3d
from ugs_nerfstudio.deliver.site import Site
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.splats.splats import Splats

ORANGE = (204, 102, 51)


def floor(height=0.3, reach=14.0, logit=4.0):
    steps = torch.arange(-reach, reach + 0.01, 0.5)
    means = torch.cartesian_prod(steps, steps, torch.tensor([height]))
    base = [(channel / 255 - harmonics.GREY) / harmonics.C0 for channel in ORANGE]
    fields = np.log([0.4, 0.4, 0.001]).tolist(), [1.0, 0, 0, 0], logit, [base]
    return Splats.of(means, *(torch.stack([torch.tensor(field)] * len(means)) for field in fields))


def parts_of(plan, splats):
    return [fuse_mesh(plan, partial(render, splats), True)]


def in_parts(plan, scene, scratch):
    return fuse_parts(plan, scene, False, choose_voxel(plan, None), Site.of(plan), scratch)


@pytest.fixture(scope="module")
def plan(finished):
    """Four tilted cameras over a site of 10 by 8, which lies far from the source frame's origin."""
    town, north = finished[0].plan, np.array([0, 1, 0])
    centres = [np.array([x, y, 20.0]) for x in (-4, 4) for y in (-3, 3)]
    cameras = [Camera.looking_at(centre, np.zeros(3), north, 96, 80, 100) for centre in centres]
    return replace(
        town,
        photos=[replace(town.photos[0], camera=camera, held_out=False) for camera in cameras],
        bounds=Region(-5, -4, 5, 4),
        viewing_distance=20.0,
        source_from_local=Similarity(translation=np.array([431_234.5, 5_212_345.6, 400])),
    )


@pytest.fixture(scope="module")
def town_mesh(finished):
    return fuse_mesh(finished[0].plan, partial(render, finished[0].scene().read()), False)


def test_a_floor_keeps_its_height_and_colour_faces_up_and_ends_at_the_bounds(plan):
    mesh = fuse_mesh(plan, partial(render, floor()), True)
    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    assert np.abs(mesh.vertices[:, 2] - 0.3).max() < 0.02
    assert np.abs(mesh.colours.astype(int) - ORANGE).max() <= 1
    assert shape.face_normals[:, 2].min() > 0.99
    assert 9.2 * 7.2 < shape.area < 10 * 8  # each edge may lose a voxel
    assert np.median(shape.edges_unique_length) == pytest.approx(0.4, abs=0.001)  # two pixels of 0.2


def test_no_skirt_hangs_between_a_roof_and_the_ground(plan):
    heights = fuse_mesh(
        plan, partial(render, Splats.joined([floor(0.1), floor(10.1, reach=1)])), True
    ).vertices[:, 2]
    assert heights.min() < 0.2
    assert heights.max() > 10
    assert not ((heights > 2) & (heights < 8)).any()


def test_planes_are_asked_for_only_after_geometry_losses(finished, capture, tmp_path):
    run = api.plan(
        capture, tmp_path, api.Settings(recipe="urban-gs-surface", max_num_iterations=5, downscale=4)
    )
    assert run.has_geometry_losses
    assert not finished[0].has_geometry_losses


def test_haze_gives_no_mesh_and_leaves_an_earlier_file_alone(plan, tmp_path, tmp_path_factory):
    parts = in_parts(plan, partial(render, floor(logit=-3.0)), tmp_path_factory.mktemp("views"))
    (path := tmp_path / "a.ply").write_text("earlier")
    with pytest.raises(UserError, match="no solid surface"):
        export_mesh(parts, plan, "local", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def surface_of(distances):
    """Of a cube of voxels whose middle is the origin."""
    side, field = len(distances) // BRICK, Field()
    bricks = np.indices((side,) * 3).reshape(3, -1).T - side // 2
    field._grow(keys_of(bricks))
    field.sums[1:, VIEWS] = 2
    field.sums[1:, DISTANCE] = 2 * distances.reshape((side, BRICK) * 3).transpose(0, 2, 4, 1, 3, 5).reshape(
        -1, VOXELS
    )
    return trimesh.Trimesh(*extract_surface(field, bricks)[:2], process=False)


@pytest.mark.parametrize("seed", range(3))
def test_any_solid_gets_a_closed_surface_that_faces_out(seed):
    noise = np.random.default_rng(seed).normal(size=(2 * BRICK - 2,) * 3)
    shape = surface_of(np.pad(noise, 1, constant_values=1))
    assert shape.is_watertight
    assert shape.is_winding_consistent
    assert shape.area_faces.min() > 0
    assert 0.5 < shape.volume / (noise < 0).sum() < 1  # corners are cut off


def test_a_ball_keeps_its_radius():
    shape = surface_of(np.linalg.norm(np.indices((4 * BRICK,) * 3) - 2 * BRICK, axis=0) - 11.3)
    np.testing.assert_allclose(np.linalg.norm(shape.vertices, axis=1), 11.3, atol=0.02)
    assert shape.volume == pytest.approx(4 / 3 * np.pi * 11.3**3, rel=0.01)


def coloured_faces(mesh):
    rows = np.hstack([mesh.vertices, mesh.colours])[mesh.faces].reshape(-1, 18)
    return rows[np.lexsort(rows.T)]


def test_pieces_weld_into_exactly_the_mesh_of_one_piece(finished, tmp_path, monkeypatch):
    plan, scene = finished[0].plan, finished[0].scene().read()
    plan = replace(plan, photos=plan.photos[::3])
    (whole,) = in_parts(plan, partial(render, scene), tmp_path)
    monkeypatch.setattr(pieces, "PIECE_BRICKS", 7)
    parts = list(in_parts(plan, partial(render, scene), tmp_path))
    joined = Mesh(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(whole)))
    assert len(parts) >= 9
    assert len(joined.vertices) == len(whole.vertices) == len(np.unique(joined.vertices, axis=0))
    np.testing.assert_array_equal(coloured_faces(joined), coloured_faces(whole))


def test_the_mesh_lies_on_the_town(small_town, finished, town_mesh):
    plan, town = finished[0].plan, small_town[1]
    local_from_town = plan.source_from_local.inverse() @ town.source_from_town
    truth = local_from_town.apply(town.surface_points(0.4))
    scores = surface_scores(town_mesh, truth, plan.bounds, distance=local_from_town.scale)  # one metre
    assert scores.precision > 0.72
    assert scores.recall > 0.47  # the bounds take in walls and ground that no two photos show


def test_other_readers_open_the_ply(finished, town_mesh, tmp_path, capsys):
    ugs("export", finished[0].folder, "--format", "mesh", "--output", tmp_path / "a.ply")
    assert f"Wrote {len(town_mesh.faces):,} faces" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.ply"]
    found = load_open3d().io.read_triangle_mesh(str(tmp_path / "a.ply"))
    np.testing.assert_allclose(found.vertices, town_mesh.vertices, atol=1e-5)
    np.testing.assert_array_equal(found.triangles, town_mesh.faces)
    green = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]["green"]
    np.testing.assert_array_equal(green, town_mesh.colours[:, 1])


def test_other_readers_open_the_glb_with_y_up_and_linear_colours(plan, tmp_path):
    faces = export_mesh(parts_of(plan, floor()), plan, "local", tmp_path / "a.glb")[1]
    shape = trimesh.load(tmp_path / "a.glb", force="mesh", process=False)
    np.testing.assert_allclose(shape.bounds, [[-5, 0.3, -4], [5, 0.3, 4]], atol=0.21)
    assert shape.face_normals[:, 1].min() > 0.99
    found = load_open3d().io.read_triangle_mesh(str(tmp_path / "a.glb"))
    assert len(found.triangles) == faces
    np.testing.assert_allclose(np.mean(found.vertex_colors, axis=0), [0.604, 0.133, 0.033], atol=0.005)


@pytest.mark.parametrize(("frame", "offset"), [("local", [0, 0, 0]), ("source", [431_000, 5_212_000, 0])])
def test_each_record_takes_its_file_to_the_source_frame(plan, tmp_path, frame, offset):
    local, records = (
        fuse_mesh(plan, partial(render, floor()), True).vertices,
        {"a.ply": "a.json", "a.glb": "a.glb.json"},
    )
    for name in records:
        export_mesh(parts_of(plan, floor()), plan, frame, tmp_path / name)
    for name, record_name in records.items():
        record = json.loads((tmp_path / record_name).read_text())
        shape = trimesh.load(tmp_path / name, force="mesh", process=False)
        found = trimesh.transform_points(shape.vertices, record["source_from_file"])
        assert record["offset"] == offset
        assert np.abs(found - plan.source_from_local.apply(local)).max() < 0.001
        assert np.abs(read_exported_mesh(tmp_path / name, plan).vertices - local).max() < 0.001


def test_a_mesh_too_large_for_glb_is_refused(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(mesh_files, "GLB_LIMIT", 1000)
    with pytest.raises(UserError, match=r"Write a \.ply"):
        export_mesh(parts_of(plan, floor()), plan, "local", tmp_path / "a.glb")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        *(("a.ply", f"--format mesh --voxel={size}", "Choose a size") for size in (1e-6, 0, -1, 1e6, "nan")),
        ("a.obj", "--format mesh", r"\.ply or \.glb"),
        ("a.glb", "--format ply", r"must name a \.ply file"),
        ("a.ply", "--voxel 1", "--format mesh"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_written(finished, tmp_path, name, flags, message):
    with pytest.raises(SystemExit, match=message):
        ugs("export", finished[0].folder, "--output", tmp_path / name, *flags.split())
    assert not list(tmp_path.iterdir())


def test_only_scoring_needs_open3d_and_its_error_gives_the_apt_command(plan, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    (mesh,) = parts_of(plan, floor())
    with pytest.raises(UserError, match="apt install libegl1"):
        surface_scores(mesh, mesh.vertices, plan.bounds, 1)


@pytest.mark.parametrize("room", [0, 300_000])
def test_a_small_disk_for_the_views_changes_nothing(finished, town_mesh, tmp_path, monkeypatch, room):
    monkeypatch.setattr(view_cache, "MAX_BYTES", room)
    scene, used = partial(render, finished[0].scene().read()), []

    def watching(camera, request):
        used.append(sum(path.stat().st_size for path in tmp_path.rglob("*.npy")))
        return scene(camera, request)

    (mesh,) = in_parts(finished[0].plan, watching, tmp_path)
    np.testing.assert_array_equal(coloured_faces(mesh), coloured_faces(town_mesh))
    assert room / 2 <= max(used) <= room
