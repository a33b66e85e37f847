"""Slow twins of gsplat's compiled calls, so that our CUDA back end's own code runs without a GPU."""

import inspect

import gsplat
import torch
from gsplat.cuda import _torch_impl

from ugs_nerfstudio.render.reference import blend_weights, pixel_centres


def fully_fused_projection(means, quats, scales, viewmats, Ks, width, height, eps2d, near_plane, **_):
    covariances = _torch_impl._quat_scale_to_covar_preci(quats.double(), scales.double(), True, False)[0]
    radii, *outputs, _ = _torch_impl._fully_fused_projection(
        means.double(), covariances, viewmats.double(), Ks.double(), width, height, eps2d, near_plane
    )
    return radii, *(output.float() for output in outputs), None


def spherical_harmonics(degrees_to_use, dirs, coeffs, **_):
    return _torch_impl._spherical_harmonics(degrees_to_use, dirs, coeffs) + 0 * dirs


def isect_tiles(means2d, radii, depths, tile_size, tile_width, tile_height, **_):
    """Gives the depths in place of sorted keys, and each splat's reachable pixels in place of entries."""
    tiles = pixel_centres(tile_width * tile_size, tile_height * tile_size) // tile_size
    centres, reach = means2d[0, :, None, None] / tile_size, radii[0, :, None, None, None] / tile_size
    return (
        None,
        depths[0],
        ((tiles >= (centres - reach).floor()) & (tiles < (centres + reach).ceil()) & (reach > 0)).all(3),
    )


def isect_offset_encode(isect_ids, **_):
    return isect_ids


def _weights(means2d, conics, opacities, image_width, image_height, isect_offsets, flatten_ids, **_):
    offsets = means2d[0, :, None, None].double() - pixel_centres(image_width, image_height)
    reached = torch.where(flatten_ids[:, :image_height, :image_width, None], offsets, 1e6)
    precisions = conics[0].double()[:, [0, 1, 1, 2]].unflatten(1, (2, 2))
    return blend_weights(reached, precisions, opacities[0].double(), isect_offsets).float(), offsets


def rasterize_to_pixels(colors, absgrad, **arguments):
    weights, offsets = _weights(**arguments)
    if absgrad:
        offsets.register_hook(
            lambda grad: setattr(arguments["means2d"], "absgrad", grad.abs().sum((1, 2)).float()[None])
        )
    return torch.einsum("nhw,nc->hwc", weights, colors[0])[None], weights.sum(0)[None, :, :, None]


def rasterize_to_indices_in_range(**arguments):
    return _weights(**arguments)[0].nonzero().unbind(1)


def install(monkeypatch):
    """Each twin is called through the real function's signature."""
    twins = (
        fully_fused_projection,
        spherical_harmonics,
        isect_tiles,
        isect_offset_encode,
        rasterize_to_pixels,
        rasterize_to_indices_in_range,
    )
    for twin in twins:
        signature = inspect.signature(getattr(gsplat, twin.__name__))

        def call(*arguments, twin=twin, signature=signature, **keywords):
            bound = signature.bind(*arguments, **keywords)
            bound.apply_defaults()
            return twin(**bound.arguments)

        monkeypatch.setattr(gsplat, twin.__name__, call)
