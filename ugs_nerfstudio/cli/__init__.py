"""The `ugs` command. Each subcommand imports what it needs, so that `--help` is quick."""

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
    gc.set_threshold(20_000)  # collections during torch's import find next to nothing, and slow it
    log_to_terminal()
    with short_errors():
        tyro.extras.subcommand_cli_from_dict(
            {
                command.__name__: command
                for command in (demo, doctor, prepare, priors, plan, merge, export, view, evaluate)
            },
            description="Prepare, plan, export and view splat scenes. `ns-train urban-gs` trains them.",
        )
