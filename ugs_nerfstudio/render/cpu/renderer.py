"""The CPU renderer: the order of the kernels and the arrays between them."""

import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.kernels.jit import thread_count
from ugs_nerfstudio.kernels.lanes import LANES
from ugs_nerfstudio.kernels.memory import round_up
from ugs_nerfstudio.render.cpu.binning import bin_splats
from ugs_nerfstudio.render.cpu.blend import blend, unblend
from ugs_nerfstudio.render.cpu.footprint import pack_view
from ugs_nerfstudio.render.cpu.layout import ALPHA_PLANE, DEPTH_PLANE, TILE
from ugs_nerfstudio.render.cpu.project import find_in_view, project
from ugs_nerfstudio.render.cpu.unproject import STATISTICS, unproject
from ugs_nerfstudio.render.interface import ImageGradients, Rendering, Request, SplatGradients
from ugs_nerfstudio.splats.splats import Splats


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    rows, view = splats.rows.detach().float().contiguous(), pack_view(camera, request.near)
    width, height = camera.width, camera.height
    in_view = np.empty(round_up(len(rows)), np.float32)
    find_in_view(rows, view, in_view)
    ids = np.flatnonzero(in_view[: len(rows)] > 0)
    count = len(ids)

    footprints = torch.empty(round_up(count), LANES)
    boxes, keys = np.empty((count, 4), np.int16), np.empty(count, np.int64)
    project(rows, ids, view, footprints, boxes, keys)

    planes = torch.empty(DEPTH_PLANE + request.depth, round_up(height, TILE), round_up(width, TILE))
    bins = bin_splats(boxes, keys, planes.shape[2] // TILE, planes.shape[1] // TILE)
    tiles = footprints, bins.first_entries, bins.entries
    drawn = np.empty(len(bins.entries), np.int64)
    blend(*tiles, np.array(request.background, np.float32), width, height, thread_count(), planes, drawn)

    def backward(gradients: ImageGradients) -> SplatGradients:
        sums = torch.empty(len(drawn), LANES)
        unblend(*tiles, drawn, planes, _as_planes(gradients, planes), width, height, thread_count(), sums)
        row_gradients = torch.empty(len(footprints), rows.shape[1])
        statistics = torch.empty(STATISTICS, len(footprints))
        unproject(rows, ids, view, bins.first_slots, sums, row_gradients, statistics)
        blend_weights, pixel_counts, depths = statistics[4:, :count]
        return SplatGradients(
            ids=torch.from_numpy(ids),
            rows=row_gradients[:count],
            screen=statistics[0:2, :count].T,
            absolute_screen=statistics[2:4, :count].T,
            blend_weights=blend_weights,
            depths=depths,
            pixel_counts=pixel_counts if request.pixel_counts else None,
        )

    picture = planes[:, :height, :width]
    return Rendering(
        picture[:3], picture[ALPHA_PLANE], picture[DEPTH_PLANE] if request.depth else None, backward
    )


def _as_planes(gradients: ImageGradients, planes: Tensor) -> Tensor:
    """The gradients, padded as `planes` are. Planes after the last one given are left out."""
    given = {ALPHA_PLANE: gradients.alpha, DEPTH_PLANE: gradients.depth}
    extra = {plane: gradient for plane, gradient in given.items() if gradient is not None}
    if max(extra, default=0) >= len(planes):
        raise ValueError("A depth gradient needs a request for depth.")
    padded = torch.zeros_like(planes[: max(extra, default=2) + 1])
    _, height, width = gradients.colour.shape
    padded[:3, :height, :width] = gradients.colour
    for plane, gradient in extra.items():
        padded[plane, :height, :width] = gradient
    return padded
