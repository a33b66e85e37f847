"""The options of the generated town."""

from dataclasses import dataclass

from ugs_nerfstudio.errors import UserError

LIMITS = {
    "size": (20, 5000),
    "photo_width": (32, 4096),
    "flight_height": (30, 500),  # the lowest clears every roof
    "exposure_drift": (0, 4),
    "pose_noise": (0, 20),
    "distortion": (-0.2, 0.2),  # a stronger barrel folds the corners of the picture over
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class TownSpec:
    """A generated town and the drone flight that photographs it."""

    size: float = 105.0
    """Metres across the surveyed square. The number of photos grows with its area."""
    photo_width: int = 400
    """Pixels across each 4:3 photo."""
    flight_height: float = 50.0
    """Metres above the ground. A lower flight takes more photos."""
    exposure_drift: float = 0.0
    """Stops between the darkest and the brightest photo. The white balance drifts a little too."""
    pose_noise: float = 0.0
    """Pixels by which each stored pose is off, as in a poor calibration."""
    gps: bool = False
    """Write each photo's position into its EXIF data, with a metre or two of noise."""
    distortion: float = 0.0
    """The k of COLMAP's SIMPLE_RADIAL lens. Zero gives a PINHOLE camera."""
    seed: int = 0
    """Another seed gives another town and flight."""

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise UserError(f"The town's {name} is {value}. Choose a value from {low} to {high}.")
