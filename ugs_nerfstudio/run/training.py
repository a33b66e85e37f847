"""Train a run's blocks, one after another."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from ugs_nerfstudio.capture.pixels import PhotoStore
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.plan.plan import Block
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.progress import ProgressBar
from ugs_nerfstudio.run.settings import Settings
from ugs_nerfstudio.run.sizing import Memory, block_budget
from ugs_nerfstudio.scene.merge import owned_part
from ugs_nerfstudio.splats.ply import write_ply
from ugs_nerfstudio.train.learner import Budget, Learner, Task
from ugs_nerfstudio.train.population import Population

SEED_SHARE = 0.75
"""Seeds fill at most this much of a cap, which leaves room to grow where it matters."""


@dataclass(frozen=True)
class BlockRecord:
    steps: int
    seconds: float
    splats: int
    peak_splats: int
    """With the overlap and the context."""


class Watcher:
    """Lets a viewer follow training."""

    def stepping(self, number: int, learner: Learner) -> AbstractContextManager[object]:
        """Each step runs inside this context."""
        return nullcontext()


def train_blocks(
    run: Run, numbers: list[int], settings: Settings, device: torch.device, seed: int, watcher: Watcher
) -> None:
    memory = Memory.of(settings, run.recipe.learning, device)
    budgets = {
        k: block_budget(run.plan, run.plan.blocks[k], settings, run.recipe.learning, memory) for k in numbers
    }
    with ProgressBar(sum(budget.steps for budget in budgets.values()), len(run.plan.blocks)) as bar:
        for number, budget in budgets.items():
            started = time.perf_counter()
            learner = start_block(run, number, budget, memory.photo_bytes, device, seed)
            peak = len(learner.population)
            while not learner.finished:
                with watcher.stepping(number, learner):
                    learner.step()
                peak = max(peak, len(learner.population))
                bar.advance(number, len(learner.population))
            kept = owned_part(learner.result(), learner.task.owned, budget.owned_splats)
            record = BlockRecord(budget.steps, time.perf_counter() - started, len(kept), peak)
            write_json(run.block_record_path(number), record)
            write_ply(run.block_path(number), [kept], len(kept), kept.degree)
            del learner, kept  # before the next block loads its photos


def start_block(
    run: Run, number: int, budget: Budget, photo_bytes: float, device: torch.device, seed: int
) -> Learner:
    plan, block = run.plan, run.plan.blocks[number]
    photos = PhotoStore(plan.photo_folder, [plan.photos[view] for view in block.views], photo_bytes)
    task = Task(
        photos, block.owned, budget, plan.near, run.recipe.planning.context.colour_only, (seed, number)
    )
    return Learner(
        run.recipe.learning, task, _seeds(run, block, budget, np.random.default_rng(task.seed), device)
    )


def _seeds(
    run: Run, block: Block, budget: Budget, rng: np.random.Generator, device: torch.device
) -> Population:
    points = run.points
    own, context = run.recipe.planning.context.seeds(points, block.owned, block.trained, block.views)
    inside = own & block.owned.contains(points.positions)
    core = rng.permutation(np.flatnonzero(inside))[
        : int(SEED_SHARE * min(budget.owned_splats, budget.splats))
    ]
    around = rng.permutation(np.flatnonzero((own | context) & ~inside))[
        : int(SEED_SHARE * budget.splats) - len(core)
    ]
    chosen = np.concatenate([core, around])
    # In the order of a tree's leaves, the splats of one view lie close together in memory.
    chosen = chosen[KDTree(points.positions[chosen]).indices]
    centres = np.array([run.plan.photos[view].camera.centre for view in block.views])
    splats = run.recipe.learning.seeding.splats(points.positions[chosen], points.colours[chosen], centres)
    return Population(splats.to(device), torch.from_numpy(context[chosen]).to(device))
