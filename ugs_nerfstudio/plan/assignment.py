"""Ways to choose the photos that train a block."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ugs_nerfstudio.capture.loading import MIN_SIDE
from ugs_nerfstudio.capture.outlook import Outlook
from ugs_nerfstudio.capture.pixels import for_each
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.plan.survey import Survey
from ugs_nerfstudio.quantities import NonNegative, Share
from ugs_nerfstudio.render.backends import render
from ugs_nerfstudio.render.comparison import l1_and_ssim
from ugs_nerfstudio.render.interface import Request

HULL_POINTS = 3000
COMPARISON_WIDTH = 320


class ViewAssignment(ABC):
    @abstractmethod
    def views(self, survey: Survey, regions: list[Region]) -> np.ndarray:
        """[regions, photos], true where the photo trains the block."""


@dataclass(frozen=True)
class SharedPoints(ViewAssignment):
    """Keep a photo if the points that it shares with the block are a large part of either."""

    block_share: Share
    view_share: Share

    def views(self, survey: Survey, regions: list[Region]) -> np.ndarray:
        points = survey.capture.points
        inside = (region.contains(points.positions).astype(np.int32) for region in regions)
        shared, sizes = map(
            np.array, zip(*((points.sightings @ mask, mask.sum()) for mask in inside), strict=True)
        )
        chosen = (shared > self.block_share * sizes[:, None]) | (
            shared > self.view_share * points.sightings.sum(1)
        )
        # A wide view may pass neither test anywhere, and a small block may win no view.
        best = (shared == shared.max(axis=0)) | (shared == shared.max(axis=1, keepdims=True))
        return chosen | (best & (shared > 0))


@dataclass(frozen=True)
class ShownArea(ViewAssignment):
    """Keep a photo if the block fills enough of it. Bare ground and sky count, though they have no points.

    The block that owns a part of the sky then learns it from all photos, as it does its ground.
    """

    min_share: Share

    def views(self, survey: Survey, regions: list[Region]) -> np.ndarray:
        capture = survey.capture

        def shares(view: int) -> list[float]:
            camera, points = capture.photos[view].camera, capture.points.of_view(view)
            outlook = Outlook.of(camera, points, survey.viewing_distance, survey.far)
            return [outlook.cells_in(region).mean() for region in regions]

        shown = np.transpose(for_each(shares, range(len(capture.photos))))
        # A block may be small in every photo, and a wide photo may show many blocks that are each small.
        largest = np.minimum(shown.max(axis=0), shown.max(axis=1, keepdims=True))
        return shown > np.minimum(self.min_share, largest / 2)


@dataclass(frozen=True)
class Quota:
    """How many outside photos a block may add: the fewer points it has, the more. Paper A, equation 4."""

    least: NonNegative
    """This and `most` are shares of the cameras in one cell."""
    most: NonNegative

    def counts(self, point_counts: np.ndarray, cameras_per_cell: float) -> np.ndarray:
        sparseness = 1 - np.log1p(point_counts) / math.log1p(max(point_counts.max(), 1))
        return np.round(cameras_per_cell * (self.least + (self.most - self.least) * sparseness)).astype(int)


@dataclass(frozen=True)
class HullVisibility(ViewAssignment):
    """The block's own cameras, and the outside ones in which it looks largest."""

    min_cover: Share
    quota: Quota | None

    def views(self, survey: Survey, regions: list[Region]) -> np.ndarray:
        capture, rng = survey.capture, np.random.default_rng(0)
        points = [capture.points.positions[region.contains(capture.points.positions)] for region in regions]
        chosen = np.array([region.contains(capture.camera_centres()) for region in regions])
        limits = np.full(len(regions), len(capture.photos))
        if self.quota:
            limits = self.quota.counts(
                np.array([len(own) for own in points]), len(capture.photos) / len(regions)
            )
        for row, own, limit in zip(chosen, points, limits, strict=True):
            sample = rng.permutation(own)[:HULL_POINTS]
            covers = (
                np.array([hull_cover(photo.camera, sample, survey.near) for photo in capture.photos]) * ~row
            )
            best = np.argsort(-covers, kind="stable")[:limit]
            row[best[covers[best] > self.min_cover]] = True
        return chosen


def hull_cover(camera: Camera, points: np.ndarray, near: float) -> float:
    """The share of the picture inside the convex hull of the projected points."""
    pixels, depths = camera.project(points)
    if (depths > near).sum() < 3:
        return 0.0
    hull = cv2.convexHull((pixels[depths > near] / (camera.width, camera.height)).astype(np.float32))
    return float(cv2.intersectConvexConvex(hull, np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32))[0])


@dataclass(frozen=True)
class RemovalLoss(ViewAssignment):
    """The block's own cameras, and those whose view of the coarse model suffers without the block."""

    min_loss: Share
    """Of SSIM."""

    def views(self, survey: Survey, regions: list[Region]) -> np.ndarray:
        if survey.coarse is None:
            raise UserError(
                "RemovalLoss needs a coarse model. Fill the recipe's coarse slot, or pick other views."
            )
        chosen = np.array([region.contains(survey.capture.camera_centres()) for region in regions])
        cameras, request = [_small(photo.camera) for photo in survey.capture.photos], Request(survey.near)
        wholes = [
            (render(survey.coarse, camera, request).colour.clamp(0, 1) * 255).round().to(torch.uint8)
            for camera in cameras
        ]
        for row, region in zip(chosen, regions, strict=True):
            rest = survey.coarse[~region.contains(survey.coarse.means)]
            for view in np.flatnonzero(~row):
                without = render(rest, cameras[view], request).colour.clamp(0, 1)
                row[view] = bool(1 - l1_and_ssim(without, wholes[view], 1.0)[1] > self.min_loss)
        return chosen


def _small(camera: Camera) -> Camera:
    scale = min(COMPARISON_WIDTH / camera.width, 1)
    return camera.resized(round(camera.width * scale), max(round(camera.height * scale), MIN_SIDE))
