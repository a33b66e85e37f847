from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.run.recipe import build_recipe, overlaid, read_recipe, shipped_recipes
from ugs_nerfstudio.train.resolution import Halvings


def edited(tmp_path, old, new):
    text = shipped_recipes()["urban-gs"].read_text()
    assert old in text
    (tmp_path / "mine.yaml").write_text(text.replace(old, new, 1))
    return str(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("unit: KdTree", "unit: Octree", "partition.unit is Octree. Choose one of: .*KdTree"),
        (
            "ssim_weight",
            "sim_weight",
            "sim_weight is unknown and ssim_weight is missing. Its keys are: ssim_weight",
        ),
        ("overlap: 0.05", "overlap: -1", "partition.overlap cannot be -1"),
        ("overlap: 0.05", "overlap: wide", "partition.overlap cannot be 'wide'"),
        ("overlap: 0.05", "overlap: .nan", "partition.overlap cannot be nan"),
        ("unit: pixel", "unit: metre", "position_unit cannot be 'metre'.* one of: pixel, scene"),
        ("version: 1", "version: 1\nbase: mine.yaml", "its own base"),
        ("version: 1", "version: 9", "format version 9"),
        ("version: 1", "", "is not a recipe"),
        ("planning:", "planning: [", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        read_recipe(edited(tmp_path, old, new))


def test_a_number_may_have_an_exponent(tmp_path):
    recipe = build_recipe(read_recipe(edited(tmp_path, "overlap: 0.05", "overlap: 1e-2")))
    assert recipe.planning.partition.overlap == 0.01


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_is_the_same(tmp_path, encoding):
    text = shipped_recipes()["urban-gs"].read_text()
    (tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_recipe(str(tmp_path / "mine.yaml")) == read_recipe("urban-gs")


def test_a_recipe_lists_only_what_differs_from_its_base(tmp_path):
    changes = (
        "density: {growth: {threshold: 7}, thinning: null}, resolution: {unit: Halvings, doublings: [0.5]}"
    )
    (tmp_path / "mine.yaml").write_text(f"version: 1\nbase: urban-gs-spatial\nlearning: {{{changes}}}")
    mine, base = (
        build_recipe(read_recipe(name)).learning for name in (str(tmp_path / "mine.yaml"), "urban-gs-spatial")
    )
    density = replace(base.density, growth=replace(base.density.growth, threshold=7), thinning=None)
    assert mine == replace(base, density=density, resolution=Halvings((0.5,)))


def test_every_trial_of_the_ablation_is_a_valid_recipe_that_differs_from_the_others():
    trials = yaml.safe_load((Path(__file__).parents[1] / "benchmarks/ablations.yaml").read_text())
    built = set()
    for trial in trials.values():
        options = tuple(trial.pop(key, None) for key in ("blocks", "seed", "priors"))
        built.add((build_recipe(overlaid(read_recipe(trial.pop("base")), trial)), options))
    assert len(built) == len(trials)
