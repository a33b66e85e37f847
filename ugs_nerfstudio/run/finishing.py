"""Merge a run's blocks, score the scene, and write what a finished run holds."""

import shlex
from dataclasses import dataclass

import torch

from ugs_nerfstudio.capture.pixels import load_photo
from ugs_nerfstudio.deliver import pictures
from ugs_nerfstudio.deliver.evaluation import Scores, mean_scores, score
from ugs_nerfstudio.deliver.export import write_local_record
from ugs_nerfstudio.errors import UserError, listing
from ugs_nerfstudio.files import read_json, write_json
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.interface import Request
from ugs_nerfstudio.run.checkpoint import write_checkpoint
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.training import BlockRecord
from ugs_nerfstudio.scene.merge import merge_blocks
from ugs_nerfstudio.splats.ply import PlyFile
from ugs_nerfstudio.splats.splats import Splats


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
    overhead = render(scene, pictures.overhead_camera(run.plan), Request(run.plan.near))
    pictures.save_image(run.overhead_path, pictures.as_image(overhead.colour))
    views = _score_held_out(run, scene)
    metrics = Metrics(len(scene), mean_scores(list(views.values())) if views else None, views, records)
    write_json(run.metrics_path, metrics)
    return metrics


def _score_held_out(run: Run, scene: Splats) -> dict[str, Scores]:
    plan, scores, pairs = run.plan, {}, []
    shown = plan.held_out[:: len(plan.held_out) // pictures.SHEET_PAIRS or 1][: pictures.SHEET_PAIRS]
    for photo in plan.held_out:
        pixels = load_photo(plan.photo_folder, photo).to(scene.rows.device)
        colour = render(scene, photo.camera, Request(plan.near)).colour
        scores[photo.name] = score(colour, pixels)
        if photo in shown:
            pairs.append((pictures.as_image(pixels), pictures.as_image(colour)))
    if pairs:
        pictures.save_image(run.sheet_path, pictures.comparison_sheet(pairs))
    return scores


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
