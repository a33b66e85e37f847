"""Rendering on an NVIDIA GPU with gsplat's kernels."""

import math
from dataclasses import dataclass

import gsplat
import numpy as np
import torch
from torch import Tensor

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.clusters import rows_of
from ugs_nerfstudio.render.constants import DILATION, MIN_ALPHA
from ugs_nerfstudio.render.interface import ImageGradients, Rendering, Request, SplatGradients
from ugs_nerfstudio.render.surface import planes_of
from ugs_nerfstudio.splats.splats import COLUMNS_PER_DEGREE, Splats

TILE = 16
GSPLAT_RADIUS_IN_SIGMAS = 3


@dataclass(frozen=True)
class _Projection:
    """As gsplat gives it, with a leading axis for the one camera."""

    radii: Tensor
    centres: Tensor
    depths: Tensor
    conics: Tensor


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    ids = rows_of(request.clusters, splats)
    if len(ids):
        with torch.no_grad():
            shapes = Splats(splats.rows[ids, :COLUMNS_PER_DEGREE])  # culling reads no harmonics
            ids = ids[_project(shapes, camera, request.near).radii[0] > 0]
    if not len(ids):
        return _blank(splats, camera, request)

    with torch.set_grad_enabled(request.gradients):
        seen = Splats(splats.rows[ids].requires_grad_(request.gradients))
        projection = _project(seen, camera, request.near)
        rays = seen.means - seen.rows.new_tensor(camera.centre)
        colours = (gsplat.spherical_harmonics(seen.degree, rays, seen.sh) + harmonics.GREY).clamp(min=0)
        # A channel of zeros changes no other gradient, and its own gradient is the blend weight.
        probe = colours.new_zeros(len(seen), 1, requires_grad=request.gradients)
        features = torch.cat([colours, *([projection.depths.T] if request.depth else []), probe], dim=1)
        opacities = seen.opacities()[None]
        tiling = (camera.width, camera.height, TILE, *_bin(projection, opacities.detach(), camera))
        planes, alphas = gsplat.rasterize_to_pixels(
            projection.centres,
            projection.conics,
            features[None],
            opacities,
            *tiling,
            absgrad=request.gradients,
        )
        planes, alpha = planes[0].permute(2, 0, 1), alphas[0, :, :, 0]
        colour = planes[:3] + (1 - alpha) * planes.new_tensor(request.background)[:, None, None]
        depth, probe_plane = planes[3], planes[-1]
        surface = None
        if request.surface:  # in a pass of its own, to stay out of the absolute gradient
            surface = gsplat.rasterize_to_pixels(
                projection.centres, projection.conics, planes_of(seen, camera)[None], opacities, *tiling
            )[0][0].permute(2, 0, 1)

    def count_pixels() -> Tensor:
        clear = torch.ones_like(alpha)[None]
        every_batch = (0, len(seen))
        hits, _, _ = gsplat.rasterize_to_indices_in_range(
            *every_batch, clear, projection.centres, projection.conics, opacities, *tiling
        )
        return torch.bincount(hits, minlength=len(seen)).float()

    def backward(gradients: ImageGradients) -> SplatGradients:
        pairs = [
            (colour, gradients.colour),
            (alpha, gradients.alpha),
            (depth, gradients.depth),
            (surface, gradients.surface),
            (probe_plane, torch.ones_like(alpha)),
        ]
        images, weights = zip(*(pair for pair in pairs if pair[1] is not None), strict=True)
        rows, screen, blend_weights = torch.autograd.grad(
            images, [seen.rows, projection.centres, probe], weights
        )
        return SplatGradients(
            ids=ids,
            rows=rows,
            screen=screen[0],
            absolute_screen=projection.centres.absgrad[0],  # type: ignore[attr-defined]
            blend_weights=blend_weights[:, 0],
            depths=projection.depths[0].detach(),
            radii=projection.radii[0].float(),
            pixel_counts=count_pixels() if request.pixel_counts else None,
        )

    return Rendering(
        colour.detach(),
        alpha.detach(),
        depth.detach() if request.depth else None,
        None if surface is None else surface.detach(),
        backward,
    )


def _project(splats: Splats, camera: Camera, near: float) -> _Projection:
    # The camera is moved to the origin first: far from it, float32 loses less this way.
    rotation = np.eye(4)
    rotation[:3, :3] = camera.rotation
    intrinsics = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
    radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        splats.means - splats.rows.new_tensor(camera.centre),
        None,
        splats.quaternions,
        splats.log_scales.exp(),
        splats.rows.new_tensor(rotation)[None],
        splats.rows.new_tensor(intrinsics)[None],
        camera.width,
        camera.height,
        eps2d=DILATION,
        near_plane=near,
    )
    return _Projection(radii, centres, depths, conics)


def _bin(projection: _Projection, opacities: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """Each tile's first entry, and the splat of each entry."""
    # gsplat's fixed radius clips opaque splats and wastes tiles on faint ones.
    reach = (2 * (opacities / MIN_ALPHA).clamp(min=1).log()).sqrt()
    radii = (projection.radii * reach / GSPLAT_RADIUS_IN_SIGMAS).ceil().int()
    across, down = math.ceil(camera.width / TILE), math.ceil(camera.height / TILE)
    _, keys, entries = gsplat.isect_tiles(projection.centres, radii, projection.depths, TILE, across, down)
    return gsplat.isect_offset_encode(keys, 1, across, down), entries


def _blank(splats: Splats, camera: Camera, request: Request) -> Rendering:
    """gsplat's kernels cannot be launched on nothing."""
    rows = splats.rows[:0]
    zeros = rows.new_zeros(camera.height, camera.width)
    colour = zeros + rows.new_tensor(request.background)[:, None, None]
    pairs, numbers = rows[:, :2], rows[:, 0]
    counts = numbers if request.pixel_counts else None
    gradients = SplatGradients(numbers.long(), rows, pairs, pairs, numbers, numbers, numbers, counts)
    surface = zeros.repeat(4, 1, 1) if request.surface else None
    return Rendering(colour, zeros, zeros if request.depth else None, surface, lambda _: gradients)
