"""Train a run's blocks, one after another."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ugs_nerfstudio.capture.outlook import Outlook
from ugs_nerfstudio.capture.pixels import PhotoStore, for_each
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.plan.plan import Block
from ugs_nerfstudio.priors.store import PriorStore
from ugs_nerfstudio.progress import ProgressBar
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.seeds import seed_block
from ugs_nerfstudio.run.settings import Settings
from ugs_nerfstudio.run.sizing import Memory, block_budget
from ugs_nerfstudio.scene.merge import owned_part
from ugs_nerfstudio.splats.ply import write_ply
from ugs_nerfstudio.train.framing import Window
from ugs_nerfstudio.train.learner import Learner
from ugs_nerfstudio.train.scope import Scope
from ugs_nerfstudio.train.task import Budget, Task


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
    with ProgressBar(sum(budget.steps for budget in budgets.values()), "step") as bar:
        for number, budget in budgets.items():
            name, started = f"Block {number} ({number + 1} of {len(run.plan.blocks)})", time.perf_counter()
            learner = start_block(run, number, budget, memory.photo_bytes, device, seed)
            peak = len(learner.population)
            while not learner.finished:
                with watcher.stepping(number, learner):
                    learner.step()
                peak = max(peak, len(learner.population))
                bar.advance(f"{name}, {len(learner.population):,} splats")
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
    learning = run.recipe.learning
    centres = np.array([photo.camera.centre for photo in photos.photos])
    task = Task(
        photos=photos,
        priors=_priors(run, block, photos) if learning.supervision else None,
        windows=_windows(run, block),
        owned=block.owned,
        scope=Scope.of(centres, learning.scene_length, at_least=plan.viewing_distance / 10),
        budget=budget,
        near=plan.near,
        context_colour_only=run.recipe.planning.context.colour_only,
        seed=(seed, number),
    )
    return Learner(learning, task, seed_block(run, block, task, device))


def _windows(run: Run, block: Block) -> list[Window]:
    framing, plan, points = run.recipe.learning.framing, run.plan, run.points
    if not framing or len(plan.blocks) == 1:
        return [Window()] * len(block.views)

    def window(view: int) -> Window:
        outlook = Outlook.of(plan.photos[view].camera, points.of_view(view), plan.viewing_distance, plan.far)
        return framing.window(outlook.cells_in(block.trained))

    return for_each(window, block.views)


def _priors(run: Run, block: Block, photos: PhotoStore) -> PriorStore:
    folder = run.job.settings.get("priors")
    return PriorStore(photos.photos, run.points.of_views(block.views), Path(folder) if folder else None)
