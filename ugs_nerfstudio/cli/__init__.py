"""The `ugs` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc

import tyro

from ugs_nerfstudio.cli.demo import demo
from ugs_nerfstudio.cli.doctor import doctor
from ugs_nerfstudio.cli.evaluate import evaluate
from ugs_nerfstudio.cli.export import export
from ugs_nerfstudio.cli.merge import merge
from ugs_nerfstudio.cli.plan import plan
from ugs_nerfstudio.cli.prepare import prepare
from ugs_nerfstudio.cli.priors import priors
from ugs_nerfstudio.cli.view import view
from ugs_nerfstudio.errors import short_errors
from ugs_nerfstudio.progress import log_to_terminal


def main() -> None:
    # Collections during torch's import and at the exit find next to nothing, and take most of a second.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    log_to_terminal()
    with short_errors():
        tyro.extras.subcommand_cli_from_dict(
            {
                command.__name__: command
                for command in (demo, doctor, prepare, priors, plan, merge, export, view, evaluate)
            },
            description="Prepare, plan, export and view splat scenes. `ns-train urban-gs` trains them.",
        )
