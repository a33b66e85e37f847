"""Where the buildings, trees and cars stand. Streets run along every multiple of BLOCK in x and y."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

BLOCK = 42.0
KERB, LAWN = 3.6, 5.6  # metres from the middle of a street to where the pavement and the lawn begin
LOT = BLOCK / 2 - LAWN
STOREY = 3.0
BUILDING, PLAIN, FOLIAGE = range(3)

WALLS = [(0.9, 0.84, 0.7), (0.7, 0.4, 0.31), (0.88, 0.87, 0.84), (0.88, 0.72, 0.45), (0.6, 0.7, 0.76)]
TILES = [(0.74, 0.37, 0.25), (0.6, 0.29, 0.23), (0.36, 0.4, 0.47), (0.8, 0.5, 0.32)]
DECKS = [(0.62, 0.61, 0.58), (0.45, 0.47, 0.5), (0.7, 0.65, 0.56), (0.42, 0.56, 0.52)]
CARS = [(0.75, 0.14, 0.12), (0.9, 0.9, 0.9), (0.15, 0.3, 0.62), (0.9, 0.72, 0.16), (0.55, 0.58, 0.6)]
LEAVES = [(0.24, 0.44, 0.17), (0.35, 0.5, 0.17), (0.19, 0.38, 0.22), (0.62, 0.5, 0.16)]
METAL, BARK, GLASS = (0.78, 0.79, 0.8), (0.35, 0.26, 0.18), (0.16, 0.24, 0.32)


class Solid(NamedTuple):
    """An upright box whose top may fall away from its middle, or a ball if it is FOLIAGE."""

    kind: int
    centre: Any
    half: Any
    side_colour: Any
    top_colour: Any
    slope: Any = (0.0, 0.0)


SOLID = np.dtype([("kind", "i8"), *((name, "f8", 3) for name in Solid._fields[1:-1]), ("slope", "f8", 2)])


def lay_out(reach: float, rng: np.random.Generator) -> np.ndarray:
    """SOLID records for every lot that comes within `reach` metres of the origin in x and y."""
    count = int(np.ceil(reach / (BLOCK / 2)))
    solids: list[Solid] = []
    for lot in product(range(-count, count), repeat=2):
        crossing = (np.array(lot) + 1) // 2 * BLOCK
        inward = 1 - 2 * (np.array(lot) % 2)
        middle = crossing + inward * (LAWN + LOT / 2)
        use = rng.choice(3, p=(0.48, 0.36, 0.16))
        solids += (_house, _offices, _park)[use](middle, inward, rng)
        if rng.random() < 0.7:
            solids += _car(crossing, inward, rng)
    return np.array(solids, SOLID)


def _house(middle: np.ndarray, inward: np.ndarray, rng: np.random.Generator) -> Iterator[Solid]:
    half, slope = rng.uniform(3.8, 5.6, 2), np.full(2, rng.uniform(0.5, 0.8))
    if rng.random() < 0.7:
        slope[half.argmax()] = 0  # gables instead of a pyramid
    top = STOREY * rng.integers(1, 4) + (slope * half).max()
    place, walls = middle - 1.3 * inward, rng.choice(WALLS)
    yield Solid(BUILDING, (*place, top / 2), (*half, top / 2), walls, rng.choice(TILES), slope)
    yield Solid(PLAIN, (*(place + rng.uniform(-1.8, 1.8, 2)), top - 1), (0.4, 0.4, 1.6), walls, BARK)
    yield from _tree(middle + inward * (6.2, rng.uniform(3, 6)), rng.uniform(1.4, 2.2), rng)


def _offices(middle: np.ndarray, inward: np.ndarray, rng: np.random.Generator) -> Iterator[Solid]:
    half, top = rng.uniform(4.8, 6.8, 2), STOREY * rng.integers(2, 7) + 0.6
    place = middle - 0.5 * inward
    yield Solid(BUILDING, (*place, top / 2), (*half, top / 2), rng.choice(WALLS), rng.choice(DECKS))
    for top_colour in (METAL, (0.17, 0.25, 0.45)):  # an air conditioner and a solar panel
        spot = place + rng.uniform(-0.55, 0.55, 2) * half
        yield Solid(PLAIN, (*spot, top), rng.uniform(0.6, 1.4, 3), METAL, top_colour)


def _park(middle: np.ndarray, inward: np.ndarray, rng: np.random.Generator) -> Iterator[Solid]:
    for corner in ((-4, -4), (4, -2), (-1, 4)):
        yield from _tree(middle + inward * corner + rng.uniform(-1, 1, 2), rng.uniform(1.8, 3), rng)


def _tree(place: np.ndarray, radius: float, rng: np.random.Generator) -> Iterator[Solid]:
    crown, leaves = np.array([*place, 1.8 + radius]), rng.choice(LEAVES)
    yield Solid(PLAIN, (*place, 1.2), (0.2, 0.2, 1.2), BARK, BARK)
    yield Solid(FOLIAGE, crown, radius, leaves, leaves)
    for bough in rng.normal(size=(5, 3)) * (1, 1, 0.5):
        yield Solid(
            FOLIAGE, crown + 0.7 * radius * bough / np.linalg.norm(bough), 0.6 * radius, leaves, leaves
        )


def _car(crossing: np.ndarray, inward: np.ndarray, rng: np.random.Generator) -> Iterator[Solid]:
    axes, paint = rng.permutation(2), rng.choice(CARS)
    place = crossing + inward * np.array([rng.uniform(11, 18), 2.3])[axes]
    yield Solid(PLAIN, (*place, 0.45), (*np.array([2.1, 0.9])[axes], 0.45), paint, paint)
    yield Solid(PLAIN, (*place, 1.1), (*np.array([1.1, 0.8])[axes], 0.35), GLASS, paint)
