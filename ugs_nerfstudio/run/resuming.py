"""Start from what is already there: a saved plan, or a run that did not finish."""

import shutil
from dataclasses import replace
from pathlib import Path

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.run.folder import Run, fingerprint
from ugs_nerfstudio.run.planning import check_splats, report_priors
from ugs_nerfstudio.run.recipe import DEFAULT_RECIPE, build_recipe, read_recipe
from ugs_nerfstudio.run.settings import Settings, flag

FIXED_BY_A_PLAN = ("downscale", "blocks", "holdout")
FREE_TO_CHANGE = ("max_memory", "max_gpu_memory", "recipe")
"""On resuming. The recipe is compared by its content instead."""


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
    check_splats(saved.plan, settings)
    job = replace(saved.job, settings=settings.given(), recipe=_recipe_content(settings, saved))
    if any(job.recipe.get(part) != saved.job.recipe.get(part) for part in ("planning", "coarse")):
        raise UserError(f"{saved.folder} was planned with another recipe. Give --recipe to `ugs plan` too.")
    if _data_changed(saved):
        raise UserError(
            f"{saved.job.data} has changed or moved since {saved.folder} was planned. Plan again."
        )
    report_priors(build_recipe(job.recipe), settings, saved.plan)
    folder.mkdir(parents=True, exist_ok=True)
    for path in (saved.plan_path, saved.points_path, saved.map_path, saved.coarse_path):
        if path.exists():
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


def _recipe_content(settings: Settings, saved: Run | None) -> dict:
    return (
        saved.job.recipe if saved and not settings.recipe else read_recipe(settings.recipe or DEFAULT_RECIPE)
    )


def _data_changed(run: Run) -> bool:
    return fingerprint(run.job.inputs, run.plan) != run.job.fingerprint
