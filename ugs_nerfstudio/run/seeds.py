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
    seeds, on_rim = run.recipe.learning.holes.filled(seeds, task.photos, seen, far)
    positions = seeds[:, :3]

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
    distances = KDTree(centres).query(positions[chosen], workers=-1)[0].clip(min=plan.near).astype(np.float32)
    splats = seeding.splats(seeds[chosen], distances, on_rim[chosen]).to(device)
    return Population(
        splats, *(torch.from_numpy(values).to(device) for values in (is_context[chosen], distances))
    )
