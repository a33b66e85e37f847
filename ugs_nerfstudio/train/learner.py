"""The one training loop: the order of a step, with every choice left to a unit."""

from dataclasses import dataclass

import torch

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.priors.store import Prior
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request, SplatGradients
from ugs_nerfstudio.splats.splats import HARMONICS, Splats
from ugs_nerfstudio.train.adam import Adam
from ugs_nerfstudio.train.framing import Cut, Framing
from ugs_nerfstudio.train.geometry_losses import Flattening, Supervision
from ugs_nerfstudio.train.holes import HoleFilling
from ugs_nerfstudio.train.limits import ShapeLimits
from ugs_nerfstudio.train.photometric import Background, PhotometricLoss
from ugs_nerfstudio.train.population import Population
from ugs_nerfstudio.train.poses import PoseRefinement, Poses
from ugs_nerfstudio.train.refiner import Density, Refiner
from ugs_nerfstudio.train.resolution import Resolution, shrunk
from ugs_nerfstudio.train.schedules import Effort, Rates, RisingDegree
from ugs_nerfstudio.train.scope import LengthRule, Sight
from ugs_nerfstudio.train.seeding import Seeding
from ugs_nerfstudio.train.task import Task


@dataclass(frozen=True)
class Learning:
    """The units of a recipe that train a block."""

    effort: Effort
    scene_length: LengthRule
    seeding: Seeding
    loss: PhotometricLoss
    background: Background
    optimiser: Adam
    rates: Rates
    harmonics: RisingDegree
    density: Density
    holes: HoleFilling | None = None
    framing: Framing | None = None
    poses: PoseRefinement | None = None
    resolution: Resolution | None = None
    limits: ShapeLimits | None = None
    supervision: Supervision | None = None
    flattening: Flattening | None = None


class Learner:
    def __init__(self, units: Learning, task: Task, population: Population) -> None:
        self.units, self.task, self.population = units, task, population
        self.steps_done = 0
        self.loss = torch.tensor(torch.nan)
        self._horizon = units.effort.horizon or task.budget.steps
        self._scales = units.resolution.scales(task.photos) if units.resolution else lambda _: 1.0
        self._decay_start = units.rates.decay_start(self._scales)
        self.poses = Poses(units.poses, [photo.camera for photo in task.photos.photos])
        self.refiner = Refiner(units.density, task, population, self._horizon)

    @property
    def finished(self) -> bool:
        return self.steps_done >= self.task.budget.steps

    def step(self) -> None:
        units, task, population = self.units, self.task, self.population
        progress = min(self.steps_done / self._horizon, 1)
        if (degree := units.harmonics.degree(progress)) > population.splats.degree:
            population.raise_degree(degree)
        passes, place = divmod(self.steps_done, task.views)
        view, scale = int(task.random("order", passes).permutation(task.views)[place]), self._scales(progress)
        if place == 0:  # splats move and swell too little in one pass to escape their clusters' margin
            population.forget_clusters()
        full, splats = self.poses.camera(view), population.splats
        camera = shrunk(full, scale)
        cut = task.windows[view].on(camera)

        gradients = self._gradients(view, camera, cut, progress)
        sight = Sight(splats, camera, gradients, task.scope)
        self.poses.note(view, sight, progress)
        if units.flattening:
            units.flattening.add_gradients(sight, cut.share)
        if task.context_colour_only:
            gradients.rows[:, :HARMONICS] *= ~population.notes.is_context[gradients.ids, None]
        rates = units.rates.of_columns(progress, self._decay_start, splats.degree).to(splats.rows.device)
        reach = units.rates.reach(gradients.depths, full, task.scope)
        units.optimiser.step(splats.rows, population.moments, gradients, rates, reach)

        self.steps_done += 1
        if units.limits and (self.steps_done % units.limits.every == 0 or self.finished):
            units.limits.apply(splats, population.notes, float(task.scope.centre[2]))
        self.refiner.after_step(self.steps_done, sight, scale)

    def result(self) -> Splats:
        """What the block has learnt, without its context."""
        return self.population.splats[~self.population.notes.is_context]

    def _gradients(self, view: int, camera: Camera, cut: Cut, progress: float) -> SplatGradients:
        units, task, splats = self.units, self.task, self.population.splats
        supervision = (
            units.supervision
            if units.supervision and self.steps_done % units.supervision.every == 0
            else None
        )
        request = Request(
            task.near,
            units.background.colour(task.random("background", self.steps_done)),
            depth=bool(supervision),
            surface=bool(supervision and supervision.needs_surface),
            gradients=True,
            pixel_counts=self.refiner.needs_pixel_counts(self.steps_done + 1),
            clusters=self.population.clusters.seen_by(cut.camera),
        )
        rendering, device = render(splats, cut.camera, request), splats.rows.device
        photo = cut.part_of(task.photos.resized(view, camera.width, camera.height)).to(device)
        self.loss, gradients = units.loss.evaluate(rendering, photo)
        if supervision and task.priors:
            maps = vars(task.priors.resized(view, camera.width, camera.height)).values()
            prior = Prior(*(cut.part_of(one).to(device) for one in maps))
            gradients = supervision.add_gradients(gradients, rendering, cut.camera, prior, progress)
        return rendering.backward(cut.weighted(gradients))
