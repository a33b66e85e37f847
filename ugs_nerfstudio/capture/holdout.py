"""Which photos are kept out of training, to score the scene on."""

import math
from pathlib import Path

from ugs_nerfstudio.errors import UserError, listing

USUAL_STRIDE = 8
MAX_BY_DEFAULT = 24


def held_out_names(names: list[str], holdout: str | None) -> set[str]:
    """`holdout` is a stride through the sorted names, 0 for none, or a file with a name on each line."""
    if holdout is None:
        return set(sorted(names)[:: max(USUAL_STRIDE, math.ceil(len(names) / MAX_BY_DEFAULT))])
    if holdout.isdecimal():
        return set(sorted(names)[:: int(holdout)]) if int(holdout) else set()
    listed = _listed_names(Path(holdout))
    if unknown := sorted(listed - set(names)):
        raise UserError(
            f"{holdout} names photos that the model does not have: {listing(unknown)}. "
            f"Write one name on each line, as the model does: {names[0]}"
        )
    return listed


def _listed_names(path: Path) -> set[str]:
    if not path.is_file():
        raise UserError(
            f"--holdout {path} is neither a whole number nor a file. Give a stride, 0 or a list of names."
        )
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(
            f"{path} is not UTF-8 text. Save it as UTF-8, with one photo name on each line."
        ) from None
    if not (names := {line.strip() for line in lines} - {""}):
        raise UserError(f"{path} names no photos. List some, or give --holdout 0 to train on all.")
    return names
