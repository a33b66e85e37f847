"""The papers' equations, against values worked out by hand or by a plain slow twin."""

import math
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands import train_in_process
from scenes import random_camera, random_splats

from ugs_nerfstudio.capture.capture import Capture, Photo, Points
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.depth_maps import pixel_rays
from ugs_nerfstudio.geometry.region import Contraction, Region
from ugs_nerfstudio.plan.assignment import HullVisibility, Quota, RemovalLoss, hull_cover
from ugs_nerfstudio.plan.partition import CameraGrid, ContractedGrid
from ugs_nerfstudio.plan.survey import Survey
from ugs_nerfstudio.priors.store import Prior
from ugs_nerfstudio.render.interface import SplatGradients
from ugs_nerfstudio.run.block_training import Watcher
from ugs_nerfstudio.run.recipe import build_recipe, read_recipe, shipped_recipes
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.train import geometry_losses as losses
from ugs_nerfstudio.train.division import CloneOrSplit
from ugs_nerfstudio.train.growth import DistanceWeightedGrowth, MeanGradientGrowth, PixelWeightedGrowth
from ugs_nerfstudio.train.population import Notes, Population
from ugs_nerfstudio.train.pruning import OpacityReset, Oversize
from ugs_nerfstudio.train.ration import MomentumRation
from ugs_nerfstudio.train.refiner import Refiner
from ugs_nerfstudio.train.resolution import CosineRamp, Halvings, SpectralRamp, spectral_energies
from ugs_nerfstudio.train.schedules import Rounds
from ugs_nerfstudio.train.scope import Scope, Sight
from ugs_nerfstudio.train.thinning import BlendWeightThinning, CellAdaptiveThinning

CAMERA = Camera(20, 10, 10.0, 10.0, 10.0, 5.0, np.eye(3), np.zeros(3))
SCOPE = Scope(np.zeros(3), 10.0)


def splats_at(means, scales=1.0, opacity=0.5):
    means = torch.tensor(means, dtype=torch.float32)
    ones = torch.ones(len(means))
    quaternions = torch.eye(4)[[0] * len(means)]
    log_scales = (torch.ones_like(means) * torch.tensor(scales)).log()
    return Splats.of(means, log_scales, quaternions, (ones * opacity).logit(), torch.ones(len(means), 1, 3))


def sight_of(splats, **statistics):
    fields = dict.fromkeys(("screen", "absolute_screen", "blend_weights", "depths", "radii", "pixel_counts"))
    fields["radii"] = torch.ones(len(splats))
    fields |= {name: torch.tensor(values, dtype=torch.float32) for name, values in statistics.items()}
    return Sight(
        splats,
        CAMERA,
        SplatGradients(torch.arange(len(splats)), torch.zeros_like(splats.rows), **fields),
        SCOPE,
    )


def looking_down(x, y, height=10.0):
    return Camera.looking_at(np.array([x, y, height]), np.array([x, y, 0.0]), np.array([0, 1, 0]), 40, 40, 20)


def survey_of(cameras, points, coarse=None):
    capture = Capture([], Path(), [Photo("", None, camera) for camera in cameras], Points(points, None, None))
    return Survey(capture, Region(-40, -20, 40, 20), 0.1, 10, 240, coarse)


def test_scene_length_is_the_radius_of_the_papers_or_the_extent_of_nerfstudio():
    centres = np.array([[3.0, 4, 7], [-3, -4, 7]])
    assert Scope.of(centres, "radius", 0).length == pytest.approx(5.5)
    assert Scope.of(centres, "extent", 0).length == 4
    assert Scope.of(centres[:1], "radius", 2).length == 2


@pytest.mark.parametrize("count", [2, 4, 6, 7])
def test_grid_cells_hold_equal_numbers_of_cameras(count):
    places = np.random.default_rng(count).normal(size=(84, 2)) ** 3
    survey = survey_of([looking_down(*place) for place in places], None)
    regions = CameraGrid(overlap=0.2).regions(survey, count)
    assert [region.contains(places).sum() for region in regions] == [84 // count] * count


def test_hull_cover_is_the_share_of_the_picture():
    square = np.array([[0.0, 0, 0], [5, 0, 0], [5, 5, 0], [0, 5, 0], [1, 1, 0]])  # the picture is 20 across
    assert hull_cover(looking_down(0, 0), square, 0.1) == pytest.approx(1 / 16)
    assert hull_cover(looking_down(0, 0), 100 * square, 0.1) == pytest.approx(1 / 4)
    assert hull_cover(looking_down(50, 0), square, 0.1) == 0


def test_the_quota_gives_sparse_blocks_more_photos_and_takes_the_best():
    assert Quota(least=0.5, most=2.5).counts(np.array([9999, 99, 0]), 10).tolist() == [5, 15, 25]
    points = np.array([[x, y, 0.0] for x in (-30, 0) for y in (-20, 20)])
    survey = survey_of(
        [looking_down(x, 0) for x in (-5, 4, 2, 3, 6)], points
    )  # covers 0.3, 0.4, 0.35 and 0.2
    assert HullVisibility(0.25, None).views(survey, [Region(x_max=1)]).tolist() == [[1, 1, 1, 1, 0]]
    assert HullVisibility(0.25, Quota(0.4, 1)).views(survey, [Region(x_max=1)]).tolist() == [[1, 0, 1, 1, 0]]


def test_contraction_keeps_the_box_and_brings_infinity_to_two():
    space = Contraction(np.array([10.0, 0, 0]), np.array([4.0, 2, 1]))
    points = np.array([[12.0, -2, 0], [18, 2, 0], [10, 1e9, 0], [14, 0, 4]])
    expected = [[0.5, -1], [1.5, 0.75], [0, 2], [1.75 / 4, 0]]
    np.testing.assert_allclose(space.apply(points), expected, atol=1e-8)
    np.testing.assert_allclose(space.apply(torch.tensor(points)), expected, atol=1e-8)
    np.testing.assert_allclose(space.undo(np.array(expected[:2])), points[:2, :2])


@pytest.mark.parametrize("count", [2, 6, 12])
def test_contracted_cells_own_every_position_once(count):
    probes = np.random.default_rng(0).normal(size=(2000, 3)) * np.logspace(0, 9, 2000)[:, None]
    regions = ContractedGrid(overlap=0.05, foreground=0.5).regions(
        survey_of([looking_down(0, 0)], probes), count
    )
    assert len(regions) == count
    assert np.all(sum(region.contains(probes) for region in regions) == 1)


def test_a_photo_joins_a_block_whose_removal_spoils_it():
    coarse = splats_at([[x, y, 0] for x in range(-30, 31, 2) for y in range(-10, 11, 2)], opacity=0.9)
    survey = survey_of([looking_down(x, 0) for x in (-5, 4, 25)], None, coarse)
    assert RemovalLoss(min_loss=0.08).views(survey, [Region(x_max=0)]).tolist() == [[1, 1, 0]]


def test_growth_evidence_by_hand():
    splats = splats_at([[0, 0, 19], [0, 30, 40]])
    # The picture is 20 x 10, so these are 5 and 10 long in coordinates from -1 to 1.
    sight = sight_of(
        splats,
        screen=[[0.3, 0.8]] * 2,
        absolute_screen=[[0.6, 1.6]] * 2,
        depths=[1.15, 40],
        pixel_counts=[8, 3],
    )
    expected = {
        MeanGradientGrowth(0, absolute=False): ([5, 5], [1, 1]),
        MeanGradientGrowth(0, absolute=True): ([10, 10], [1, 1]),
        DistanceWeightedGrowth(0): ([5, (50 / 10 - 1) * 10], [1, 1]),
        PixelWeightedGrowth(0, near_share=0.23): ([8 * 0.5**2 * 5, 3 * 5], [8, 3]),
    }
    for unit, values in expected.items():
        np.testing.assert_allclose(torch.stack(unit.evidence(sight)), values, rtol=1e-5)


def test_small_splats_are_cloned_and_large_ones_sampled():
    parents = splats_at([[1, 2, 3]] * 4001, [[0.05] * 3] + [[3, 1, 0.5]] * 4000)
    one, other = CloneOrSplit(clone_below=0.01, shrink=1.6).children(parents, SCOPE, np.random.default_rng(0))
    assert torch.equal(one.rows[0], parents.rows[0])
    torch.testing.assert_close(other.log_scales[1].exp(), torch.tensor([3, 1, 0.5]) / 1.6)
    np.testing.assert_allclose(
        (one.means - other.means)[1:].std(dim=0), np.array([3, 1, 0.5]) * 2**0.5, rtol=0.05
    )


def test_oversize_rules_apply_in_their_own_spans():
    unit = Oversize(drop_from=0.1, max_size=0.5, screen_until=0.2, split_screen=0.05, drop_screen=0.15)
    splats, screen = splats_at([[0, 0, 0]] * 3, [[6] * 3, [1] * 3, [1] * 3]), torch.tensor([0.01, 0.1, 0.2])
    found = [
        (unit.removed(splats, screen, SCOPE, at).tolist(), unit.divided(screen, at).tolist())
        for at in (0.05, 0.15, 0.3)
    ]
    assert found == [([0, 0, 0], [0, 1, 1]), ([1, 0, 1], [0, 1, 1]), ([1, 0, 0], [0, 0, 0])]


def test_the_rest_after_a_reset_leaves_time_to_grow_with_thousands_of_views():
    reset = OpacityReset(times=(0.1, 0.2), opacity=0.2, rest_passes=1.5)
    assert reset.rests(30_000, 100) == [range(3000, 3151), range(6000, 6151)]
    assert reset.rests(30_000, 5000)[0] == range(3000, 4501)
    splats = splats_at([[0, 0, 0]] * 2, opacity=torch.tensor([0.1, 0.9]))
    reset.apply(splats)
    assert splats.opacities().tolist() == pytest.approx([0.1, 0.2])


def test_blend_weight_scores_match_a_plain_twin():
    rng = np.random.default_rng(0)
    splats, weights = random_splats(rng, random_camera(rng), count=50), rng.random((12, 50))
    unit, merits = BlendWeightThinning((), 0.2, best_views=5, volume_power=0.1), torch.zeros(50, 5)
    for view in weights:
        merits = unit.merits(merits, sight_of(splats, blend_weights=view).gradients)
    volumes = splats.log_scales.exp().prod(dim=1).numpy()
    term = np.minimum(volumes / np.quantile(volumes, 0.9, method="inverted_cdf"), 1) ** 0.1
    np.testing.assert_allclose(
        unit.scores(splats, merits), np.sort(weights, axis=0)[-5:].mean(axis=0) * term, rtol=1e-5
    )


def test_cell_adaptive_scores_match_a_plain_twin():
    rng = np.random.default_rng(1)
    splats, hits = random_splats(rng, random_camera(rng), count=90), rng.integers(0, 50, (3, 90))
    unit, merits = CellAdaptiveThinning((), 0.2, cell_factor=2.5, volume_power=0.5), torch.zeros(90, 1)
    for view in hits:
        merits = unit.merits(merits, sight_of(splats, pixel_counts=view).gradients)
    means, volumes = splats.means.numpy(), splats.log_scales.exp().prod(dim=1).numpy()
    cells = (means - means.min(axis=0)) // (2.5 * (np.ptp(means, axis=0).prod() / 90) ** (1 / 3))
    typical = [
        np.quantile(volumes[(cells == cell).all(axis=1)], 0.9, method="inverted_cdf") for cell in cells
    ]
    expected = (
        hits.sum(0) / hits.sum(0).max() * splats.opacities().numpy() * np.minimum(volumes / typical, 1) ** 0.5
    )
    np.testing.assert_allclose(unit.scores(splats, merits), expected, rtol=1e-5)


def test_thinning_drops_the_least_of_the_splats_that_a_photo_has_in_its_picture():
    splats = splats_at([[0, 0, 5], [1, 0, 5], [2, 0, 5], [3, 0, 5], [6, 0, 5]])  # the picture ends at 5
    population = Population(splats, Notes.fresh(splats, torch.zeros(5, dtype=torch.bool), torch.ones(5), 1))
    density = replace(
        build_recipe(read_recipe("3dgs")).learning.density,
        rounds=Rounds(0, 0, 1, 0, 0),
        thinning=BlendWeightThinning((1,), 0.5, best_views=1, volume_power=0),
    )
    refiner = Refiner(density, SimpleNamespace(views=1), population, horizon=1)
    refiner.after_step(1, sight_of(splats, blend_weights=[9, 2, 3, 8, 1]), scale=1)
    assert population.splats.means[:, 0].tolist() == [0, 3, 6]


def test_the_ration_by_hand():
    ration = MomentumRation(start_factor=10, decay=0.98, gain=1, max_growth=0.2)
    assert (ration.target(1000, 5), ration.target(1000, 120)) == (1000, 1100)
    assert [ration.limit(100, 1700, 10_000, 0.25, at) for at in (0, 0.5, 1)] == [200, 300, 500]
    assert ration.limit(100, 1700, 150, 1, 1) == 180


def test_resolution_schedules_by_hand():
    cosine, halvings = CosineRamp(start_scale=0.3, until=0.5).scales(None), Halvings((0.1, 0.2)).scales(None)
    assert [cosine(at) for at in (0, 0.25, 0.5, 0.9)] == pytest.approx([0.3, 0.65, 1, 1])
    assert [halvings(at) for at in (0, 0.1, 0.2)] == [0.25, 0.5, 1]
    # The energy doubles from each size to the next, so the last three are evenly spaced in time.
    spectral = SpectralRamp(start_energy=0.25, max_shrink=8, until=0.5)
    ramp = spectral.ramp(np.array([0.125, 0.2, 0.7, 1]), np.array([1.0, 2, 4, 8]))
    assert [ramp(at) for at in (0, 0.25, 0.5)] == pytest.approx([0.2, 0.7, 1])
    assert spectral.ramp(np.array([0.125, 1]), np.array([7.0, 8]))(0) == 0.125


def test_a_wave_counts_from_the_size_that_can_hold_it():
    wave = (1 + torch.cos(2 * math.pi * 6 * torch.arange(32) / 32)).expand(1, 16, 32)  # needs 12 of 32 pixels
    np.testing.assert_allclose(spectral_energies(wave, np.array([0.3, 0.4])), [512, 1024], rtol=1e-4)


def test_the_position_rate_is_held_while_photos_are_small():
    rates = build_recipe(read_recipe("urban-gs-scheduled")).learning.rates
    start = rates.decay_start(lambda progress: 0.25 if progress < 0.2 else 1)
    found = [rates.of_columns(at, start, 0)[0].item() for at in (0, 0.2, 0.7)]
    assert found == pytest.approx(
        [rates.position, rates.position, rates.position * rates.position_decay**0.5]
    )


def plane_maps(normal, distance):
    """A rendering of the plane normal . p + distance = 0."""
    normal = torch.tensor(normal)[:, None, None].expand(3, 10, 20)
    depth = distance / -(normal * pixel_rays(CAMERA, "cpu")).sum(dim=0)
    return losses.Maps(
        torch.ones(10, 20), depth, torch.cat([normal, torch.full((1, 10, 20), distance)]), CAMERA
    )


def prior_of(maps):
    return Prior(1 / maps.plane_depth, maps.planes[:3], torch.ones(10, 20))


def test_pearson_loss_is_one_less_the_correlation_whatever_the_priors_scale():
    maps, other = (
        plane_maps([0.28, 0, -0.96], 5.0),
        torch.rand(10, 20, generator=torch.Generator().manual_seed(0)),
    )
    unit, inverse = losses.PearsonDepth(1, 1), 1 / maps.centre_depth
    assert unit.value(maps, replace(prior_of(maps), inverse_depth=7 * inverse + 3)) == pytest.approx(
        0, abs=1e-5
    )
    expected = 1 - np.corrcoef(inverse.flatten(), (inverse + other).flatten())[0, 1]
    assert unit.value(maps, replace(prior_of(maps), inverse_depth=inverse + other)) == pytest.approx(
        expected, 1e-4
    )


@pytest.mark.parametrize("unit", [losses.RenderedNormal(1, 1), losses.DepthNormal(1, 1)])
def test_normal_losses_by_hand(unit):
    tilted, facing = plane_maps([0.28, 0, -0.96], 5.0), plane_maps([0.0, 0, -1], 5.0)
    assert unit.value(tilted, prior_of(tilted)) == pytest.approx(0, abs=1e-4)
    assert unit.value(tilted, prior_of(facing)) == pytest.approx(0.28 + 0.04 + (1 - 0.96), 1e-3)


@pytest.mark.parametrize("size", [1.0, 1000.0])
def test_the_inverse_depth_loss_by_hand_at_any_scene_scale(size):
    unit = losses.ConfidentInverseDepth(1, 1, slope_tolerance=0.01, error_tolerance=0.1)
    prior = prior_of(plane_maps([0.0, 0, -1], 5 * size))
    assert unit.value(plane_maps([0.0, 0, -1], 4 * size), prior) == pytest.approx(0.25 * math.exp(-2.5), 1e-3)
    left, right = plane_maps([0.28, 0, -0.96], 5 * size), plane_maps([-0.28, 0, -0.96], 5 * size)
    assert unit.value(left, prior_of(right)) < 1e-20


def test_flattening_matches_autograd():
    rng = np.random.default_rng(0)
    splats = random_splats(rng, random_camera(rng))
    sight, rows = sight_of(splats), splats.rows.clone().requires_grad_()
    losses.Flattening(weight=6).add_gradients(sight, photo_share=0.5)
    (3 * Splats(rows).log_scales.exp().amin(dim=1).mean() / SCOPE.length).backward()
    torch.testing.assert_close(sight.gradients.rows, rows.grad, atol=1e-9, rtol=1e-5)


class Events(Watcher):
    """Notes, for the first block, which scheduled events left their mark."""

    def __init__(self):
        self.fired, self.planned = set(), set()

    @contextmanager
    def stepping(self, learner):
        before, degree = len(learner.population), learner.population.splats.degree
        yield
        if learner.task.seed[1]:
            return
        step, refiner, splats = learner.steps_done, learner.refiner, learner.population.splats
        density = learner.units.density
        self.planned = {"growth", *(name for name in ("thinning", "reset") if getattr(density, name))}
        marks = {
            "growth": step in refiner.rounds and len(splats) > before,
            "thinning": step in refiner.thinnings and len(splats) < before,
            "reset": step in refiner.resets and splats.opacities().max() <= density.reset.opacity + 1e-6,
        }
        self.fired |= {name for name, marked in marks.items() if marked}
        self.degree = max(degree, splats.degree)


@pytest.mark.parametrize("recipe", sorted(set(shipped_recipes()) - {"splatfacto-stock"}))
def test_every_scheduled_event_fires_in_a_short_run(capture, tmp_path, recipe):
    events = Events()
    settings = {"recipe": recipe, "blocks": 2, "downscale": 2, "max_num_iterations": 300}
    settings["max_splats"] = 20_000 if "published" in recipe else None  # they would grow for a minute
    run, metrics = train_in_process(capture, tmp_path, events, **settings)
    assert events.fired == events.planned
    assert events.degree == len(run.recipe.learning.harmonics.rises)
    assert run.coarse_path.exists() == ("surface" in recipe)
    assert metrics.held_out.psnr > 15


@pytest.mark.parametrize(
    ("recipe", "steps", "rounds"),
    [
        ("splatfacto-stock", 30_000, range(600, 15_000, 100)),
        ("urban-gs-spatial-published", 60_000, range(10_000, 40_001, 200)),
        ("urban-gs-scheduled-published", 35_000, range(1000, 17_501, 150)),
    ],
)
def test_full_length_recipes_keep_the_published_timing(recipe, steps, rounds):
    learning = build_recipe(read_recipe(recipe)).learning
    assert learning.effort.steps(400) == steps
    np.testing.assert_allclose(learning.density.rounds.steps(steps, 400), rounds, atol=2)


@pytest.mark.parametrize("paper", ["spatial", "scheduled", "surface"])
def test_full_length_recipes_take_none_of_the_help_that_short_runs_get(paper):
    ours, plain = (
        build_recipe(read_recipe(name)).learning for name in (f"urban-gs-{paper}-published", "3dgs")
    )
    assert (ours.holes, ours.framing, ours.limits, ours.background) == (None, None, None, plain.background)
    assert replace(ours.seeding, flatness=1) == plain.seeding
    assert (ours.rates.rotation, ours.rates.colour) == (plain.rates.rotation, plain.rates.colour)
    assert ours.rates.log_scale == plain.rates.log_scale * (0.8 if paper == "surface" else 1)
