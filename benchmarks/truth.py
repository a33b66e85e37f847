"""What only the generated town can tell: priors from its true depth, and how true a surface is."""

import itertools
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree

from benchmarks.step_time import CPU
from ugs_nerfstudio.capture.loading import load_capture
from ugs_nerfstudio.deliver.accuracy import surface_scores
from ugs_nerfstudio.deliver.evaluation import Scores, mean_scores, score
from ugs_nerfstudio.deliver.fusion.pieces import fuse_mesh
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.priors.making import make_priors
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.run.finishing import scene_renderer
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.town.spec import TownSpec
from ugs_nerfstudio.town.world import Town

F1_METRES = 0.3
"""Two pixels on the ground."""
FLOATING_METRES = 2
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
    make_priors(load_capture(capture, None), folder, None, maps, None, CPU)


def surface_f1(run: Run, spec: TownSpec) -> float:
    """Over the surveyed square."""
    town = Town(spec)
    truth = town.surface_points(0.7 * F1_METRES)
    mesh = fuse_mesh(run.plan, scene_renderer(run, CPU), run.has_geometry_losses)
    square = Region(-spec.size / 2, -spec.size / 2, spec.size / 2, spec.size / 2)
    in_town = replace(mesh, vertices=_town_from_local(run, town).apply(mesh.vertices))
    return surface_scores(in_town, truth, square, F1_METRES).f1


def off_path_scores(run: Run, town: Town, spec: TownSpec) -> Scores:
    """Views into the town from half the flight height, tilted by 45 degrees and turned 45 from the strips."""
    scene, usual, views = run.scene().read().moved(_town_from_local(run, town)), town.cameras[0], {}
    for x, y, reach in itertools.product((-1, 1), (-1, 1), (0.2, 0.35, 0.5)):
        centre = np.array([x * reach * spec.size, y * reach * spec.size, spec.flight_height / 2])
        target = centre - (x, y, np.sqrt(2))
        camera = Camera.looking_at(centre, target, np.array([0, 0, 1]), usual.width, usual.height, usual.fx)
        photo = torch.from_numpy(town.render(camera)[0] * 255).round().to(torch.uint8).permute(2, 0, 1)
        views[str(centre)] = score(render(scene, camera, Request(near=0.5)).colour, photo)
    return mean_scores(views)


def floating_shares(run: Run, town: Town, spec: TownSpec) -> tuple[float, float]:
    """Of the summed opacity, in the whole scene and over the surveyed square."""
    scene, surface = run.scene().read().moved(_town_from_local(run, town)), town.surface_points(0.25)
    means, opacities = scene.means.numpy(), scene.opacities().numpy()
    floating = KDTree(surface).query(means, distance_upper_bound=FLOATING_METRES)[0] == np.inf
    # A splat inside a building or under the ground is hidden, and so no floater.
    below = surface[KDTree(surface[:, :2]).query(means[floating, :2], k=4)[1], 2].max(axis=1)
    floating[floating] = means[floating, 2] > below + FLOATING_METRES
    surveyed = np.abs(means[:, :2]).max(axis=1) < spec.size / 2
    return np.average(floating, weights=opacities), np.average(floating, weights=opacities * surveyed)


def _town_from_local(run: Run, town: Town) -> Similarity:
    return town.source_from_town.inverse() @ run.plan.source_from_local
