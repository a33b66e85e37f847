import json
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from PIL import ExifTags, Image
from scipy.spatial import KDTree

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.town.capture import write_town
from ugs_nerfstudio.town.gps import ORIGIN
from ugs_nerfstudio.town.spec import TownSpec
from ugs_nerfstudio.town.world import Town

SMALL = TownSpec(size=40, photo_width=160, gps=True, seed=3)
NORTH, UP = np.array([0.0, 1, 0]), np.array([0.0, 0, 1])


@pytest.fixture(scope="module", params=[0.0, -0.2, 0.2])
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    town = write_town(replace(SMALL, distortion=request.param), folder)
    return town, folder, pycolmap.Reconstruction(folder / "sparse/0")


def true_depth(folder, image):
    return np.load((folder / "truth/depth" / image.name).with_suffix(".npy"))


def photo(folder, name):
    return np.asarray(Image.open(folder / "images" / name), float)


def observations(model, image):
    keypoints = image.get_observation_points2D()
    return np.array([k.xy for k in keypoints]), [model.points3D[k.point3D_id] for k in keypoints]


def test_model_points_reproject_onto_their_observations(written):
    _, _, model = written
    assert model.num_points3D() > 1000
    assert min(point.track.length() for point in model.points3D.values()) == 2
    for image in model.images.values():
        pixels, points = observations(model, image)
        errors = np.linalg.norm([image.project_point(point.xyz) for point in points] - pixels, axis=1)
        assert 0.1 < errors.mean() < 0.4
        assert errors.max() < 1.5


def test_observed_points_have_the_true_depth_and_the_colour_of_the_photo(written):
    town, folder, model = written
    for image in model.images.values():
        pixels, points = observations(model, image)
        columns, rows = np.minimum(pixels.astype(int), (159, 119)).T
        local = image.cam_from_world() * np.array([point.xyz for point in points])
        behind = local[:, 2] / town.source_from_town.scale - true_depth(folder, image)[rows, columns]
        assert np.median(np.abs(behind)) < 0.15
        assert np.mean(behind > 2) < 0.03  # only at silhouettes
        colours = np.array([point.color for point in points])
        assert np.median(np.abs(colours - photo(folder, image.name)[rows, columns])) < 8


def test_depth_unprojected_by_colmap_lies_on_the_true_surfaces(written):
    town, folder, model = written
    surfaces = KDTree(town.surface_points(0.4), balanced_tree=False)
    rows, columns = np.mgrid[:120:3, :160:3].reshape(2, -1)
    for image in model.images.values():
        rays = np.c_[image.camera.cam_from_img(np.c_[columns, rows] + 0.5), np.ones(len(rows))]
        depth = true_depth(folder, image)[rows, columns, None] * town.source_from_town.scale
        points = town.source_from_town.inverse().apply(image.cam_from_world().inverse() * (rays * depth))
        assert np.isfinite(points).all()
        built = np.abs(points[:, :2]).max(axis=1) < town.grid.reach
        assert built.mean() > 0.97
        assert np.quantile(surfaces.query(points[built])[0], 0.99) < 0.32


def test_gps_agrees_with_the_poses(written):
    town, folder, _ = written
    fixes = []
    for path in sorted((folder / "images").iterdir()):
        tags = Image.open(path).getexif().get_ifd(ExifTags.IFD.GPSInfo)
        angles = np.array([tags[ExifTags.GPS.GPSLatitude], tags[ExifTags.GPS.GPSLongitude]], float)
        fixes.append([*angles @ (1, 1 / 60, 1 / 3600), float(tags[ExifTags.GPS.GPSAltitude])])
    positions = pycolmap.GPSTransform(pycolmap.GPSTransformEllipsoid.WGS84).ellipsoid_to_enu(fixes, *ORIGIN)
    errors = np.linalg.norm(positions - np.array([camera.centre for camera in town.cameras]), axis=1)
    assert 1 < errors.mean() < 3


def test_drift_scales_the_photos_by_the_recorded_gains(tmp_path):
    town = write_town(replace(SMALL, exposure_drift=1.0), tmp_path)
    gains = json.loads((tmp_path / "truth/town.json").read_text())["gains"]
    assert np.ptp(np.log2(list(gains.values()))[:, 1]) == pytest.approx(1.0)
    for (name, gain), camera in zip(sorted(gains.items()), town.cameras, strict=True):
        steady = 255 * town.render(camera)[0]
        unclipped = steady.max(axis=2) < 160
        assert photo(tmp_path, name)[unclipped].mean(0) / steady[unclipped].mean(0) == pytest.approx(
            gain, 0.01
        )


def test_the_seed_decides_every_byte(tmp_path):
    def contents(name, seed):
        write_town(replace(SMALL, photo_width=32, seed=seed), tmp_path / name)
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    first = contents("first", 1)
    assert contents("again", 1) == first
    assert contents("other", 2)[0] != first[0]


def test_a_street_is_flat_and_the_sky_infinitely_far():
    town = Town(SMALL)
    rgb, depth = town.render(Camera.looking_at(30 * UP, 0 * UP, NORTH, 9, 9, 100))
    assert rgb.dtype == depth.dtype == np.float32
    assert depth == pytest.approx(30)
    rgb, depth = town.render(Camera.looking_at(30 * UP, 30 * UP + NORTH, UP, 9, 9, 10))
    assert np.isinf(depth[:5]).all()
    assert np.isfinite(depth[5:]).all()
    assert (rgb[:4, :, 2] > rgb[:4, :, 0]).all()


def test_no_ground_sample_lies_under_a_building():
    town = Town(SMALL)
    tall = town.grid.solids[town.grid.solids["half"][:, 2] > 3]
    assert KDTree(town.surface_points(1.0)).query(tall["centre"] * (1, 1, 0))[0].min() > 3.5


@pytest.mark.parametrize(("size", "photos"), [(60, 18), (120, 60), (300, 360)])
def test_the_photo_count_follows_the_area(size, photos):
    assert len(Town(TownSpec(size=size)).cameras) == photos


@pytest.mark.parametrize(
    "bad",
    [
        {"size": 0},
        {"size": np.nan},
        {"photo_width": 4},
        {"flight_height": 10},
        {"seed": -1},
        {"pose_noise": -1},
    ],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(UserError, match=next(iter(bad))):
        TownSpec(**bad)


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(UserError, match="not an empty folder"):
        write_town(SMALL, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
