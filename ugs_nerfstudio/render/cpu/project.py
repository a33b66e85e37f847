"""From splats to footprints: find those that a view sees, then project and shade them."""

import numpy as np
from numba import prange

from ugs_nerfstudio.kernels.jit import inline, kernel, task
from ugs_nerfstudio.kernels.lanes import (
    LANES,
    Lanes,
    clamp,
    dot,
    floor,
    log2_or_more,
    scaled,
    sqrt,
    where,
)
from ugs_nerfstudio.kernels.memory import (
    lane,
    load,
    load_columns,
    set_triple,
    stack,
    store_columns,
    transpose,
)
from ugs_nerfstudio.render.constants import CLUSTER, MIN_ALPHA
from ugs_nerfstudio.render.cpu.footprint import (
    Placement,
    Shape,
    View,
    basis,
    colour_of,
    opacity_of,
    place,
    shape_on_screen,
    unpack_view,
    world_axes,
)
from ugs_nerfstudio.render.cpu.layout import (
    BATCH,
    COLOUR,
    DEPTH,
    FALLOFF,
    OPACITY,
    REACH,
    TILE,
    TURN,
    UX,
    X,
    Y,
)


@inline
def _pixel_span(centre: Lanes, radius: Lanes, size: Lanes) -> tuple[Lanes, Lanes]:
    """The first pixel covered and the one after the last. NaN gives an empty span."""
    return clamp(floor(centre - radius + 0.5), 0, size), clamp(floor(centre + radius + 0.5), 0, size)


@inline
def _pixel_box(
    placement: Placement, shape: Shape, reach: Lanes, view: View
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    left, right = _pixel_span(placement.x, sqrt(reach * shape.x_variance / FALLOFF), view.width)
    top, bottom = _pixel_span(placement.y, sqrt(reach) / shape.vy, view.height)
    return left, right, top, bottom


@task
def _find_in_cluster(rows: np.ndarray, packed_view: np.ndarray, start: int, found: np.ndarray) -> int:
    view, columns, count = unpack_view(packed_view), stack(LANES), 0
    for first in range(start, min(start + CLUSTER, len(rows)), LANES):
        for k in range(LANES):
            columns[k] = load(rows, (min(first + k, len(rows) - 1), 0))
        transpose(columns, 0)
        placement = place(columns, view)
        shape = shape_on_screen(world_axes(columns), placement)
        reach = log2_or_more(opacity_of(columns) / MIN_ALPHA)
        left, right, top, bottom = _pixel_box(placement, shape, reach, view)
        in_view = where((placement.depth > view.near) & (left < right) & (top < bottom), 1, 0)
        for k in range(min(LANES, len(rows) - first)):
            found[count] = first + k
            count += int(lane(in_view, k))
    return count


@kernel
def find_in_view(
    rows: np.ndarray, clusters: np.ndarray, packed_view: np.ndarray, found: np.ndarray, counts: np.ndarray
) -> None:
    """Start each row of `found` with the splats of one cluster that are in view, and count them."""
    for k in prange(len(clusters)):
        counts[k] = _find_in_cluster(rows, packed_view, clusters[k] * CLUSTER, found[k])


@task
def _project_batch(
    rows: np.ndarray,
    ids: np.ndarray,
    packed_view: np.ndarray,
    start: int,
    footprints: np.ndarray,
    boxes: np.ndarray,
    keys: np.ndarray,
) -> None:
    view, columns, out = unpack_view(packed_view), stack(64), stack(LANES)
    width = rows.shape[1]
    for first in range(start, min(start + BATCH, len(ids)), LANES):
        load_columns(columns, rows, ids, first, width)
        placement = place(columns, view)
        shape = shape_on_screen(world_axes(columns), placement)
        opacity = opacity_of(columns)
        reach = log2_or_more(opacity / MIN_ALPHA)
        x, y, z = scaled(placement.ray, 1 / sqrt(dot(placement.ray, placement.ray)))

        out[X], out[Y], out[DEPTH] = placement.x, placement.y, placement.depth
        out[OPACITY], out[REACH] = opacity, reach
        out[TURN] = -shape.uy / shape.vy * sqrt(reach / (shape.vy * shape.vy + shape.uy * shape.uy))
        set_triple(out, UX, (shape.ux, shape.uy, shape.vy))
        set_triple(out, COLOUR, colour_of(columns, basis(x, y, z), (width // LANES) ** 2))
        store_columns(footprints, first, out)

        left, right, top, bottom = _pixel_box(placement, shape, reach, view)
        for k in range(min(LANES, len(ids) - first)):
            splat = first + k
            boxes[splat, 0], boxes[splat, 1] = int(lane(left, k)) // TILE, -(-int(lane(right, k)) // TILE)
            boxes[splat, 2], boxes[splat, 3] = int(lane(top, k)) // TILE, -(-int(lane(bottom, k)) // TILE)
            # Positive floats sort as their bits do.
            keys[splat] = np.int64(np.float32(lane(placement.depth, k)).view(np.int32)) << 32 | splat


@kernel
def project(
    rows: np.ndarray,
    ids: np.ndarray,
    packed_view: np.ndarray,
    footprints: np.ndarray,
    boxes: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Fill each splat's footprint, its box of tiles (left, right, top, bottom) and its depth key."""
    for batch in prange((len(ids) + BATCH - 1) // BATCH):
        _project_batch(rows, ids, packed_view, np.int64(batch) * BATCH, footprints, boxes, keys)
