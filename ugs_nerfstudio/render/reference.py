"""The oracle: every splat against every pixel, in plain float64 torch with automatic gradients."""

import torch
from torch import Tensor

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.clusters import rows_of
from ugs_nerfstudio.render.constants import DILATION, JACOBIAN_MARGIN, MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from ugs_nerfstudio.render.interface import ImageGradients, Rendering, Request, SplatGradients
from ugs_nerfstudio.render.surface import planes_of
from ugs_nerfstudio.splats.splats import Splats


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    rows = splats.rows.detach().double()
    rotation, centre = rows.new_tensor(camera.rotation), rows.new_tensor(camera.centre)
    ids = rows_of(request.clusters, splats)
    ids = ids[(Splats(rows).means[ids] - centre) @ rotation[2] > request.near]
    seen = Splats(rows[ids].requires_grad_())

    rays = seen.means - centre
    depths = rays @ rotation[2]
    centres, covariances = _project(rays @ rotation.T, rotation @ seen.axes(), camera)
    offsets = centres[:, None, None] - pixel_centres(camera.width, camera.height).to(rows)
    weights = blend_weights(offsets, torch.linalg.inv(covariances), seen.opacities(), depths)

    alpha = weights.sum(0)
    background = rows.new_tensor(request.background)[:, None, None]
    colour = torch.einsum("nhw,nc->chw", weights, _colours(seen, rays)) + (1 - alpha) * background
    depth = torch.einsum("nhw,n->hw", weights, depths)

    surface_offsets = centres[:, None, None] - pixel_centres(camera.width, camera.height).to(rows)
    surface_weights = blend_weights(surface_offsets, torch.linalg.inv(covariances), seen.opacities(), depths)
    surface = torch.einsum("nhw,nc->chw", surface_weights, planes_of(seen, camera))

    def backward(gradients: ImageGradients) -> SplatGradients:
        images = colour, alpha, depth, surface
        pairs = zip(
            images, (gradients.colour, gradients.alpha, gradients.depth, gradients.surface), strict=True
        )
        loss = torch.stack([(image * weight).sum() for image, weight in pairs if weight is not None]).sum()
        inputs = [seen.rows, offsets, surface_offsets]
        row_gradients, offset_gradients, by_surface = torch.autograd.grad(
            loss, inputs, materialize_grads=True
        )
        return SplatGradients(
            ids=ids,
            rows=row_gradients.float(),
            screen=(offset_gradients + by_surface).sum((1, 2)).float(),
            absolute_screen=offset_gradients.abs().sum((1, 2)).float(),
            blend_weights=weights.detach().sum((1, 2)).float(),
            depths=depths.detach().float(),
            radii=(3 * torch.linalg.eigvalsh(covariances.detach())[:, 1].sqrt()).ceil().float(),
            pixel_counts=(weights > 0).sum((1, 2)).float() if request.pixel_counts else None,
        )

    return Rendering(
        colour.detach().float(),
        alpha.detach().float(),
        depth.detach().float() if request.depth else None,
        surface.detach().float() if request.surface else None,
        backward,
    )


def pixel_centres(width: int, height: int) -> Tensor:
    """[H, W, 2]"""
    return torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), dim=2) + 0.5


def blend_weights(offsets: Tensor, precisions: Tensor, opacities: Tensor, depths: Tensor) -> Tensor:
    """Alpha times transmittance [N, H, W], from each centre's offset to each pixel [N, H, W, 2]."""
    distances = torch.einsum("nhwi,nij,nhwj->nhw", offsets, precisions, offsets)
    alphas = (opacities[:, None, None] * torch.exp(-distances / 2)).clamp(max=MAX_ALPHA)
    order = depths.argsort(stable=True)
    alphas = torch.where(alphas >= MIN_ALPHA, alphas, 0)[order]
    behind = torch.cumprod(1 - alphas, dim=0)
    return torch.where(behind > MIN_TRANSMITTANCE, alphas * behind / (1 - alphas), 0)[order.argsort()]


def _project(points: Tensor, axes: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """Centres [N, 2] and covariances [N, 2, 2] in pixels, from points and axes in the camera's frame."""
    focal, principal, size = points.new_tensor(
        [[camera.fx, camera.fy], [camera.cx, camera.cy], [camera.width, camera.height]]
    )
    depths = points[:, 2:]
    centres = focal * points[:, :2] / depths + principal
    held = centres.clamp(-JACOBIAN_MARGIN * size, (1 + JACOBIAN_MARGIN) * size)
    jacobians = torch.cat(
        [torch.diag_embed(focal / depths), ((principal - held) / depths)[:, :, None]], dim=2
    )
    screen_axes = jacobians @ axes
    return centres, screen_axes @ screen_axes.mT + DILATION * torch.eye(2).to(points)


def _colours(splats: Splats, rays: Tensor) -> Tensor:
    functions = harmonics.basis(*torch.nn.functional.normalize(rays, dim=1).unbind(1))
    basis = torch.stack(functions[: splats.sh.shape[1]], dim=1)
    return (torch.einsum("nk,nkc->nc", basis, splats.sh) + harmonics.GREY).clamp(min=0)
