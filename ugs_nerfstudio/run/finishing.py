"""Merge a run's blocks, score the scene, and write what a finished run holds."""

import shlex
from dataclasses import dataclass

import torch

from ugs_nerfstudio.deliver import pictures
from ugs_nerfstudio.deliver.evaluation import Scores, mean_scores, score_held_out
from ugs_nerfstudio.deliver.export import write_local_record
from ugs_nerfstudio.errors import UserError, listing
from ugs_nerfstudio.files import read_json, write_json
from ugs_nerfstudio.run.checkpoint import write_checkpoint
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.training import BlockRecord
from ugs_nerfstudio.scene.merge import merge_blocks
from ugs_nerfstudio.splats.ply import PlyFile


@dataclass(frozen=True)
class Metrics:
    splats: int
    held_out: Scores | None
    """The mean over `views`."""
    views: dict[str, Scores]
    blocks: list[BlockRecord]


def finish_run(run: Run, device: torch.device) -> Metrics:
    if untrained := run.untrained_blocks():
        raise UserError(
            f"{run.folder} lacks block {listing([str(number) for number in untrained])}. "
            "Run the same ns-train command again to train what is missing."
        )
    numbers = range(len(run.plan.blocks))
    records = [read_json(run.block_record_path(number), BlockRecord) for number in numbers]
    merge_blocks([PlyFile(run.block_path(number)) for number in numbers], run.scene_path)
    write_local_record(run.scene_path, run.plan)
    scene = run.scene().read()
    write_checkpoint(run, scene, sum(record.steps for record in records))

    scene = scene.to(device)
    pictures.save_image(run.overhead_path, pictures.overhead_view(run.plan, scene))
    views = score_held_out(run.plan, scene)
    if views:
        pictures.save_image(run.sheet_path, pictures.comparison_sheet(run.plan, scene))
    metrics = Metrics(len(scene), mean_scores(views) if views else None, views, records)
    write_json(run.metrics_path, metrics)
    return metrics


def summary(run: Run, metrics: Metrics) -> str:
    lines = [f"Merged {metrics.splats:,} splats into {run.scene_path}"]
    if metrics.held_out:
        lines += [f"On {len(metrics.views)} held-out photos: {metrics.held_out}"]
        lines += [f"  photos and renders  {run.sheet_path}"]
    lines += [f"  from above          {run.overhead_path}"]
    config = shlex.quote(str(run.folder / "config.yml"))
    return "\n".join(
        [*lines, f"Explore it with: ns-viewer --viewer.websocket-host 127.0.0.1 --load-config {config}"]
    )
