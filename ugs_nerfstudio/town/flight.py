"""The survey: strips of photos looking down, then a sparser pass of obliques that see the walls."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.town.spec import TownSpec

FOCAL = 0.8  # photo widths
STRIP_GAP, PHOTO_GAP = 0.5, 0.3  # flight heights: 60 % side overlap and 68 % forward overlap
TILT = np.radians(35)
OVERSHOOT = 1.0  # flight heights by which the photos see past the surveyed square
HEADINGS = np.array([(0, 1, 0), (1, 0, 0), (0, -1, 0), (-1, 0, 0)])


def fly(spec: TownSpec, rng: np.random.Generator) -> list[Camera]:
    cameras = [_shoot(spec, target, heading, 0.0, rng) for target, heading in _strips(spec, PHOTO_GAP)]
    for turn, (target, _) in enumerate(_strips(spec, 2 * PHOTO_GAP)):
        heading = HEADINGS[turn % 4]
        looks_out_of_town = target @ heading > max(spec.size / 2 - spec.flight_height, 0)
        cameras.append(_shoot(spec, target, -heading if looks_out_of_town else heading, TILT, rng))
    return cameras


def exposure_gains(count: int, stops: float, rng: np.random.Generator) -> np.ndarray:
    """[count, 3], the factors on each photo's stored red, green and blue values."""
    time, phases = np.linspace(0, 1, count), rng.uniform(0, 2 * np.pi, 3)
    wave = np.sin(7 * time + phases[0]) + 0.4 * np.sin(17 * time + phases[1])
    brightness = (wave - wave.min()) / np.ptp(wave) - 0.5
    warmth = 0.06 * np.sin(5 * time + phases[2])
    return 2 ** (stops * (brightness[:, None] + np.outer(warmth, (1, 0, -1))))


def misplaced(camera: Camera, spec: TownSpec, rng: np.random.Generator) -> Camera:
    """Half of the error's variance comes from a turn and half from a shift."""
    turn, shift = rng.normal(0, spec.pose_noise / camera.fx / np.sqrt(2), (2, 3))
    rotation = Rotation.from_rotvec(turn).as_matrix() @ camera.rotation
    return replace(camera, rotation=rotation, centre=camera.centre + spec.flight_height * shift)


def _strips(spec: TownSpec, photo_gap: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Places on the ground, in lawnmower order, and the direction of travel at each."""
    northings = _stations(spec, photo_gap)
    return [
        (np.array([x, (-1) ** strip * y, 0]), (-1) ** strip * HEADINGS[0])
        for strip, x in enumerate(_stations(spec, STRIP_GAP))
        for y in northings
    ]


def _stations(spec: TownSpec, gap: float) -> np.ndarray:
    count = max(int(np.ceil(spec.size / (gap * spec.flight_height))), 2)
    return ((np.arange(count) + 0.5) / count - 0.5) * spec.size


def _shoot(
    spec: TownSpec, target: np.ndarray, heading: np.ndarray, tilt: float, rng: np.random.Generator
) -> Camera:
    centre = target + spec.flight_height * ((0, 0, 1) - np.tan(tilt) * heading)
    width = spec.photo_width
    aimed = Camera.looking_at(centre, target, heading, width, width * 3 // 4, FOCAL * width)
    wobble = Rotation.from_rotvec(rng.normal(0, 1.5, 3), degrees=True).as_matrix()
    return replace(aimed, rotation=wobble @ aimed.rotation, centre=centre + rng.normal(0, 0.5, 3))
