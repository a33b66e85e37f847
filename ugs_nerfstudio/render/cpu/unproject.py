"""The backward pass of the projection: from each footprint's sums to the gradient of its splat."""

import numpy as np
from numba import prange

from ugs_nerfstudio.kernels.jit import inline, kernel, task
from ugs_nerfstudio.kernels.lanes import (
    LANES,
    Lanes,
    Triple,
    cross,
    dot,
    floor,
    mixed,
    scaled,
    spread,
    sqrt,
    where,
)
from ugs_nerfstudio.kernels.memory import (
    Stack,
    load,
    load_columns,
    set_triple,
    stack,
    store,
    store_columns,
    transpose,
    triple,
)
from ugs_nerfstudio.render.cpu.footprint import (
    Placement,
    Shape,
    View,
    basis,
    basis_gradient,
    colour_of,
    opacity_of,
    place,
    shape_on_screen,
    unpack_view,
    world_axes,
)
from ugs_nerfstudio.render.cpu.layout import (
    ABSOLUTE_X,
    ABSOLUTE_Y,
    BATCH,
    FALLOFF,
    G_COLOUR,
    G_DEPTH,
    G_U,
    G_UU,
    G_V,
    PIXELS,
    WEIGHT,
    G,
)
from ugs_nerfstudio.splats.splats import HARMONICS, LOG_SCALE, MEAN, OPACITY_LOGIT, QUATERNION

STATISTICS = 8
"""Screen gradient x and y, their absolute sums, blend weight, pixel count, depth and radius."""


@inline
def _screen_axes_gradient(out: Stack, shape: Shape, sums: Stack) -> tuple[Triple, Triple]:
    """Also sets the gradient in the log scales. Working in u and v keeps it accurate for needles."""
    g_uu, g_uv, g_vv = scaled(triple(sums, G_UU), spread(1 / FALLOFF**2))
    u, v = mixed(shape.x_axes, shape.ux, shape.y_axes, shape.uy), scaled(shape.y_axes, shape.vy)
    d_u, d_v = mixed(u, g_uu, v, g_uv), mixed(u, g_uv, v, g_vv)
    for k in range(3):
        out[LOG_SCALE + k] = d_u[k] * u[k] + d_v[k] * v[k]
    return scaled(d_u, shape.ux), mixed(d_u, shape.uy, d_v, shape.vy)


@inline
def _combined(axes: tuple[Triple, Triple, Triple], factors: Triple) -> Triple:
    return mixed(mixed(axes[0], factors[0], axes[1], factors[1]), spread(1), axes[2], factors[2])


@inline
def _set_quaternion_gradient(out: Stack, columns: Stack, torque: Triple) -> None:
    """A small turn t changes q by (0, t) * q / 2, which gives the gradient 2 (0, torque) * q / |q|^2."""
    w, vector = columns[QUATERNION], triple(columns, QUATERNION + 1)
    factor = 2 / (w * w + dot(vector, vector))
    out[QUATERNION] = -factor * dot(torque, vector)
    set_triple(out, QUATERNION + 1, mixed(torque, factor * w, cross(torque, vector), factor))


@inline
def _set_harmonics_gradient(out: Stack, columns: Stack, sums: Stack, ray: Triple, count: int) -> Triple:
    """Gives the gradient in the mean, which sets the direction that the colour is seen from."""
    nearness = 1 / sqrt(dot(ray, ray))
    x, y, z = direction = scaled(ray, nearness)
    functions = basis(x, y, z)
    red, green, blue = colour_of(columns, functions, count)
    d_red, d_green, d_blue = triple(sums, G_COLOUR)
    d_colour = where(red > 0, d_red, 0), where(green > 0, d_green, 0), where(blue > 0, d_blue, 0)
    d_functions = stack(LANES)
    for k in range(LANES):
        d_functions[k] = spread(0)
    for k in range(count):
        d_functions[k] = dot(d_colour, triple(columns, HARMONICS + 3 * k))
        set_triple(out, HARMONICS + 3 * k, scaled(d_colour, functions[k]))
    d_direction = basis_gradient(x, y, z, d_functions)
    return mixed(d_direction, nearness, direction, -nearness * dot(d_direction, direction))


@inline
def _mean_gradient(
    view: View, placement: Placement, d_centre: Triple, d_x_jacobian: Triple, d_y_jacobian: Triple
) -> Triple:
    """`d_centre` is the gradient in screen x, screen y and depth."""
    nearness = 1 / placement.depth
    d_x = (d_centre[0] - where(placement.x_is_free, dot(d_x_jacobian, view.forward) * nearness, 0)) * nearness
    d_y = (d_centre[1] - where(placement.y_is_free, dot(d_y_jacobian, view.forward) * nearness, 0)) * nearness
    d_size = dot(d_x_jacobian, placement.x_jacobian) + dot(d_y_jacobian, placement.y_jacobian)
    d_depth = d_centre[2] - d_size * nearness - d_x * (placement.x - view.cx) - d_y * (placement.y - view.cy)
    return _combined((view.right, view.down, view.forward), (d_x * view.fx, d_y * view.fy, d_depth))


@inline
def _radius(shape: Shape) -> Lanes:
    xx, xy, yy = shape.x_variance, dot(shape.x_axes, shape.y_axes), FALLOFF / (shape.vy * shape.vy)
    return -floor(-3 * sqrt((xx + yy) / 2 + sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)))


@inline
def _differentiate(out: Stack, columns: Stack, sums: Stack, view: View, count: int) -> tuple[Lanes, ...]:
    """Set the gradient columns of sixteen splats, and give their statistics."""
    placement, axes = place(columns, view), world_axes(columns)
    shape = shape_on_screen(axes, placement)
    d_x = shape.ux * sums[G_U] / FALLOFF
    d_y = (shape.uy * sums[G_U] + shape.vy * sums[G_V]) / FALLOFF

    d_x_axes, d_y_axes = _screen_axes_gradient(out, shape, sums)
    d_x_jacobian, d_y_jacobian = _combined(axes, d_x_axes), _combined(axes, d_y_axes)
    x_torque, y_torque = cross(d_x_jacobian, placement.x_jacobian), cross(d_y_jacobian, placement.y_jacobian)
    _set_quaternion_gradient(out, columns, mixed(x_torque, spread(1), y_torque, spread(1)))
    out[OPACITY_LOGIT] = sums[G] * (1 - opacity_of(columns))

    by_colour = _set_harmonics_gradient(out, columns, sums, placement.ray, count)
    by_place = _mean_gradient(view, placement, (d_x, d_y, sums[G_DEPTH]), d_x_jacobian, d_y_jacobian)
    set_triple(out, MEAN, mixed(by_place, spread(1), by_colour, spread(1)))

    absolute_x, absolute_y = shape.ux * sums[ABSOLUTE_X] / FALLOFF, sums[ABSOLUTE_Y] / FALLOFF
    return d_x, d_y, absolute_x, absolute_y, sums[WEIGHT], sums[PIXELS], placement.depth, _radius(shape)


@task
def _unproject_batch(
    rows: np.ndarray,
    ids: np.ndarray,
    packed_view: np.ndarray,
    first_slots: np.ndarray,
    slot_sums: np.ndarray,
    start: int,
    gradients: np.ndarray,
    statistics: np.ndarray,
) -> None:
    view, columns, out, sums = unpack_view(packed_view), stack(64), stack(64), stack(LANES)
    width = rows.shape[1]
    count = (width // LANES) ** 2
    for first in range(start, min(start + BATCH, len(ids)), LANES):
        for k in range(LANES):
            splat, total = min(first + k, len(ids) - 1), spread(0)
            for slot in range(first_slots[splat], first_slots[splat + 1]):
                total += load(slot_sums, (slot, 0))
            sums[k] = total
        transpose(sums, 0)
        load_columns(columns, rows, ids, first, width)
        for padding in range(HARMONICS + 3 * count, width):
            out[padding] = spread(0)
        for k, statistic in enumerate(_differentiate(out, columns, sums, view, count)):
            store(statistics, (k, first), statistic)
        store_columns(gradients, first, out)


@kernel
def unproject(
    rows: np.ndarray,
    ids: np.ndarray,
    packed_view: np.ndarray,
    first_slots: np.ndarray,
    slot_sums: np.ndarray,
    gradients: np.ndarray,
    statistics: np.ndarray,
) -> None:
    for batch in prange((len(ids) + BATCH - 1) // BATCH):
        start = np.int64(batch) * BATCH
        _unproject_batch(rows, ids, packed_view, first_slots, slot_sums, start, gradients, statistics)
