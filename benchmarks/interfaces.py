"""Time everything that users call, beside its floor: `python -m benchmarks.interfaces`."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from benchmarks import floors
from benchmarks.measured import NS_TRAIN, UGS
from ugs_nerfstudio import api
from ugs_nerfstudio.errors import short_errors
from ugs_nerfstudio.town.capture import write_town
from ugs_nerfstudio.town.spec import TownSpec

PARSER = "tyro, typeguard"
"""tyro imports the second as it reads the arguments."""
RECIPES = "preview", "quality", "urban-gs-spatial", "urban-gs-scheduled", "urban-gs-surface", "splatfacto"
EXPORTS = {
    "ply": "a.ply",
    "spz": "a.spz",
    "3dtiles": "tiles",
    "ortho": "ortho",
    "laz": "a.laz",
    "mesh": "a.glb",
}


def main(
    photos: Path | None = None, downscale: int = 1, steps: int = 300, only: tuple[str, ...] = ()
) -> None:
    """Keep the machine otherwise idle.

    Args:
        photos: By default those of a generated town.
        downscale: Of the default recipe's run, whose scene the later commands work on.
        steps: Of each run.
        only: Show only the rows that hold one of these words.
    """
    photos = photos and photos.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if photos is None:
            write_town(TownSpec(seed=7, gps=True), photos := Path("town"))
        table = Table(only)
        run = table.make_run(photos, downscale, steps)
        table.use_run(run)


class Table:
    def __init__(self, only: tuple[str, ...]) -> None:
        self._only = only
        self._numpy, self._torch = (
            floors.importing(f"{PARSER}, numpy"),
            floors.importing(f"{PARSER}, torch, numba"),
        )
        self._nerfstudio = floors.importing(NS_TRAIN)

    def make_run(self, photos: Path, downscale: int, steps: int) -> api.Run:
        self._row("ugs --help", floors.importing(PARSER), UGS, "--help")
        self._row("ugs doctor", self._torch, UGS, "doctor")
        preparing = _timed(UGS, "prepare", photos, "capture")
        planning = _timed(UGS, "plan", "--data", "capture", "--output", "plan")
        plan = api.Run.open("plan").plan
        _show("ugs prepare", preparing, self._torch + floors.finding_features(plan))
        _show("ugs plan", planning, self._torch + floors.decoding(plan))
        self._row(
            "ugs priors", self._torch + floors.decoding(plan), UGS, "priors", "capture", "--output", "priors"
        )
        for recipe in filter(self._is_wanted, RECIPES):
            self._train(recipe, steps)
        return self._train("urban-gs", steps, "--downscale", downscale)

    def use_run(self, run: api.Run) -> None:
        view, copy, plan = floors.Kernels.of(run).view, floors.copying(run.scene_path), run.plan
        scoring, all_views = copy + len(plan.held_out) * view, copy + len(plan.photos) * view
        self._row("ugs merge", self._torch + scoring, UGS, "merge", run.folder)
        self._row("ugs evaluate", self._torch + scoring, UGS, "evaluate", run.folder)
        for kind, name in EXPORTS.items():
            if self._is_wanted(label := f"ugs export {kind}"):
                taken = _timed(UGS, "export", run.folder, "--format", kind, "--output", name)
                if kind in ("ply", "spz"):
                    _show(
                        label,
                        taken,
                        self._numpy + copy + (floors.compressing(Path(name)) if kind == "spz" else 0),
                    )
                else:
                    _show(label, taken, self._torch + all_views)
        viser = floors.importing(f"{PARSER}, viser")
        for label, floor in ("ugs view", self._torch + all_views), ("ugs view, again", viser):
            if self._is_wanted(label):
                _show(label, _until_serving(UGS, "view", run.folder, "--no-browser", "--port"), floor)
        self._use_nerfstudio(run, scoring, copy)
        scene, photos = api.load(run), plan.photos[:: len(plan.photos) // floors.SAMPLED_PHOTOS]
        _show("api.load", floors.seconds(lambda: api.load(run)), copy)
        _show(
            "Scene.render",
            floors.seconds(lambda: [scene.render(one.camera) for one in photos]) / len(photos),
            view,
        )

    def _use_nerfstudio(self, run: api.Run, scoring: float, copy: float) -> None:
        config = "--load-config", run.folder / "config.yml"
        for label, timed, script, work, arguments in (
            ("ns-eval", _timed, "eval", scoring, config),
            ("ns-render", _timed, "render", scoring, ("dataset", *config)),
            ("ns-export", _timed, "exporter", copy, ("gaussian-splat", *config, "--output-dir", ".")),
            ("ns-viewer", _until_serving, "viewer.run_viewer", copy, (*config, "--viewer.websocket-port")),
        ):
            if self._is_wanted(label):
                module = f"nerfstudio.scripts.{script}"
                _show(label, timed(module, *arguments), floors.importing(module) + work)

    def _train(self, recipe: str, steps: int, *flags: object) -> api.Run:
        flags += "--recipe", recipe, "--max-num-iterations", steps, "--experiment-name", recipe
        taken = _timed(NS_TRAIN, "urban-gs", "--data", "capture", *flags)
        run = api.Run.open(next(Path("outputs", recipe).glob("*/*/metrics.json")).parent)
        kernels = steps * len(run.plan.blocks) * floors.Kernels.of(run).step
        label = f"ns-train {recipe}, {run.scene().count:,} splats"
        _show(label, taken, self._nerfstudio + floors.decoding(run.plan) + kernels)
        return run

    def _row(self, label: str, floor: float, module: str, *arguments: object) -> None:
        if self._is_wanted(label):
            _show(label, _timed(module, *arguments), floor)

    def _is_wanted(self, label: str) -> bool:
        return not self._only or any(word in label for word in self._only)


def _show(label: str, seconds: float, floor: float) -> None:
    print(f"{label:<46}{seconds:9.3f} s, floor {floor:8.3f} s, {seconds / floor:5.1f} times", flush=True)


def _command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-u", "-W", "ignore", "-m", module, *map(str, arguments)]


def _timed(module: str, *arguments: object) -> float:
    return floors.seconds(
        lambda: subprocess.run(_command(module, *arguments), stdout=subprocess.DEVNULL, check=True)
    )


def _until_serving(module: str, *arguments: object) -> float:
    """Until it prints its address. The last argument is the flag for the port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    with subprocess.Popen(_command(module, *arguments, port), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        is_serving = any(f":{port}" in line for line in process.stdout)
        taken = time.perf_counter() - started
        process.kill()
    if not is_serving:
        raise RuntimeError(f"{module} ended before it served.")
    return taken


if __name__ == "__main__":
    with short_errors():
        tyro.cli(main)
