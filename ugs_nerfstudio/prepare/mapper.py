"""pycolmap's mappers. Each runs as a process of its own: it cannot be interrupted, and aborts on some input.

    python -m ugs_nerfstudio.prepare.mapper global|incremental|triangulate DATABASE PHOTOS MODEL THREADS

The model replaces what the folder holds, which is where the last two start from.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from ugs_nerfstudio.capture.colmap_library import pycolmap
from ugs_nerfstudio.capture.readers.colmap_points import read_binary_points
from ugs_nerfstudio.prepare.rigidity import rigid_core

TRACKS_PER_PHOTO = 200
"""Enough to place the photos. All the tracks are triangulated and adjusted afterwards."""


def _global(database: Path, photos: Path, model: Path, threads: int) -> list[pycolmap.Reconstruction]:
    options = pycolmap.GlobalPipelineOptions(num_threads=threads, random_seed=0)
    options.mapper.track_required_tracks_per_view = TRACKS_PER_PHOTO
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        return list(pycolmap.global_mapping(database, photos, scratch, options).values())


def _incremental(database: Path, photos: Path, model: Path, threads: int) -> list[pycolmap.Reconstruction]:
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        start = model if any(model.iterdir()) else ""
        return list(
            pycolmap.incremental_mapping(database, photos, scratch, _options(threads), start).values()
        )


def _triangulate(database: Path, photos: Path, model: Path, threads: int) -> list[pycolmap.Reconstruction]:
    posed = pycolmap.Reconstruction(model)
    return [pycolmap.triangulate_points(posed, database, photos, model, options=_options(threads))]


def _options(threads: int) -> pycolmap.IncrementalPipelineOptions:
    """The mapper's own settings spend most of its time on adjustments that change little."""
    return pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        min_model_size=3,
        structure_less_registration_fallback=False,  # seconds for each photo, and it leaves nearly all loose
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_local_max_refinements=1,
        ba_global_function_tolerance=1e-5,
        ba_local_function_tolerance=1e-3,
    )


def main(kind: str, database: str, photos: str, model: str, threads: str) -> None:
    mapper = {"global": _global, "incremental": _incremental, "triangulate": _triangulate}[kind]
    models = mapper(Path(database), Path(photos), Path(model), int(threads))
    best = max(models, key=lambda one: one.num_reg_images(), default=pycolmap.Reconstruction())
    best.write_binary(model)
    if kind != "triangulate" and (loose := _loose_photos(Path(model), list(best.reg_image_ids()))):
        for number in loose:
            best.deregister_frame(best.image(number).frame_id)
        best.write_binary(model)


def _loose_photos(model: Path, numbers: list[int]) -> list[int]:
    tracks = read_binary_points(model / "points3D.bin")
    if tracks is None:
        sys.exit(f"{model} was cut short. The disk may be full.")
    if not len(tracks.ids):
        return numbers
    points = np.repeat(np.arange(len(tracks.ids)), tracks.lengths)
    shape = max(numbers) + 1, len(tracks.ids)
    sightings = csr_array((np.ones(len(points), bool), (tracks.image_ids, points)), shape).astype(np.int32)
    is_placed = rigid_core(sightings)
    return [number for number in numbers if not is_placed[number]]


if __name__ == "__main__":
    main(*sys.argv[1:])
