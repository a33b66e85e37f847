"""Gather a block's first splats within its budget."""

import numpy as np
import torch
from scipy.spatial import KDTree

from ugs_nerfstudio.plan.plan import Block
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.train.learner import Task
from ugs_nerfstudio.train.population import Population

SEED_SHARE = 0.75
"""Seeds fill at most this much of a cap, which leaves room to grow where it matters."""

SKY_DISTANCE = 3
"""In sizes of the site."""


def seed_block(run: Run, block: Block, task: Task, device: torch.device) -> Population:
    points, plan, budget = run.points, run.plan, task.budget
    seeding, context = run.recipe.learning.seeding, run.recipe.planning.context
    relevant = block.trained.contains(points.positions) | (points.sightings[block.views].sum(axis=0) > 0)
    far = SKY_DISTANCE * max(plan.bounds.size().max(), plan.viewing_distance)
    seen = [points.positions[points.seen_in(view)] for view in block.views]
    seeds = np.hstack([points.positions[relevant], points.colours[relevant]])
    positions, colours = np.hsplit(run.recipe.learning.holes.filled(seeds, task.photos, seen, far), 2)

    own, is_context = context.roles(positions, block.owned, block.trained)
    inside, rng = block.owned.contains(positions), np.random.default_rng(task.seed)
    core = rng.permutation(np.flatnonzero(inside))[
        : int(SEED_SHARE * min(budget.owned_splats, budget.splats))
    ]
    around = rng.permutation(np.flatnonzero((own | is_context) & ~inside))
    chosen = np.concatenate([core, around[: int(SEED_SHARE * budget.splats) - len(core)]])
    # In the order of a tree's leaves, the splats of one view lie close together in memory.
    chosen = chosen[KDTree(positions[chosen]).indices]
    centres = np.array([photo.camera.centre for photo in task.photos.photos])
    splats = seeding.splats(positions[chosen], colours[chosen], centres)
    return Population(splats.to(device), torch.from_numpy(is_context[chosen]).to(device))
