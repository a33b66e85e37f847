"""List the splats of each tile from front to back, by a counting sort that threads share."""

from dataclasses import dataclass

import numpy as np
from numba import prange

from ugs_nerfstudio.kernels.jit import kernel, task, thread_count

SPLAT_BITS = 0xFFFFFFFF


@dataclass(frozen=True)
class Bins:
    """An entry is one splat in one tile. A slot is the same pair, numbered splat by splat instead.

    The backward pass writes each entry's sums to its own slot, so threads never add to one place
    and the result does not depend on their number or timing.
    """

    first_entries: np.ndarray
    """[tiles + 1]"""
    entries: np.ndarray
    """[entries, 2], the splat and the slot."""
    first_slots: np.ndarray
    """[splats + 1]"""


def bin_splats(boxes: np.ndarray, keys: np.ndarray, across: int, down: int) -> Bins:
    keys.sort()
    counts = np.zeros((thread_count(), across * down), np.int64)
    first_slots = np.zeros(len(boxes) + 1, np.int64)
    _count(boxes, keys, across, counts, first_slots[1:])
    np.cumsum(first_slots, out=first_slots)
    first_entries = np.concatenate([[0], counts.sum(axis=0).cumsum()])
    cursors = first_entries[:-1] + counts.cumsum(axis=0) - counts
    entries = np.empty((first_entries[-1], 2), np.uint32)
    _fill(boxes, keys, across, cursors, first_slots, entries)
    return Bins(first_entries, entries, first_slots)


@task
def _count_share(boxes: np.ndarray, keys: np.ndarray, across: int, counts: np.ndarray) -> None:
    for key in keys:
        splat = key & SPLAT_BITS
        for y in range(boxes[splat, 2], boxes[splat, 3]):
            for x in range(boxes[splat, 0], boxes[splat, 1]):
                counts[y * across + x] += 1


@kernel
def _count(boxes: np.ndarray, keys: np.ndarray, across: int, counts: np.ndarray, areas: np.ndarray) -> None:
    size = len(keys) // len(counts) + 1
    for share in prange(len(counts)):
        start = int(np.int64(share)) * size
        _count_share(boxes, keys[start : start + size], across, counts[share])
        for splat in range(start, min(start + size, len(keys))):
            areas[splat] = (boxes[splat, 1] - boxes[splat, 0]) * (boxes[splat, 3] - boxes[splat, 2])


@task
def _fill_share(
    boxes: np.ndarray,
    keys: np.ndarray,
    across: int,
    cursors: np.ndarray,
    first_slots: np.ndarray,
    entries: np.ndarray,
) -> None:
    for key in keys:
        splat = key & SPLAT_BITS
        slot = first_slots[splat]
        for y in range(boxes[splat, 2], boxes[splat, 3]):
            for x in range(boxes[splat, 0], boxes[splat, 1]):
                entry = cursors[y * across + x]
                entries[entry, 0], entries[entry, 1] = splat, slot
                cursors[y * across + x] = entry + 1
                slot += 1


@kernel
def _fill(
    boxes: np.ndarray,
    keys: np.ndarray,
    across: int,
    cursors: np.ndarray,
    first_slots: np.ndarray,
    entries: np.ndarray,
) -> None:
    size = len(keys) // len(cursors) + 1
    for share in prange(len(cursors)):
        start = np.int64(share) * size
        _fill_share(boxes, keys[start : start + size], across, cursors[share], first_slots, entries)
