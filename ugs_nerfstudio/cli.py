"""The `ugs` command. Each subcommand imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Literal

import tyro

from ugs_nerfstudio.errors import UserError, short_errors
from ugs_nerfstudio.run.progress import log_to_terminal
from ugs_nerfstudio.run.settings import Settings
from ugs_nerfstudio.town.spec import TownSpec

DEFAULT_TOWN = TownSpec()


def demo(
    output: Path = Path("outputs"), town: TownSpec = DEFAULT_TOWN, blocks: int = 2, steps: int = 1500
) -> None:
    """Make a small town, train it, and print its scores and what to open.

    Args:
        output: The folder for the town's photos and for the run.
        blocks: The number of blocks.
        steps: Steps for each block.
    """
    from ugs_nerfstudio.demo import run_demo

    run_demo(output, town, Settings(blocks=blocks, max_num_iterations=steps))


def plan(data: Path, output: Path, settings: tyro.conf.OmitArgPrefixes[Settings]) -> None:
    """Divide a capture into blocks, and write plan.json and a map of them. Trains nothing.

    Args:
        data: The capture: a folder with images/ and a COLMAP model in sparse/.
        output: The folder for the plan. `ns-train urban-gs --plan` trains it.
    """
    from ugs_nerfstudio.render.backends import default_device
    from ugs_nerfstudio.run.planning import describe, plan_run

    if (output / "config.yml").exists():
        raise UserError(f"{output} holds a run, which a new plan would spoil. Choose another --output.")
    run = plan_run(output, data, settings, default_device())
    print(f"{describe(run)}\nWrote {run.plan_path} and {run.map_path}")


def merge(run: tyro.conf.Positional[Path]) -> None:
    """Merge the finished blocks of a run and score the scene. ns-train does this by itself.

    Args:
        run: The run's folder.
    """
    from ugs_nerfstudio.render.backends import default_device
    from ugs_nerfstudio.run.finishing import finish_run, summary
    from ugs_nerfstudio.run.folder import Run

    opened = Run.open(run)
    print(summary(opened, finish_run(opened, default_device())))


def export(
    run: tyro.conf.Positional[Path],
    output: Path,
    format: Literal["ply"] = "ply",  # noqa: A002
    frame: Literal["local", "source"] = "local",
) -> None:
    """Write the merged scene, with a JSON file beside it that gives its transform.

    Args:
        run: The run's folder.
        output: The file to write.
        format: The kind of file.
        frame: local is z-up and centred on the site. source is the frame of the input poses.
    """
    from ugs_nerfstudio.deliver.export import export_ply, record_path
    from ugs_nerfstudio.run.folder import Run

    opened = Run.open(run)
    if output.suffix.lower() != f".{format}" or output.is_dir():
        raise UserError(f"--output {output} must name a .{format} file.")
    if opened.owns(output) or opened.owns(record_path(output)):
        raise UserError(f"--output {output} would replace a file of the run. Choose another name.")
    scene = opened.scene()
    record = export_ply(scene, opened.plan, frame, output)
    print(f"Wrote {scene.count:,} splats to {output}, and its transform to {record_path(output)}")
    if record.offset.any():
        print(f"Add {record.offset.tolist()} to get source coordinates, which float32 would round.")


def main() -> None:
    log_to_terminal()
    with short_errors():
        tyro.extras.subcommand_cli_from_dict(
            {command.__name__: command for command in (demo, plan, merge, export)},
            description="Plan, merge and export splat scenes. `ns-train urban-gs` trains them.",
        )
