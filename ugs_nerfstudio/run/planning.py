"""Start a run: plan a capture, take over a saved plan, or find a run to carry on."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

import torch

from ugs_nerfstudio.capture.capture import Photo
from ugs_nerfstudio.capture.level import local_from_source
from ugs_nerfstudio.capture.loading import downscale_to_fit, downscaled, load_capture
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.plan.picture import draw_plan
from ugs_nerfstudio.plan.plan import Plan, write_points
from ugs_nerfstudio.plan.planner import photo_areas, plan_blocks
from ugs_nerfstudio.run.folder import Job, Run, fingerprint
from ugs_nerfstudio.run.recipe import DEFAULT_RECIPE, build_recipe, read_recipe
from ugs_nerfstudio.run.settings import Settings, flag
from ugs_nerfstudio.run.sizing import LONGEST_SIDE, Memory, scene_splats

log = logging.getLogger(__name__)

FIXED_BY_A_PLAN = ("downscale", "blocks", "holdout")
FREE_TO_CHANGE = ("max_memory", "max_gpu_memory", "recipe")
"""On resuming. The recipe is compared by its content instead."""


def plan_run(folder: Path, data: Path, settings: Settings, device: torch.device) -> Run:
    """Nothing is written unless the whole capture is fit to train."""
    given, content = settings.given(), read_recipe(settings.recipe or DEFAULT_RECIPE)
    recipe, data = build_recipe(content), data.absolute()
    memory = Memory.of(settings, recipe.learning, device)
    capture = load_capture(data, settings.holdout)
    downscale = settings.downscale or downscale_to_fit(capture, LONGEST_SIDE[device.type])
    levelling = local_from_source(capture)
    capture = recipe.planning.appearance.fitted(downscaled(capture, downscale).moved(levelling))

    pixels, positions = float(photo_areas(capture).sum()), capture.points.positions
    photo_bytes = sum(3 * photo.camera.width * photo.camera.height for photo in capture.photos)
    splats = scene_splats(settings, recipe.learning, pixels, len(positions))
    plan = Plan(
        photo_folder=capture.photo_folder,
        downscale=downscale,
        source_from_local=levelling.inverse(),
        bounds=capture.bounds(),
        viewing_distance=capture.viewing_distance(),
        site_pixels=pixels,
        point_count=len(positions),
        blocks=plan_blocks(
            capture, recipe.planning, settings.blocks or memory.fewest_blocks(splats, photo_bytes)
        ),
        photos=capture.photos,
    )
    _check_splats(plan, settings)

    run = Run(folder)
    write_json(run.plan_path, plan)
    write_points(run.points_path, capture.points)
    draw_plan(run.map_path, plan, capture.points)
    listed = (
        [Path(settings.holdout).absolute()] if settings.holdout and not settings.holdout.isdecimal() else []
    )
    inputs = capture.pose_files + listed
    write_json(
        run.job_path, Job(data, given, content, inputs, _fingerprint(inputs, plan.photo_folder, plan.photos))
    )
    return run


def settings_for_plan(saved: Run, settings: Settings) -> Settings:
    """The plan's own settings, with those that leave its blocks alone taken from the command."""
    given = settings.given()
    planned = {**saved.job.settings, "downscale": saved.plan.downscale, "blocks": len(saved.plan.blocks)}
    if changed := [
        flag(name) for name in FIXED_BY_A_PLAN if given.get(name, planned.get(name)) != planned.get(name)
    ]:
        raise UserError(
            f"The plan in {saved.folder} fixes {', '.join(changed)}. Leave that out, or plan again."
        )
    return Settings(**{**saved.job.settings, "recipe": None, **given})


def adopt_plan(folder: Path, saved: Run, settings: Settings) -> Run:
    _check_splats(saved.plan, settings)
    job = replace(saved.job, settings=settings.given(), recipe=_recipe_content(settings, saved))
    if job.recipe["planning"] != saved.job.recipe["planning"]:
        raise UserError(f"{saved.folder} was planned with another recipe. Give --recipe to `ugs plan` too.")
    if _data_changed(saved):
        raise UserError(
            f"{saved.job.data} has changed or moved since {saved.folder} was planned. Plan again."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for path in (saved.plan_path, saved.points_path, saved.map_path):
        shutil.copy(path, folder)
    run = Run(folder)
    write_json(run.job_path, job)
    return run


def differences(run: Run, data: Path, settings: Settings, saved: Run | None) -> list[str]:
    """Why this command cannot carry on the run. Empty if it can."""
    given, stored = settings.given(), run.job.settings
    names = sorted((given.keys() | stored.keys()) - set(FREE_TO_CHANGE))
    found = [
        f"{flag(name)} was {stored.get(name, 'not given')}"
        for name in names
        if given.get(name) != stored.get(name)
    ]
    if _recipe_content(settings, saved) != run.job.recipe:
        found.append("the recipe was another")
    if data.resolve() != run.job.data.resolve():
        found.append(f"--data was {run.job.data}")
    elif _data_changed(run):
        found.append("the photos, poses or hold-out have changed")
    return found


def newest_unfinished(runs: Path, data: Path, settings: Settings, saved: Run | None) -> Run | None:
    for job_path in sorted(runs.glob("*/job.json"), key=lambda path: path.stat().st_mtime, reverse=True):
        run = Run(job_path.parent)
        if not run.metrics_path.is_file() and not differences(run, data, settings, saved):
            return run
    return None


def describe(run: Run) -> str:
    plan = run.plan
    camera, views = plan.photos[0].camera, [len(block.views) for block in plan.blocks]
    blocks = f"{len(views)} blocks of {min(views)} to {max(views)} photos" if len(views) > 1 else "one block"
    return (
        f"{len(plan.photos)} photos ({len(plan.held_out)} held out) at {camera.width}x{camera.height}, "
        f"{plan.point_count:,} points, {blocks}."
    )


def _recipe_content(settings: Settings, saved: Run | None) -> dict:
    return (
        saved.job.recipe if saved and not settings.recipe else read_recipe(settings.recipe or DEFAULT_RECIPE)
    )


def _check_splats(plan: Plan, settings: Settings) -> None:
    if settings.max_splats and any(settings.max_splats * block.share < 4 for block in plan.blocks):
        raise UserError(f"--max-splats {settings.max_splats} leaves a block under 4 splats. Raise it.")


def _fingerprint(inputs: list[Path], photo_folder: Path, photos: list[Photo]) -> str:
    return fingerprint([*inputs, *(photo_folder / photo.name for photo in photos)])


def _data_changed(run: Run) -> bool:
    return _fingerprint(run.job.inputs, run.plan.photo_folder, run.plan.photos) != run.job.fingerprint
