from pathlib import Path
from typing import Literal

import tyro

from ugs_nerfstudio.errors import UserError


def export(
    run: tyro.conf.Positional[Path],
    output: Path,
    format: Literal["ply"] = "ply",  # noqa: A002
    frame: Literal["local", "source"] = "local",
) -> None:
    """Write the merged scene, with a JSON file beside it that gives its transform.

    Args:
        run: The run's folder.
        output: The file to write.
        format: The kind of file.
        frame: local is z-up and centred on the site. source is the frame of the input poses.
    """
    from ugs_nerfstudio.deliver.export import export_ply, record_path
    from ugs_nerfstudio.run.folder import Run

    opened = Run.open(run)
    if output.suffix.lower() != f".{format}" or output.is_dir():
        raise UserError(f"--output {output} must name a .{format} file.")
    if opened.owns(output) or opened.owns(record_path(output)):
        raise UserError(f"--output {output} would replace a file of the run. Choose another name.")
    scene = opened.scene()
    record = export_ply(scene, opened.plan, frame, output)
    print(f"Wrote {scene.count:,} splats to {output}, and its transform to {record_path(output)}")
    if record.offset.any():
        print(f"Add {record.offset.tolist()} to get source coordinates, which float32 would round.")
