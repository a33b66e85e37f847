"""Divide a capture into blocks."""

from dataclasses import dataclass

import numpy as np

from ugs_nerfstudio.capture.capture import Capture
from ugs_nerfstudio.capture.exposure import Appearance
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.plan.assignment import ViewAssignment
from ugs_nerfstudio.plan.context import Context
from ugs_nerfstudio.plan.partition import Partition
from ugs_nerfstudio.plan.plan import Block

MIN_BLOCK_POINTS = 16


@dataclass(frozen=True)
class Planning:
    """The units of a recipe that make a plan."""

    appearance: Appearance
    partition: Partition
    views: ViewAssignment
    context: Context


def plan_blocks(capture: Capture, planning: Planning, count: int) -> list[Block]:
    positions = capture.points.positions
    training = np.flatnonzero([not photo.held_out for photo in capture.photos])
    too_many = UserError(
        f"{count} blocks are too many for {len(training)} training photos and {len(positions)} points. "
        "Lower --blocks or, if memory chose the number, raise --downscale or --max-memory."
    )
    if count > min(len(training), len(positions) // MIN_BLOCK_POINTS):
        raise too_many
    capture, bounds = capture.with_only(training.tolist()), capture.bounds()
    owned = planning.partition.regions(capture, count)
    trained = [region.grown(planning.partition.overlap * region.within(bounds).size()) for region in owned]
    # Textured ground has more points than bare ground, so each photo's pixels are spread over its own.
    sightings = capture.points.sightings
    area_of_points = (photo_areas(capture) / sightings.sum(axis=1).clip(min=1)) @ sightings
    area_of_points /= area_of_points.sum() or 1
    blocks = [
        Block(region, wider, training[chosen].tolist(), float(area_of_points @ region.contains(positions)))
        for region, wider, chosen in zip(owned, trained, planning.views.views(capture, trained), strict=True)
    ]
    if len(blocks) < count or not all(block.views and block.share for block in blocks):
        raise too_many
    return blocks


def photo_areas(capture: Capture) -> np.ndarray:
    """The pixels of each photo, divided by how many photos show the same ground."""
    positions = capture.points.positions
    sample = positions[np.random.default_rng(0).permutation(len(positions))[:2000]]
    seen = np.array([photo.camera.sees(sample) for photo in capture.photos])
    shares = (seen / seen.sum(axis=0).clip(min=1)).sum(axis=1) / seen.sum(axis=1).clip(min=1)
    return shares * [photo.camera.width * photo.camera.height for photo in capture.photos]
