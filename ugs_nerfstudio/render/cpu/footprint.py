"""The geometry of sixteen splats in one view, shared by the forward and backward passes."""

from typing import NamedTuple

import numpy as np

from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.kernels.jit import inline
from ugs_nerfstudio.kernels.lanes import (
    Lanes,
    Mask,
    Triple,
    clamp,
    cross,
    dot,
    exp,
    maximum,
    mixed,
    scaled,
    spread,
    sqrt,
)
from ugs_nerfstudio.kernels.memory import Stack, spread_from, triple
from ugs_nerfstudio.render.constants import DILATION, JACOBIAN_MARGIN
from ugs_nerfstudio.render.cpu.layout import FALLOFF
from ugs_nerfstudio.splats.splats import HARMONICS, LOG_SCALE, MEAN, OPACITY_LOGIT, QUATERNION

basis = inline(harmonics.basis)
basis_gradient = inline(harmonics.basis_gradient)
GREY = harmonics.GREY


class View(NamedTuple):
    right: Triple
    down: Triple
    forward: Triple
    centre: Triple
    fx: Lanes
    fy: Lanes
    cx: Lanes
    cy: Lanes
    width: Lanes
    height: Lanes
    near: Lanes


class Placement(NamedTuple):
    """Where the centres fall, and how a small move in the world shifts them on the screen."""

    ray: Triple
    depth: Lanes
    x: Lanes
    y: Lanes
    x_is_free: Mask
    y_is_free: Mask
    x_jacobian: Triple
    y_jacobian: Triple


class Shape(NamedTuple):
    """The three axes as seen along screen x and y, and the ellipse that they make."""

    x_axes: Triple
    y_axes: Triple
    x_variance: Lanes
    ux: Lanes
    uy: Lanes
    vy: Lanes


def pack_view(camera: Camera, near: float) -> np.ndarray:
    lens = camera.fx, camera.fy, camera.cx, camera.cy, camera.width, camera.height, near
    return np.concatenate([camera.rotation.ravel(), camera.centre, lens], dtype=np.float32)


@inline
def _three(packed: np.ndarray, first: int) -> Triple:
    return spread_from(packed, (first,)), spread_from(packed, (first + 1,)), spread_from(packed, (first + 2,))


@inline
def unpack_view(packed: np.ndarray) -> View:
    fx, fy, cx = _three(packed, 12)
    cy, width, height = _three(packed, 15)
    right, down, forward, centre = _three(packed, 0), _three(packed, 3), _three(packed, 6), _three(packed, 9)
    return View(right, down, forward, centre, fx, fy, cx, cy, width, height, spread_from(packed, (18,)))


@inline
def place(columns: Stack, view: View) -> Placement:
    ray = mixed(triple(columns, MEAN), spread(1), view.centre, spread(-1))
    depth = dot(view.forward, ray)
    nearness = 1 / depth
    x = view.fx * dot(view.right, ray) * nearness + view.cx
    y = view.fy * dot(view.down, ray) * nearness + view.cy
    held_x = clamp(x, -JACOBIAN_MARGIN * view.width, (1 + JACOBIAN_MARGIN) * view.width)
    held_y = clamp(y, -JACOBIAN_MARGIN * view.height, (1 + JACOBIAN_MARGIN) * view.height)
    x_jacobian = mixed(view.right, view.fx * nearness, view.forward, (view.cx - held_x) * nearness)
    y_jacobian = mixed(view.down, view.fy * nearness, view.forward, (view.cy - held_y) * nearness)
    return Placement(ray, depth, x, y, held_x == x, held_y == y, x_jacobian, y_jacobian)


@inline
def world_axes(columns: Stack) -> tuple[Triple, Triple, Triple]:
    w, vector = columns[QUATERNION], triple(columns, QUATERNION + 1)
    x, y, z = vector
    xs, ys, zs = scaled(vector, 2 / (w * w + dot(vector, vector)))
    return (
        scaled((1 - y * ys - z * zs, x * ys + w * zs, x * zs - w * ys), exp(columns[LOG_SCALE])),
        scaled((x * ys - w * zs, 1 - x * xs - z * zs, y * zs + w * xs), exp(columns[LOG_SCALE + 1])),
        scaled((x * zs + w * ys, y * zs - w * xs, 1 - x * xs - y * ys), exp(columns[LOG_SCALE + 2])),
    )


@inline
def _along(axes: tuple[Triple, Triple, Triple], direction: Triple) -> Triple:
    return dot(axes[0], direction), dot(axes[1], direction), dot(axes[2], direction)


@inline
def shape_on_screen(axes: tuple[Triple, Triple, Triple], placement: Placement) -> Shape:
    x_axes, y_axes = _along(axes, placement.x_jacobian), _along(axes, placement.y_jacobian)
    xx, yy = dot(x_axes, x_axes) + DILATION, dot(y_axes, y_axes) + DILATION
    # xx * yy - xy * xy, without the subtraction that cancels for needles.
    area = cross(x_axes, y_axes)
    determinant = dot(area, area) + DILATION * (xx + yy - DILATION)
    ux = sqrt(FALLOFF * yy / determinant)
    return Shape(x_axes, y_axes, xx, ux, -ux * dot(x_axes, y_axes) / yy, sqrt(FALLOFF / yy))


@inline
def opacity_of(columns: Stack) -> Lanes:
    return 1 / (1 + exp(-columns[OPACITY_LOGIT]))


@inline
def colour_of(columns: Stack, functions: tuple[Lanes, ...], count: int) -> Triple:
    colour = spread(GREY), spread(GREY), spread(GREY)
    for k in range(count):
        colour = mixed(triple(columns, HARMONICS + 3 * k), functions[k], colour, spread(1))
    return maximum(colour[0], 0), maximum(colour[1], 0), maximum(colour[2], 0)
