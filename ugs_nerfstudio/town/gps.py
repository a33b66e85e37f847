"""The GPS tags that a drone writes into its photos."""

import numpy as np
from PIL import ExifTags, Image

ORIGIN = (47.0, 8.0, 400.0)  # latitude, longitude and altitude of the town's centre
METRES_PER_DEGREE = (111_177.8, 76_060.8)  # of latitude and of longitude there, on WGS 84
NOISE = (1.0, 1.0, 1.5)  # metres east, north and up


def gps_exif(position: np.ndarray, rng: np.random.Generator) -> Image.Exif:
    east, north, up = position + rng.normal(0, NOISE)
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "N",
        ExifTags.GPS.GPSLatitude: _sexagesimal(ORIGIN[0] + north / METRES_PER_DEGREE[0]),
        ExifTags.GPS.GPSLongitudeRef: "E",
        ExifTags.GPS.GPSLongitude: _sexagesimal(ORIGIN[1] + east / METRES_PER_DEGREE[1]),
        ExifTags.GPS.GPSAltitudeRef: 0,
        ExifTags.GPS.GPSAltitude: round(float(ORIGIN[2] + up), 3),
    }
    return exif


def _sexagesimal(angle: float) -> tuple[float, float, float]:
    minutes, seconds = divmod(float(angle) * 3600, 60)
    return *divmod(minutes, 60), round(seconds, 4)
