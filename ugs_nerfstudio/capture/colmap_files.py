"""Open a COLMAP model's files, after checking that they are whole.

Given a binary file that is cut short, pycolmap may hang or make up numbers. Given text, it stops
silently at the cut, and ends a photo's name at its first space.
"""

import mmap
import re
import struct
import tempfile
import zlib  # noqa: F401  # if pycolmap loads before zlib, saving a PNG later aborts
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

import pycolmap

from ugs_nerfstudio.errors import UserError

REQUIRED = ("cameras", "images", "points3D")
OPTIONAL = ("rigs", "frames")

_STATED_COUNT = re.compile(r"# Number of \w+: (\d+)")
_FIELDS_BEFORE_NAME = 9


def model_files(folder: Path) -> list[Path]:
    """Binary is preferred to text, as in COLMAP."""
    for suffix in (".bin", ".txt"):
        if all((folder / name).with_suffix(suffix).is_file() for name in REQUIRED):
            paths = ((folder / name).with_suffix(suffix) for name in REQUIRED + OPTIONAL)
            return [path for path in paths if path.is_file()]
    raise UserError(
        f"The COLMAP model in {folder} is incomplete. It needs {', '.join(REQUIRED)}, all .bin or all .txt. "
        "Copy or export it again, or remove it."
    )


def read_model(folder: Path) -> pycolmap.Reconstruction:
    files = model_files(folder)
    try:
        if files[0].suffix == ".txt":
            return _read_text(files)
        if damaged := [path for path in files if not _is_whole(path)]:
            raise UserError(f"{damaged[0]} is cut short or damaged. Copy or export the model again.")
        return pycolmap.Reconstruction(folder)
    except (ValueError, RuntimeError, IndexError) as error:
        raise UserError(
            f"The COLMAP model in {folder} is cut short, or its files do not belong together. "
            "Copy or export it again."
        ) from error


def _read_text(files: list[Path]) -> pycolmap.Reconstruction:
    with tempfile.TemporaryDirectory() as folder:
        for path in files:
            with Path(folder, path.name).open("w", encoding="utf-8") as copy:
                copy.writelines(f"{line}\n" for line in _plain_lines(path))
        model = pycolmap.Reconstruction(folder)
    for image in model.images.values():
        image.name = unquote(image.name)
    return model


def _plain_lines(path: Path) -> Iterator[str]:
    stated, records, observations_follow = 0, 0, False
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in map(str.strip, lines):
                if count := _STATED_COUNT.match(line):
                    stated = int(count[1])
                elif observations_follow:  # this line may be blank
                    observations_follow = False
                    yield " ".join(line.split())
                elif line and not line.startswith("#"):
                    records, observations_follow = records + 1, path.stem == "images"
                    fields = line.split(maxsplit=_FIELDS_BEFORE_NAME if observations_follow else -1)
                    yield " ".join([*fields[:-1], quote(fields[-1])] if observations_follow else fields)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if observations_follow:
        yield ""
    if records < stated:
        raise UserError(
            f"{path} is cut short: it holds {records} of the {stated} entries that its header states. "
            "Copy it again or, if you removed entries yourself, delete that header line."
        )


def _is_whole(path: Path) -> bool:
    """Whether the records that the file announces fill it exactly."""
    skip_record = _RECORD_SKIPPERS[path.stem]
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            position = 8
            for _ in range(_number("Q", data, 0)):
                position = skip_record(data, position)
            return position == len(data)
    except (struct.error, ValueError, OverflowError):
        return False


def _number(code: str, data: mmap.mmap, position: int) -> int:
    return struct.unpack_from(f"<{code}", data, position)[0]


def _skip_camera(data: mmap.mmap, start: int) -> int:
    model = pycolmap.CameraModelId(_number("i", data, start + 4))
    return start + 24 + 8 * len(pycolmap.Camera.create_from_model_id(1, model, 1.0, 1, 1).params)


def _skip_image(data: mmap.mmap, start: int) -> int:
    after_name = data.find(b"\0", start + 64) + 1 or len(data)
    return after_name + 8 + 24 * _number("Q", data, after_name)


def _skip_point(data: mmap.mmap, start: int) -> int:
    return start + 51 + 8 * _number("Q", data, start + 43)


def _skip_rig(data: mmap.mmap, start: int) -> int:
    sensors = _number("I", data, start + 4)
    position = start + 8 + 8 * bool(sensors)
    for _ in range(sensors - 1):
        position += 9 + 56 * _number("?", data, position + 8)
    return position


def _skip_frame(data: mmap.mmap, start: int) -> int:
    return start + 68 + 16 * _number("I", data, start + 64)


_RECORD_SKIPPERS = {
    "cameras": _skip_camera,
    "images": _skip_image,
    "points3D": _skip_point,
    "rigs": _skip_rig,
    "frames": _skip_frame,
}
