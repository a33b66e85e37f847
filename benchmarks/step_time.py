"""The time of one whole training step, by stage, at a fixed number of splats."""

import pkgutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import torch

from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.seeds import seed_block
from ugs_nerfstudio.run.tasks import block_task
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train.learner import Learner
from ugs_nerfstudio.train.population import Notes, Population
from ugs_nerfstudio.train.task import Budget

CPU = torch.device("cpu")

STAGES = {
    "cull": "render.cpu.renderer.find_in_view",
    "project": "render.cpu.renderer.project",
    "sort and bin": "render.cpu.renderer.bin_splats",
    "blend": "render.cpu.renderer.blend",
    "L1 and SSIM": "render.cpu.ssim.l1_and_ssim",
    "blend, backward": "render.cpu.renderer.unblend",
    "project, backward": "render.cpu.renderer.unproject",
    "Adam": "train.adam.cpu.update_rows",
}
"""Where a step looks each up."""


@dataclass(frozen=True)
class StepTime:
    splats: int
    milliseconds: float
    stages: dict[str, float]


def grown_scene(run: Run, count: int) -> Splats:
    """A trained scene that has filled a cap of `count`, with all harmonics."""
    task, points = block_task(run, 0, Budget(1000, count, count), 1e10, seed=0)
    density = run.recipe.learning.density
    units = replace(
        run.recipe.learning, density=replace(density, growth=replace(density.growth, threshold=0))
    )
    learner = Learner(units, task, seed_block(run, run.plan.blocks[0], task, points))
    while not learner.finished:
        learner.step()
    return learner.result().with_degree(3)


def time_steps(run: Run, splats: Splats, passes: int = 4) -> StepTime:
    """Full-size steps that gather growth statistics, the costliest kind, between rounds of growth."""
    task = block_task(run, 0, Budget(10**9, len(splats), len(splats)), 1e10, seed=0)[0]
    distances = torch.full((len(splats),), run.plan.viewing_distance)
    population = Population(
        Splats(splats.rows.clone()),
        Notes.fresh(splats, torch.zeros(len(splats), dtype=torch.bool), distances),
    )
    learner = Learner(run.recipe.learning, task, population)
    learner.steps_done = learner.task.budget.steps // 3 + 1
    steps = passes * len(learner.task.photos.photos)
    stages = dict.fromkeys(STAGES, 0.0)

    def timed(stage: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = time.perf_counter(), work(*arguments)
            stages[stage] += 1000 * (time.perf_counter() - started) / steps
            return result

        return call

    learner.step()
    with ExitStack() as patches:  # cProfile does not see Numba's kernels
        for stage, place in STAGES.items():
            name = f"ugs_nerfstudio.{place}"
            patches.enter_context(mock.patch(name, timed(stage, pkgutil.resolve_name(name))))
        started = time.perf_counter()
        for _ in range(steps):
            learner.step()
        total = 1000 * (time.perf_counter() - started) / steps
    return StepTime(len(splats), total, {**stages, "other": total - sum(stages.values())})
