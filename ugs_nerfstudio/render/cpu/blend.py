"""Blend footprints into pixels, tile by tile, and carry the pixels' gradients back to them.

One vector is a quad of 4 x 4 pixels, and a splat visits only the quads that its ellipse touches. A pixel
that is finished, or outside the picture, holds a negative transmittance.
"""

from typing import NamedTuple

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from ugs_nerfstudio.kernels.jit import inline, kernel, task
from ugs_nerfstudio.kernels.lanes import (
    Lanes,
    Triple,
    absolute,
    any_lane,
    clamp,
    dot,
    exp2,
    floor,
    lane_numbers,
    maximum,
    minimum,
    pack_bytes,
    spread,
    sqrt,
    times_power_of_two,
    where,
)
from ugs_nerfstudio.kernels.memory import (
    QUAD,
    Stack,
    claim,
    load_quad,
    prefetch,
    spread_from,
    stack,
    store,
    store_quad,
    sum_each,
)
from ugs_nerfstudio.render.constants import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from ugs_nerfstudio.render.cpu.layout import (
    ALPHA_PLANE,
    COLOUR,
    DEPTH,
    DEPTH_PLANE,
    OPACITY,
    QUADS,
    REACH,
    TILE,
    TILE_QUADS,
    TURN,
    UX,
    UY,
    VY,
    X,
    Y,
)

LOOK_AHEAD = 8

_QUAD_CORNERS = QUAD * np.array([(k % TILE_QUADS, k // TILE_QUADS) for k in range(QUADS)], np.float32)


class _Footprint(NamedTuple):
    """One splat in every lane, with u and v at the pixels of the tile's first quad."""

    u: Lanes
    v: Lanes
    ux: Lanes
    uy: Lanes
    vy: Lanes
    opacity: Lanes
    colour: Triple
    depth: Lanes


@inline
def _field(footprints: np.ndarray, splat: int, column: int) -> Lanes:
    return spread_from(footprints, (splat, column))


@inline
def _footprint(footprints: np.ndarray, splat: int, x: Lanes, y: Lanes) -> _Footprint:
    dx, dy = x - _field(footprints, splat, X), y - _field(footprints, splat, Y)
    ux, uy, vy = _field(footprints, splat, UX), _field(footprints, splat, UY), _field(footprints, splat, VY)
    red, green = _field(footprints, splat, COLOUR), _field(footprints, splat, COLOUR + 1)
    colour = red, green, _field(footprints, splat, COLOUR + 2)
    opacity, depth = _field(footprints, splat, OPACITY), _field(footprints, splat, DEPTH)
    return _Footprint(ux * dx + uy * dy, vy * dy, ux, uy, vy, opacity, colour, depth)


@inline
def _quads_touched(footprints: np.ndarray, splat: int, left: int, top: int) -> int:
    """A bit for each quad of the tile. Each lane finds the ellipse's span in one row of quads."""
    uy, vy = _field(footprints, splat, UY), _field(footprints, splat, VY)
    reach, turn = _field(footprints, splat, REACH), _field(footprints, splat, TURN)
    upper = QUAD * lane_numbers() + (spread(top) + 0.5 - _field(footprints, splat, Y))
    dy_left, dy_right = clamp(-turn, upper, upper + (QUAD - 1)), clamp(turn, upper, upper + (QUAD - 1))
    room_left, room_right = reach - vy * vy * dy_left * dy_left, reach - vy * vy * dy_right * dy_right
    centre = (_field(footprints, splat, X) - spread(left) + 0.5) / QUAD
    step = (1 / QUAD) / _field(footprints, splat, UX)
    first = floor(centre - (uy * dy_left + sqrt(maximum(room_left, 0))) * step)
    after = floor(centre - (uy * dy_right - sqrt(maximum(room_right, 0))) * step + (1 - 1 / QUAD))
    bits = times_power_of_two(1, clamp(after, 0, TILE_QUADS)) - times_power_of_two(
        1, clamp(first, 0, TILE_QUADS)
    )
    return pack_bytes(where(room_right >= 0, maximum(bits, 0), 0))


@inline
def _alpha(footprint: _Footprint, quad: int) -> tuple[Lanes, Lanes, Lanes]:
    x, y = spread_from(_QUAD_CORNERS, (quad, 0)), spread_from(_QUAD_CORNERS, (quad, 1))
    u, v = footprint.u + footprint.ux * x + footprint.uy * y, footprint.v + footprint.vy * y
    alpha = minimum(footprint.opacity * exp2(-(u * u) - v * v), MAX_ALPHA)
    return where(alpha >= MIN_ALPHA, alpha, 0), u, v


@inline
def _pass_through(clear: Stack, quad: int, alpha: Lanes) -> Lanes:
    """Dim a quad by one splat. Gives the transmittance in front of it, or zero where it is not blended."""
    before = clear[quad]
    after = before - before * alpha
    clear[quad] = where(after > MIN_TRANSMITTANCE, after, -absolute(before))
    return where(after > MIN_TRANSMITTANCE, before, 0)


@inline
def _tile_corner(tile: int, padded_width: int) -> tuple[int, int]:
    row, left = divmod(tile * TILE, padded_width)
    return left, row * TILE


@inline
def _corner(quad: int, left: int, top: int) -> tuple[int, int]:
    return left + quad % TILE_QUADS * QUAD, top + quad // TILE_QUADS * QUAD


@inline
def _open_tile(clear: Stack, left: int, top: int, width: int, height: int) -> tuple[Lanes, Lanes, int]:
    """Reset the transmittance. Gives the first quad's pixel centres, and the quads in the picture."""
    row = floor(lane_numbers() / QUAD)
    column = lane_numbers() - QUAD * row
    inside = 0
    for quad in range(QUADS):
        x, y = _corner(quad, left, top)
        clear[quad] = where((column < width - x) & (row < height - y), 1, -1)
        inside |= int(x < width and y < height) << quad
    return column + (left + 0.5), row + (top + 0.5), inside


@task
def _blend_tile(
    footprints: np.ndarray,
    entries: np.ndarray,
    background: np.ndarray,
    left: int,
    top: int,
    width: int,
    height: int,
    planes: np.ndarray,
    drawn: np.ndarray,
) -> None:
    for entry in range(len(entries)):
        prefetch(footprints, (entries[min(entry + LOOK_AHEAD, len(entries) - 1), 0], 0))
        drawn[entry] = _quads_touched(footprints, entries[entry, 0], left, top)

    clear, red, green, blue, depth = stack(QUADS), stack(QUADS), stack(QUADS), stack(QUADS), stack(QUADS)
    x, y, unfinished = _open_tile(clear, left, top, width, height)
    for quad in range(QUADS):
        red[quad] = green[quad] = blue[quad] = depth[quad] = spread(0)
    with_depth = len(planes) > DEPTH_PLANE
    for entry in range(len(entries)):
        if entry % 32 == 31:
            for quad in range(QUADS):
                unfinished &= ~(int(not any_lane(clear[quad] > 0)) << quad)
        quads = drawn[entry] & unfinished
        drawn[entry] = quads
        if not quads:
            continue
        footprint = _footprint(footprints, entries[entry, 0], x, y)
        while quads:
            quad = trailing_zeros(quads)
            quads &= quads - 1
            alpha = _alpha(footprint, quad)[0]
            weight = alpha * _pass_through(clear, quad, alpha)
            red[quad] += weight * footprint.colour[0]
            green[quad] += weight * footprint.colour[1]
            blue[quad] += weight * footprint.colour[2]
            if with_depth:
                depth[quad] += weight * footprint.depth

    for quad in range(QUADS):
        column, row = _corner(quad, left, top)
        uncovered = absolute(clear[quad])
        store_quad(planes, (0, row, column), red[quad] + uncovered * background[0])
        store_quad(planes, (1, row, column), green[quad] + uncovered * background[1])
        store_quad(planes, (2, row, column), blue[quad] + uncovered * background[2])
        store_quad(planes, (ALPHA_PLANE, row, column), 1 - uncovered)
        if with_depth:
            store_quad(planes, (DEPTH_PLANE, row, column), depth[quad])


@kernel
def blend(
    footprints: np.ndarray,
    first_entries: np.ndarray,
    entries: np.ndarray,
    background: np.ndarray,
    width: int,
    height: int,
    threads: int,
    planes: np.ndarray,
    drawn: np.ndarray,
) -> None:
    """Fill `planes`, which are padded to whole tiles, and note in `drawn` the quads of each entry."""
    queue = np.zeros(1, np.int64)
    for _thread in prange(threads):
        for _ in range(len(first_entries)):
            tile = claim(queue, (0,))
            if tile >= len(first_entries) - 1:
                break
            start, end = first_entries[tile], first_entries[tile + 1]
            left, top = _tile_corner(tile, planes.shape[2])
            _blend_tile(
                footprints, entries[start:end], background, left, top, width, height, planes, drawn[start:end]
            )


@task
def _unblend_tile(
    footprints: np.ndarray,
    entries: np.ndarray,
    drawn: np.ndarray,
    planes: np.ndarray,
    gradients: np.ndarray,
    left: int,
    top: int,
    width: int,
    height: int,
    sums: np.ndarray,
) -> None:
    """Replay the tile from the front. `behind` is the part of the loss owed to what is not yet blended."""
    clear, behind = stack(QUADS), stack(QUADS)
    d_red, d_green, d_blue, d_depth = stack(QUADS), stack(QUADS), stack(QUADS), stack(QUADS)
    x, y, _ = _open_tile(clear, left, top, width, height)
    with_depth = len(gradients) > DEPTH_PLANE
    for quad in range(QUADS):
        column, row = _corner(quad, left, top)
        d_red[quad] = load_quad(gradients, (0, row, column))
        d_green[quad] = load_quad(gradients, (1, row, column))
        d_blue[quad] = load_quad(gradients, (2, row, column))
        owed = spread(0)
        for plane in range(len(gradients)):
            # Alpha is one less the transmittance, and only that second part depends on the splats.
            value = load_quad(planes, (plane, row, column)) - (1 if plane == ALPHA_PLANE else 0)
            owed += value * load_quad(gradients, (plane, row, column))
        behind[quad] = where(clear[quad] > 0, owed, 0)
        if with_depth:
            d_depth[quad] = load_quad(gradients, (DEPTH_PLANE, row, column))

    for entry in range(len(entries)):
        ahead = min(entry + LOOK_AHEAD, len(entries) - 1)
        prefetch(footprints, (entries[ahead, 0], 0))
        prefetch(sums, (entries[ahead, 1], 0))
        quads = drawn[entry]
        if not quads:
            store(sums, (entries[entry, 1], 0), spread(0))
            continue
        footprint = _footprint(footprints, entries[entry, 0], x, y)
        g = g_u = g_v = g_uu = g_uv = g_vv = absolute_x = absolute_y = spread(0)
        g_red = g_green = g_blue = g_depth = weights = pixels = spread(0)
        while quads:
            quad = trailing_zeros(quads)
            quads &= quads - 1
            alpha, u, v = _alpha(footprint, quad)
            weight = alpha * _pass_through(clear, quad, alpha)
            own = dot(footprint.colour, (d_red[quad], d_green[quad], d_blue[quad]))
            if with_depth:
                own += footprint.depth * d_depth[quad]
                g_depth += weight * d_depth[quad]
            own *= weight
            rest = behind[quad] - own
            behind[quad] = rest
            d_log_alpha = where((weight > 0) & (alpha < MAX_ALPHA), own - rest * (alpha / (1 - alpha)), 0)
            d_u, d_v = d_log_alpha * u, d_log_alpha * v
            g, g_u, g_v = g + d_log_alpha, g_u + d_u, g_v + d_v
            g_uu, g_uv, g_vv = g_uu + d_u * u, g_uv + d_u * v, g_vv + d_v * v
            absolute_x += absolute(d_u)
            absolute_y += absolute(footprint.uy * d_u + footprint.vy * d_v)
            g_red += weight * d_red[quad]
            g_green += weight * d_green[quad]
            g_blue += weight * d_blue[quad]
            weights += weight
            pixels = where(weight > 0, pixels + 1, pixels)
        shape_sums = g, g_u, g_v, g_uu, g_uv, g_vv
        other_sums = g_red, g_green, g_blue, g_depth, absolute_x, absolute_y, weights, pixels
        store(sums, (entries[entry, 1], 0), sum_each(shape_sums + other_sums))


@kernel
def unblend(
    footprints: np.ndarray,
    first_entries: np.ndarray,
    entries: np.ndarray,
    drawn: np.ndarray,
    planes: np.ndarray,
    gradients: np.ndarray,
    width: int,
    height: int,
    threads: int,
    sums: np.ndarray,
) -> None:
    """Fill each slot's `sums` from the `gradients` in the first few of the `planes`."""
    queue = np.zeros(1, np.int64)
    for _thread in prange(threads):
        for _ in range(len(first_entries)):
            tile = claim(queue, (0,))
            if tile >= len(first_entries) - 1:
                break
            start, end = first_entries[tile], first_entries[tile + 1]
            left, top = _tile_corner(tile, planes.shape[2])
            _unblend_tile(
                footprints,
                entries[start:end],
                drawn[start:end],
                planes,
                gradients,
                left,
                top,
                width,
                height,
                sums,
            )
