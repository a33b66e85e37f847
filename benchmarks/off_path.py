"""How a scene holds up away from the flight path: `python -m benchmarks.off_path`."""

import tempfile
from pathlib import Path

import tyro

from benchmarks import quality, truth
from ugs_nerfstudio.errors import short_errors
from ugs_nerfstudio.town.capture import write_town
from ugs_nerfstudio.town.spec import TownSpec


def main(
    recipes: tuple[str, ...] = ("urban-gs", "splatfacto"),
    steps: int = 4000,
    town: TownSpec = TownSpec(exposure_drift=1),  # noqa: B008  # it is frozen
) -> None:
    """Train on a generated town, and compare with its true look and shape.

    Args:
        recipes: Shipped names or files.
        steps: For each of them.
        town: The town and its flight.
    """
    with tempfile.TemporaryDirectory() as folder:
        world = write_town(town, capture := Path(folder, "town"))
        for number, recipe in enumerate(recipes):
            result, run = quality.train(capture, Path(folder, str(number)), steps, "--recipe", recipe)
            print(f"{recipe}, {result}")
            print(f"  from low and aslant: {truth.off_path_scores(run, world, town)}")
            whole, surveyed = truth.floating_shares(run, world, town)
            print(f"  floating opacity: {whole:.3%} of all, {surveyed:.3%} over the surveyed square")


if __name__ == "__main__":
    with short_errors():
        tyro.cli(main)
