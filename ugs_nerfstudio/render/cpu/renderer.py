"""The CPU renderer: the order of the kernels and the arrays between them."""

import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.kernels.jit import thread_count
from ugs_nerfstudio.kernels.lanes import LANES
from ugs_nerfstudio.kernels.memory import round_up
from ugs_nerfstudio.render.constants import CLUSTER
from ugs_nerfstudio.render.cpu.binning import Bins, bin_splats
from ugs_nerfstudio.render.cpu.blend import blend, unblend
from ugs_nerfstudio.render.cpu.footprint import pack_view
from ugs_nerfstudio.render.cpu.layout import ALPHA_PLANE, COLOUR, DEPTH, DEPTH_PLANE, G_COLOUR, G_DEPTH, TILE
from ugs_nerfstudio.render.cpu.project import find_in_view, project
from ugs_nerfstudio.render.cpu.unproject import STATISTICS, unproject
from ugs_nerfstudio.render.interface import ImageGradients, Rendering, Request, SplatGradients
from ugs_nerfstudio.render.surface import planes_of
from ugs_nerfstudio.splats.splats import COLUMNS_PER_DEGREE, Splats


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    rows, view = splats.rows.detach().float().contiguous(), pack_view(camera, request.near)
    clusters = np.arange(-(-len(rows) // CLUSTER)) if request.clusters is None else request.clusters
    found, counts = np.empty((len(clusters), CLUSTER), np.int64), np.empty(len(clusters), np.int64)
    find_in_view(rows, clusters, view, found, counts)
    ids = found[np.arange(CLUSTER) < counts[:, None]]
    count = len(ids)

    footprints = torch.empty(round_up(count), LANES)
    boxes, keys = np.empty((count, 4), np.int16), np.empty(count, np.int64)
    project(rows, ids, view, footprints, boxes, keys)
    bins = bin_splats(
        boxes, keys, round_up(camera.width, TILE) // TILE, round_up(camera.height, TILE) // TILE
    )
    blended = _Blend(footprints, bins, camera, request.background, request.depth)
    surface = _Surface(rows, ids, footprints, bins, camera) if request.surface else None

    def backward(gradients: ImageGradients) -> SplatGradients:
        sums = blended.backward(gradients)
        by_planes = (
            surface.backward(gradients.surface, sums) if surface and gradients.surface is not None else None
        )
        row_gradients = torch.empty(len(footprints), rows.shape[1])
        statistics = torch.empty(STATISTICS, len(footprints))
        unproject(rows, ids, view, bins.first_slots, sums, row_gradients, statistics)
        if by_planes is not None:
            row_gradients[:count, :COLUMNS_PER_DEGREE] += by_planes
        blend_weights, pixel_counts, depths, radii = statistics[4:, :count]
        return SplatGradients(
            ids=torch.from_numpy(ids),
            rows=row_gradients[:count],
            screen=statistics[0:2, :count].T,
            absolute_screen=statistics[2:4, :count].T,
            blend_weights=blend_weights,
            depths=depths,
            radii=radii,
            pixel_counts=pixel_counts if request.pixel_counts else None,
        )

    picture = blended.picture
    depth = picture[DEPTH_PLANE] if request.depth else None
    return Rendering(picture[:3], picture[ALPHA_PLANE], depth, surface.picture if surface else None, backward)


class _Blend:
    """One pass over the tiles, and the way back."""

    def __init__(
        self, footprints: Tensor, bins: Bins, camera: Camera, background: tuple[float, ...], depth: bool
    ) -> None:
        self._tiles = footprints, bins.first_entries, bins.entries
        self._size = camera.width, camera.height
        self._planes = torch.empty(
            DEPTH_PLANE + depth, round_up(camera.height, TILE), round_up(camera.width, TILE)
        )
        self._drawn = np.empty(len(bins.entries), np.int64)
        blend(
            *self._tiles,
            np.array(background, np.float32),
            *self._size,
            thread_count(),
            self._planes,
            self._drawn,
        )
        self.picture = self._planes[:, : camera.height, : camera.width]

    def backward(self, gradients: ImageGradients) -> Tensor:
        """The sums of each slot."""
        given = {ALPHA_PLANE: gradients.alpha, DEPTH_PLANE: gradients.depth}
        extra = {plane: gradient for plane, gradient in given.items() if gradient is not None}
        if max(extra, default=0) >= len(self._planes):
            raise ValueError("A depth gradient needs a request for depth.")
        padded, (width, height) = torch.zeros_like(self._planes[: max(extra, default=2) + 1]), self._size
        padded[:3, :height, :width] = gradients.colour
        for plane, gradient in extra.items():
            padded[plane, :height, :width] = gradient
        sums = torch.empty(len(self._drawn), LANES)
        unblend(*self._tiles, self._drawn, self._planes, padded, *self._size, thread_count(), sums)
        return sums


class _Surface:
    """A second pass, with each splat's plane in the place of its colour and depth."""

    def __init__(self, rows: Tensor, ids: np.ndarray, footprints: Tensor, bins: Bins, camera: Camera) -> None:
        self._rows, self._bins = rows[:, :COLUMNS_PER_DEGREE][ids].requires_grad_(), bins
        with torch.enable_grad():
            self._planes = planes_of(Splats(self._rows), camera)
        footprints = footprints.clone()
        footprints[: len(ids), COLOUR : DEPTH + 1] = self._planes.detach()
        self._blend = _Blend(footprints, bins, camera, (0, 0, 0), depth=True)
        self.picture = self._blend.picture[[0, 1, 2, DEPTH_PLANE]]

    def backward(self, gradient: Tensor, sums: Tensor) -> Tensor:
        """Add the footprints' part to `sums`, and give the planes' part as the first columns of the rows."""
        own = self._blend.backward(ImageGradients(gradient[:3], depth=gradient[3]))
        sums[:, :G_COLOUR] += own[:, :G_COLOUR]
        offsets = torch.from_numpy(self._bins.first_slots)
        by_splat = torch.segment_reduce(own[:, G_COLOUR : G_DEPTH + 1], "sum", offsets=offsets)
        return torch.autograd.grad(self._planes, self._rows, by_splat)[0]
