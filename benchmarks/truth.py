"""What only the generated town can tell: priors from its true depth, and how true a surface is."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ugs_nerfstudio.capture.loading import load_capture
from ugs_nerfstudio.deliver.accuracy import surface_scores
from ugs_nerfstudio.deliver.mesh import fuse_mesh
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.priors.making import make_priors
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.town.spec import TownSpec
from ugs_nerfstudio.town.world import Town

F1_METRES = 0.3
"""Two pixels on the ground."""
DEPTH_NOISE = 0.01
"""Of the depth, in smooth waves about an eighth of a photo long."""


def write_noisy_priors(capture: Path, folder: Path) -> None:
    """True depth with noise, and with another scale for each photo."""
    rng, maps = np.random.default_rng(0), folder.with_name("noisy depth")
    maps.mkdir()
    for path in sorted((capture / "truth/depth").iterdir()):
        depth = np.load(path)
        noise = cv2.resize(
            rng.normal(0, DEPTH_NOISE, (6, 8)), depth.shape[::-1], interpolation=cv2.INTER_CUBIC
        )
        np.save(maps / path.name, (depth * (1 + noise) * rng.uniform(0.5, 2)).astype(np.float32))
    make_priors(load_capture(capture, None), folder, None, maps, None)


def surface_f1(run: Run, spec: TownSpec) -> float:
    """Over the surveyed square."""
    town = Town(spec)
    local_from_town = run.plan.source_from_local.inverse() @ town.source_from_town
    truth = town.surface_points(0.7 * F1_METRES)
    mesh = fuse_mesh(run.plan, run.scene().read())
    square = Region(-spec.size / 2, -spec.size / 2, spec.size / 2, spec.size / 2)
    in_town = replace(mesh, vertices=local_from_town.inverse().apply(mesh.vertices))
    return surface_scores(in_town, truth, square, F1_METRES).f1
