"""Recipes: YAML files that pick one unit for each slot."""

import dataclasses
import inspect
import typing
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import check_version
from ugs_nerfstudio.plan.planner import Planning
from ugs_nerfstudio.train.learner import Learning

DEFAULT_RECIPE = "urban-gs"


@dataclass(frozen=True)
class Recipe:
    planning: Planning
    learning: Learning


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("ugs_nerfstudio.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_recipe(name: str) -> dict[str, Any]:
    """The checked content of a shipped recipe or a file. A run stores it, out of reach of later edits."""
    shipped = shipped_recipes()
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise UserError(
            f"The recipe {name} is not a file. Give a YAML file, or one of: {', '.join(shipped)}."
        )
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or "version" not in content:
        raise UserError(f"{path} is not a recipe. Start from a copy of {shipped[DEFAULT_RECIPE]}.")
    check_version(content.pop("version"), path)
    build_recipe(content)
    return content


def build_recipe(content: dict[str, Any]) -> Recipe:
    return _build(Recipe, content, "recipe")


def _build(kind: Any, content: Any, place: str) -> Any:
    if not dataclasses.is_dataclass(kind) and not inspect.isabstract(kind):
        try:
            return msgspec.convert(content, kind, strict=False)  # YAML reads 1e-4 as text
        except msgspec.ValidationError as error:
            raise UserError(f"{place} cannot be {content!r}. {error}.") from None
    if not isinstance(content, dict):
        raise UserError(f"{place} must be a mapping of keys to values, not {content!r}.")
    content = dict(content)
    unit: Any = _chosen_unit(kind, content.pop("unit", None), place) if inspect.isabstract(kind) else kind
    slots = typing.get_type_hints(unit, include_extras=True)
    if wrong := [f"{key} is unknown" for key in content if key not in slots] + [
        f"{key} is missing" for key in slots if key not in content
    ]:
        raise UserError(f"In {place}, {' and '.join(wrong)}. Its keys are: {', '.join(slots)}.")
    return unit(**{key: _build(slot, content[key], f"{place}.{key}") for key, slot in slots.items()})


def _chosen_unit(slot: type, name: object, place: str) -> type:
    choices: list[type] = slot.__subclasses__()
    units = {unit.__name__: unit for unit in choices}
    if str(name) not in units:
        raise UserError(f"{place}.unit is {name}. Choose one of: {', '.join(units)}.")
    return units[str(name)]
