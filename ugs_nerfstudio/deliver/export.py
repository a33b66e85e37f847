"""Write a scene as a PLY in the frame that the user asks for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ugs_nerfstudio.files import write_json
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.splats.ply import PlyFile, write_ply

Frame = Literal["local", "source"]

EXACT_TO_A_MILLIMETRE = 2.0**15
"""Below this, float32 rounds a number by under 0.001."""


@dataclass(frozen=True)
class FrameRecord:
    """The JSON file beside an export."""

    frame: Frame
    source_from_file: np.ndarray
    """[4, 4], from the file's coordinates to those of the input poses."""
    offset: np.ndarray
    """[3], subtracted from source coordinates. It is part of `source_from_file`."""
    crs: str | None = None


def record_path(path: Path) -> Path:
    return path.with_suffix(".json")


def write_local_record(path: Path, plan: Plan) -> FrameRecord:
    record = FrameRecord("local", plan.source_from_local.matrix(), np.zeros(3))
    write_json(record_path(path), record)
    return record


def export_ply(scene: PlyFile, plan: Plan, frame: Frame, path: Path) -> FrameRecord:
    if frame == "local":
        write_ply(path, scene.parts(), scene.count, scene.degree)
        return write_local_record(path, plan)
    source_from_file = Similarity(translation=_offset(plan))
    file_from_local = source_from_file.inverse() @ plan.source_from_local
    write_ply(path, (part.moved(file_from_local) for part in scene.parts()), scene.count, scene.degree)
    record = FrameRecord(frame, source_from_file.matrix(), source_from_file.translation)
    write_json(record_path(path), record)
    return record


def _offset(plan: Plan) -> np.ndarray:
    corners = plan.source_from_local.apply(np.pad(plan.bounds.outline(), ((0, 0), (0, 1))))
    if np.abs(corners).max() < EXACT_TO_A_MILLIMETRE:
        return np.zeros(3)
    return plan.source_from_local.translation.round(-3) + 0.0
