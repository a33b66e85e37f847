"""Turn a finished run into a deliverable. Each format imports what it needs: torch alone takes seconds."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from ugs_nerfstudio import extras
from ugs_nerfstudio.deliver.export import (
    FILE_SUFFIXES,
    Frame,
    FrameRecord,
    delivering_file,
    delivering_folder,
    record_path,
    source_from_frame,
)
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import staging_folder
from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.run.settings import DeviceName
from ugs_nerfstudio.splats.ply import PlyFile, write_moved_ply

if TYPE_CHECKING:
    from shapely import Geometry

    from ugs_nerfstudio.deliver.site import Site

Format = Literal["ply", "spz", "3dtiles", "ortho", "laz", "mesh"]

FORMATS_OF_FLAG = {"--resolution": ("ortho",), "--voxel": ("mesh", "laz"), "--height-offset": ("3dtiles",)}
EXTRA_MODULES = {"ortho": ("rasterio",), "laz": ("laspy", "lazrs")}


@dataclass(frozen=True)
class Export:
    """What was written. As text, it is what the command prints."""

    path: Path
    record_path: Path
    record: FrameRecord
    content: str
    note: str = ""

    def __str__(self) -> str:
        lines = [f"Wrote {self.content} to {self.path}, and its transform to {self.record_path}", self.note]
        if self.record.offset.any():
            lines += [
                f"Add {self.record.offset.tolist()} to get source coordinates, which float32 would round."
            ]
        return "\n".join(filter(None, lines))


def export(
    run: Run,
    output: Path | str,
    format: Format = "ply",  # noqa: A002
    *,
    frame: Frame | None = None,
    boundary: Path | str | None = None,
    resolution: float | None = None,
    voxel: float | None = None,
    height_offset: float | None = None,
    device: DeviceName = None,
) -> Export:
    """Write a run's scene, or a map of it, whole or not at all. A fault in the arguments is a `UserError`.

    Lengths are in metres if the run is georeferenced, and else in the unit of its poses.

    Args:
        run: A finished run, as from `Run.open(folder)`.
        output: The file to write or, for 3dtiles and ortho, the folder. Other files there are left alone.
        format: Splats (ply, spz), their levels of detail (3dtiles), an orthophoto and a surface model
            (ortho), a point cloud (laz), or a mesh as .ply or .glb.
        frame: By default local, but ortho and laz of a georeferenced run are in map coordinates.
        boundary: A GeoJSON file. Only what lies in its polygons is written.
        resolution: The ground size of an ortho pixel. By default that of the photos.
        voxel: The resolution of a mesh or point cloud. By default two trained pixels.
        height_offset: For 3dtiles, what to add to the run's heights to get those above the ellipsoid.
        device: Where laz and mesh are rendered. By default the GPU, if there is one.
    """
    output = Path(output)
    _check_options(
        format, frame, {"--resolution": resolution, "--voxel": voxel, "--height-offset": height_offset}
    )
    _check_output(run, output, format)
    run.scene()  # an unfinished run is named before anything else
    polygons = None
    if boundary is not None:
        from ugs_nerfstudio.deliver.boundary import read_boundary

        polygons = read_boundary(Path(boundary), run.plan)
    if format == "3dtiles":
        return _export_tiles(run, output, polygons, height_offset)
    if format == "ortho":
        return _export_ortho(run, output, frame, polygons, resolution)
    if format in ("laz", "mesh"):
        return _export_surface(run, output, frame, polygons, voxel, device)
    return _export_splats(run, output, frame or "local", polygons)


def _export_splats(run: Run, output: Path, frame: Frame, boundary: "Geometry | None") -> Export:
    source_from_file = source_from_frame(run.plan, frame)
    file_from_local = source_from_file.inverse() @ run.plan.source_from_local
    record = FrameRecord.of(run.plan, frame, source_from_file.matrix())
    with delivering_file(output, record) as partial, _clipped(run.scene(), boundary, output) as scene:
        if output.suffix.lower() == ".spz":
            from ugs_nerfstudio.splats.spz import write_spz

            write_spz(partial, scene, file_from_local)
        elif frame == "source":
            write_moved_ply(partial, scene, file_from_local)
        else:
            shutil.copyfile(scene.path, partial)
    return Export(output, record_path(output), record, f"{scene.count:,} splats")


def _check_options(format: Format, frame: Frame | None, numbers: dict[str, float | None]) -> None:  # noqa: A002
    if format not in get_args(Format):
        raise UserError(f"There is no format {format!r}. Choose from {', '.join(get_args(Format))}.")
    if frame not in (None, *get_args(Frame)):
        raise UserError(f"There is no frame {frame!r}. Choose local or source.")
    if format == "3dtiles" and frame == "source":
        raise UserError("3D Tiles are in the local frame, which they place on the globe. Leave out --frame.")
    for flag, formats in FORMATS_OF_FLAG.items():
        if numbers[flag] is not None and format not in formats:
            raise UserError(f"{flag} applies only to --format {' or '.join(formats)}. Leave it out.")
    if not math.isfinite(numbers["--height-offset"] or 0):
        raise UserError(f"--height-offset is {numbers['--height-offset']}. Give a number of metres.")
    extras.require(f"--format {format}", *EXTRA_MODULES.get(format, ()))


def _check_output(run: Run, output: Path, format: Format) -> None:  # noqa: A002
    if suffixes := FILE_SUFFIXES.get(format):
        if output.suffix.lower() not in suffixes or output.is_dir():
            raise UserError(f"--output {output} must name a {' or '.join(suffixes)} file.")
        if run.owns(output) or (output.suffix.lower() == ".ply" and run.owns(output.with_suffix(".json"))):
            raise UserError(f"--output {output} would replace a file of the run. Choose another name.")
    elif output.is_file() or (output.suffix.lower() in (".tif", ".tiff", ".json") and not output.is_dir()):
        raise UserError(f"--format {format} writes several files, so --output {output} must name a folder.")


def _export_tiles(run: Run, folder: Path, boundary: "Geometry | None", height_offset: float | None) -> Export:
    from ugs_nerfstudio.deliver.tiles.export import export_tiles

    beside, record = (
        folder / "frame.json",
        FrameRecord.of(run.plan, "local", run.plan.source_from_local.matrix()),
    )
    with (
        delivering_folder(beside, record, ["tileset.json"]) as staging,
        _clipped(run.scene(), boundary, folder) as scene,
    ):
        note = export_tiles(scene, run.plan, staging, height_offset)
    return Export(folder, beside, record, f"3D Tiles of {scene.count:,} splats", note)


def _export_ortho(
    run: Run, folder: Path, frame: Frame | None, boundary: "Geometry | None", resolution: float | None
) -> Export:
    from ugs_nerfstudio.deliver.maps.frame import MapFrame
    from ugs_nerfstudio.deliver.maps.ortho import DSM_NAME, ORTHO_NAME, write_rasters

    plan, on_map, beside = run.plan, MapFrame.of(run.plan, frame), folder / "ortho.json"
    with delivering_folder(beside, record := on_map.record(plan), [ORTHO_NAME, DSM_NAME]) as staging:
        grid = write_rasters(run.scene(), plan, _site(run, boundary), on_map, resolution, staging)
    size = f"{grid.resolution / on_map.scale:.3g}{' m' if plan.georeference else ''}"
    content = f"{ORTHO_NAME} and {DSM_NAME}, {grid.width:,} x {grid.height:,} pixels of {size},"
    note = on_map.describe(plan)
    if plan.downscale > 1 and not resolution:
        note += f"\nThe photos were shrunk {plan.downscale} times. --downscale 1 trains on all their detail."
    return Export(folder, beside, record, content, note)


def _export_surface(
    run: Run,
    output: Path,
    frame: Frame | None,
    boundary: "Geometry | None",
    voxel: float | None,
    device: DeviceName,
) -> Export:
    from ugs_nerfstudio.deliver.fusion.pieces import choose_voxel, fuse_parts
    from ugs_nerfstudio.deliver.mesh_export import export_mesh
    from ugs_nerfstudio.run.finishing import scene_renderer
    from ugs_nerfstudio.run.gpu import choose_device

    plan, voxel = run.plan, choose_voxel(run.plan, voxel)
    scene, site = scene_renderer(run, choose_device(device)), _site(run, boundary)
    with staging_folder(output) as scratch:
        parts = fuse_parts(plan, scene, run.has_geometry_losses, voxel, site, scratch)
        if output.suffix.lower() == ".laz":
            from ugs_nerfstudio.deliver.maps.cloud import write_laz
            from ugs_nerfstudio.deliver.maps.frame import MapFrame

            on_map = MapFrame.of(plan, frame)
            with delivering_file(output, record := on_map.record(plan)) as partial:
                content, note = f"{write_laz(partial, parts, on_map, voxel):,} points", on_map.describe(plan)
        else:
            record, faces = export_mesh(parts, plan, frame or "local", output)
            content, note = f"{faces:,} faces", ""
    return Export(output, record_path(output), record, f"{content} at a voxel size of {voxel:.3g}", note)


def _site(run: Run, boundary: "Geometry | None") -> "Site":
    from ugs_nerfstudio.deliver.site import Site

    return Site.of(run.plan, run.read_points().positions, boundary)


@contextmanager
def _clipped(scene: PlyFile, boundary: "Geometry | None", output: Path) -> Iterator[PlyFile]:
    """It waits by the output, since the system's temporary folder may be small or in memory."""
    if boundary is None:
        yield scene
        return
    from ugs_nerfstudio.deliver.boundary import clip_splats

    with staging_folder(output) as staging:
        yield clip_splats(scene, boundary, staging / "clipped.ply")
