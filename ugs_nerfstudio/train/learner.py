"""The one training loop: the order of a step, with every choice left to a unit."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.capture.pixels import PhotoStore
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.splats.splats import HARMONICS, Splats
from ugs_nerfstudio.train.adam import adam_step
from ugs_nerfstudio.train.division import Division
from ugs_nerfstudio.train.growth import Growth
from ugs_nerfstudio.train.holes import HoleFilling
from ugs_nerfstudio.train.limits import ShapeLimits
from ugs_nerfstudio.train.photometric import Background, PhotometricLoss
from ugs_nerfstudio.train.population import Population
from ugs_nerfstudio.train.pruning import Pruning
from ugs_nerfstudio.train.resolution import Resolution
from ugs_nerfstudio.train.schedules import Effort, Rates, RisingDegree, Rounds
from ugs_nerfstudio.train.seeding import Seeding


@dataclass(frozen=True)
class Learning:
    """The units of a recipe that train a block."""

    holes: HoleFilling
    seeding: Seeding
    effort: Effort
    loss: PhotometricLoss
    background: Background
    rates: Rates
    limits: ShapeLimits
    harmonics: RisingDegree
    resolution: Resolution
    rounds: Rounds
    growth: Growth
    division: Division
    pruning: Pruning


@dataclass(frozen=True)
class Budget:
    steps: int
    owned_splats: int
    """The most that may lie in the block's own region."""
    splats: int
    """The most in all, with the overlap and the context."""


@dataclass(frozen=True)
class Task:
    """One block to train."""

    photos: PhotoStore
    owned: Region
    budget: Budget
    near: float
    context_colour_only: bool
    seed: tuple[int, ...]


class Learner:
    def __init__(self, units: Learning, task: Task, population: Population) -> None:
        self.units, self.task, self.population = units, task, population
        self.steps_done = 0
        self.loss = torch.tensor(torch.nan)
        self._rounds = units.rounds.steps(task.budget.steps, len(task.photos.photos))

    @property
    def finished(self) -> bool:
        return self.steps_done >= self.task.budget.steps

    def step(self) -> None:
        units, population = self.units, self.population
        progress = self.steps_done / self.task.budget.steps
        if (degree := units.harmonics.degree(progress)) > population.splats.degree:
            population.raise_degree(degree)
        splats, view = population.splats, self._view()
        full = self.task.photos.photos[view].camera
        camera = units.resolution.camera(full, progress)
        photo = self.task.photos.resized(view, camera.width, camera.height).to(splats.rows.device)

        background = units.background.colour(np.random.default_rng([*self.task.seed, 1, self.steps_done]))
        rendering = render(splats, camera, Request(self.task.near, background, gradients=True))
        self.loss, image_gradients = units.loss.evaluate(rendering, photo)
        gradients = rendering.backward(image_gradients)
        if self.task.context_colour_only:
            gradients.rows[:, :HARMONICS] *= ~population.is_context[gradients.ids, None]
        rates = units.rates.of_columns(progress, splats.degree).to(splats.rows.device)
        adam_step(splats.rows, population.moments, gradients, rates, gradients.depths / full.fx)

        self.steps_done += 1
        if self.steps_done % units.limits.every == 0 or self.finished:
            units.limits.apply(splats, population.distances)
        if self._rounds and self.steps_done <= self._rounds[-1]:
            population.observe(gradients.ids, *units.growth.evidence(gradients, camera))
            if self.steps_done in self._rounds:
                self._refine()

    def result(self) -> Splats:
        """What the block has learnt, without its context."""
        return self.population.splats[~self.population.is_context]

    def _view(self) -> int:
        """Every view once in each pass. The order follows from the step alone, so it needs no saving."""
        views = len(self.task.photos.photos)
        passes, place = divmod(self.steps_done, views)
        return int(np.random.default_rng([*self.task.seed, 0, passes]).permutation(views)[place])

    def _refine(self) -> None:
        population, budget = self.population, self.task.budget
        removed = self.units.pruning.removed(population.splats)
        owned = self.task.owned.contains(population.splats.means) & ~removed & ~population.is_context
        scores = population.mean_evidence()
        divided = (scores > self.units.growth.threshold) & ~removed & ~population.is_context
        divided = (divided & ~owned) | _best(scores, divided & owned, budget.owned_splats - int(owned.sum()))
        divided = _best(scores, divided, budget.splats - int((~removed).sum()))
        population.refine(removed, divided, self.units.division.children)


def _best(scores: Tensor, candidates: Tensor, room: int) -> Tensor:
    """The mask of candidates, cut down to the highest scores that there is room for."""
    if candidates.sum() <= room:
        return candidates
    chosen = scores.masked_fill(~candidates, -torch.inf).topk(max(room, 0)).indices
    return torch.zeros_like(candidates).index_fill_(0, chosen, True)
