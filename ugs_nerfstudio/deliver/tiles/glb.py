"""One tile: a binary glTF file whose splats are an SPZ stream."""

import numpy as np

from ugs_nerfstudio.deliver.gltf import FLOAT, UNSIGNED_BYTE, glb_header
from ugs_nerfstudio.splats.splats import Splats
from ugs_nerfstudio.splats.spz import spz_bytes

SPLATTING = "KHR_gaussian_splatting"
COMPRESSION = f"{SPLATTING}_compression_spz_2"
EXTENSIONS = {"extensionsUsed": [SPLATTING, COMPRESSION], "extensionsRequired": [SPLATTING, COMPRESSION]}

Y_UP_FROM_Z_UP = [1, 0, 0, 0, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1]
"""By columns. 3D Tiles turns glTF's y up into z up again, so the stream itself stays in the local frame."""
POINTS = 0


def glb_bytes(splats: Splats) -> bytes:
    """The attributes are those that the compression extension maps the stream to.

    The base extension also names a harmonic of degree 0, but given that one CesiumJS uses none of the others.
    """
    stream, means = spz_bytes(splats), np.asfortranarray(splats.means.numpy())
    accessors: dict[str, dict[str, object]] = {
        "POSITION": {"type": "VEC3", "min": means.min(axis=0), "max": means.max(axis=0)},
        "COLOR_0": {"type": "VEC4", "componentType": UNSIGNED_BYTE, "normalized": True},
        f"{SPLATTING}:SCALE": {"type": "VEC3"},
        f"{SPLATTING}:ROTATION": {"type": "VEC4"},
    }
    for degree in range(1, splats.degree + 1):
        accessors |= {
            f"{SPLATTING}:SH_DEGREE_{degree}_COEF_{k}": {"type": "VEC3"} for k in range(2 * degree + 1)
        }
    splatting = {
        "kernel": "ellipse",
        "colorSpace": "srgb_rec709_display",
        "extensions": {COMPRESSION: {"bufferView": 0}},
    }
    primitive = {
        "mode": POINTS,
        "attributes": {name: number for number, name in enumerate(accessors)},
        "extensions": {SPLATTING: splatting},
    }
    document = {
        **EXTENSIONS,
        "nodes": [{"mesh": 0, "matrix": Y_UP_FROM_Z_UP}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": [{"componentType": FLOAT, "count": len(splats), **one} for one in accessors.values()],
        "bufferViews": [{"buffer": 0, "byteLength": len(stream)}],
    }
    return glb_header(document, len(stream)) + stream + bytes(-len(stream) % 4)
