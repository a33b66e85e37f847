"""The run folder. A saved plan is one in which nothing is trained yet."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from ugs_nerfstudio.capture.capture import Points
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import read_json
from ugs_nerfstudio.plan.plan import Plan, read_points
from ugs_nerfstudio.splats.ply import PlyFile

if TYPE_CHECKING:  # they load torch, which takes longer than a whole PLY export
    from ugs_nerfstudio.deliver.held_out import HeldOut
    from ugs_nerfstudio.run.recipe import Recipe


@dataclass(frozen=True)
class Job:
    """What a run was asked to do."""

    data: Path
    settings: dict[str, Any]
    """The flags that were given."""
    recipe: dict[str, Any]
    inputs: list[Path]
    """The files that it rests on, besides the photos of the plan."""
    fingerprint: str
    """Of those files and the photos."""
    seed: int = 0


def fingerprint(inputs: list[Path], plan: Plan) -> str:
    """Changes when any of the inputs or photos does."""
    paths = [*inputs, *(plan.photo_folder / photo.name for photo in plan.photos)]
    states = [
        (state.st_size, state.st_mtime_ns) for state in (path.stat() for path in paths if path.exists())
    ]
    return hashlib.sha256(repr(states).encode()).hexdigest()


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.job_path = folder / "job.json"
        self.plan_path = folder / "plan.json"
        self.points_path = folder / "points.npz"
        self.map_path = folder / "plan.png"
        self.coarse_path = folder / "coarse.ply"
        self.held_out_folder = folder / "held_out"
        self.cache_folder = folder / "cache"
        self.scene_path = folder / "scene.ply"
        self.checkpoint_folder = folder / "nerfstudio_models"
        self.overhead_path = folder / "overhead.jpg"
        self.sheet_path = folder / "held_out.jpg"
        self.evaluation_path = folder / "evaluation.json"
        self.metrics_path = folder / "metrics.json"
        self.report_path = folder / "report.html"
        self.viewer_cache_path = folder / "viewer.cache"

    @classmethod
    def open(cls, folder: Path | str) -> "Run":
        folder = Path(folder)
        run = cls(folder.parent if folder.name == "config.yml" else folder)
        if not run.is_planned:
            raise UserError(
                f"{folder} is not a run or a plan. Give a folder that holds plan.json, "
                "such as outputs/SITE/urban-gs/TIMESTAMP or one that `ugs plan` wrote."
            )
        return run

    @property
    def is_planned(self) -> bool:
        return self.job_path.is_file()  # it is written last

    def products(self) -> list[Path]:
        """What the folder holds of all that training and merging would replace or delete."""
        paths = (
            self.folder / "config.yml",
            self.block_path(0).parent,
            self.cache_folder,
            self.scene_path,
            self.overhead_path,
            self.sheet_path,
            self.metrics_path,
            self.report_path,
            self.checkpoint_folder,
        )
        return list(filter(Path.exists, paths))

    @functools.cached_property
    def job(self) -> Job:
        return read_json(self.job_path, Job)

    @functools.cached_property
    def plan(self) -> Plan:
        return read_json(self.plan_path, Plan)

    @property
    def held_out(self) -> "HeldOut":
        from ugs_nerfstudio.deliver.held_out import HeldOut

        return HeldOut(self.plan, self.held_out_folder)

    def read_points(self) -> Points:
        """They grow with the site, so they are not kept."""
        return read_points(self.points_path)

    @functools.cached_property
    def recipe(self) -> "Recipe":
        from ugs_nerfstudio.run.recipe import build_recipe

        return build_recipe(self.job.recipe)

    @property
    def has_geometry_losses(self) -> bool:
        """It builds no unit, since a user's own may not be installed where the run is exported."""
        return any(map(self.job.recipe["learning"].get, ("supervision", "flattening")))

    def block_path(self, number: int) -> Path:
        return self.folder / "blocks" / f"{number}.ply"

    def block_record_path(self, number: int) -> Path:
        return self.block_path(number).with_suffix(".json")

    def block_checkpoint_path(self, number: int) -> Path:
        return self.block_path(number).with_suffix(".ckpt")

    @contextmanager
    def block_lock(self, number: int, patience: float = 0) -> Iterator[None]:
        """The system lets go of it when its process ends, however that ends."""
        lock = FileLock(self.block_path(number).with_suffix(".lock"))
        try:
            lock.acquire(patience)
        except Timeout:
            raise UserError("Another process is training it. Wait for that one, or stop it.") from None
        try:
            yield
        finally:
            lock.release()

    def owns(self, path: Path) -> bool:
        own = (
            self.job_path,
            self.plan_path,
            self.scene_path,
            self.coarse_path,
            self.evaluation_path,
            self.metrics_path,
            self.report_path,
            self.folder / "dataparser_transforms.json",
        )
        return (
            path.resolve() in map(Path.resolve, own)
            or path.resolve().parent == self.block_path(0).resolve().parent
        )

    def check_block(self, number: int | None) -> None:
        if number is not None and not 0 <= number < len(self.plan.blocks):
            raise UserError(f"There is no block {number}. Give --block 0 to {len(self.plan.blocks) - 1}.")

    def untrained_blocks(self, only: int | None = None) -> list[int]:
        return [
            number
            for number in (range(len(self.plan.blocks)) if only is None else [only])
            if not (self.block_path(number).is_file() and self.block_record_path(number).is_file())
        ]

    def scene(self) -> PlyFile:
        if not self.scene_path.is_file():
            raise UserError(
                f"{self.folder} has no merged scene. Finish it with ns-train, or run `ugs merge` on it."
            )
        return PlyFile(self.scene_path)
