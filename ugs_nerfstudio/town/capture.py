"""Writes the town as a capture: photos and a COLMAP model, with the truth beside them."""

from pathlib import Path

import numpy as np
from PIL import Image

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.town.gps import gps_exif
from ugs_nerfstudio.town.lens import Lens
from ugs_nerfstudio.town.sparse import build_model, pick_features
from ugs_nerfstudio.town.spec import TownSpec
from ugs_nerfstudio.town.world import Town


def write_town(spec: TownSpec, folder: Path) -> Town:
    """Each depth map matches its photo pixel for pixel, distortion included, and is in metres."""
    _make_folders(folder)
    town = Town(spec)
    lens = Lens(town.cameras[0], spec.distortion)
    gps_rng, model_rng = (np.random.default_rng([spec.seed, stream]) for stream in (1, 2))
    digits = max(4, len(str(len(town.cameras))))
    names = [f"photo_{index:0{digits}}.jpg" for index in range(len(town.cameras))]
    features = []
    for name, camera, gain in zip(names, town.cameras, town.gains, strict=True):
        rgb, depth = town.render(camera, lens)
        photo = (rgb * (255 * gain)).round().clip(0, 255).astype(np.uint8)
        exif = gps_exif(camera.centre, gps_rng) if spec.gps else b""
        Image.fromarray(photo).save(folder / "images" / name, quality=95, subsampling=0, exif=exif)
        np.save((folder / "truth/depth" / name).with_suffix(".npy"), depth)
        features.append(pick_features(camera, lens, photo, depth, model_rng))
    points, colours = map(np.concatenate, zip(*features, strict=True))
    build_model(town, lens, names, points, colours, model_rng).write_binary(folder / "sparse/0")
    gains = dict(zip(names, town.gains, strict=True))
    truth = {"spec": spec, "gains": gains, "source_from_town": town.source_from_town}
    write_json(folder / "truth/town.json", truth)  # last, so that it marks a complete town
    return town


def _make_folders(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Choose a new or empty one for the town.")
    for part in ("images", "sparse/0", "truth/depth"):
        (folder / part).mkdir(parents=True)
