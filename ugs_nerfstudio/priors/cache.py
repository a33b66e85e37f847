"""A photo's file in a priors folder: one NumPy record, which training maps into memory at each step."""

import hashlib
from collections import Counter
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from ugs_nerfstudio.capture.capture import Photo
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import FORMAT_VERSION, check_version, replacing
from ugs_nerfstudio.priors.maps import Maps


@dataclass(frozen=True, eq=False)
class Origin:
    """What a prior was made from."""

    source: str
    photo_digest: str
    inputs_digest: str
    """Of the photo, its pose, its points, and the model or maps."""
    rotation: np.ndarray
    centre: np.ndarray


def digest(*parts: bytes | str) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(part.encode() if isinstance(part, str) else part)
    return total.hexdigest()


def photo_digest(photo_folder: Path, photo: Photo) -> str:
    """By content, so that a capture and its priors can be copied to another machine."""
    return digest((photo_folder / photo.name).read_bytes(), repr(photo.lens))


def sources_of(origins: list[Origin]) -> str:
    counts = Counter(origin.source for origin in origins).most_common()
    if len(counts) == 1:
        return counts[0][0]
    return "; ".join(f"{source} ({count} of {len(origins)})" for source, count in counts)


def prior_path(folder: Path, photo: Photo) -> Path:
    return folder / f"{photo.name.replace('/', '%2F')}.prior.npy"


def write_prior(path: Path, maps: Maps, origin: Origin) -> None:
    # The planes come first, where the file aligns them.
    values = {**vars(maps), "version": FORMAT_VERSION, **vars(origin)}
    layout = [(name, np.asarray(value).dtype, np.shape(value)) for name, value in values.items()]
    with replacing(path) as partial:
        np.save(partial, np.array(tuple(values.values()), layout))


def read_maps(path: Path) -> Maps:
    planes, scale = _read(path, Maps)
    return Maps(planes, scale)


def read_origin(path: Path) -> Origin:
    source, pixels, inputs, rotation, centre = _read(path, Origin)
    # Copies let go of the file, of which a process may hold only so many.
    return Origin(source, pixels, inputs, rotation.copy(), centre.copy())


def _read(path: Path, kind: type) -> list:
    try:
        record = np.asarray(np.load(path, mmap_mode="c"))
        check_version(record["version"].item(), path)
        values = [record[field.name] for field in fields(kind)]
    except (EOFError, IndexError, ValueError):
        raise UserError(f"{path} is damaged. Run `ugs priors` again to replace it.") from None
    return [value if value.ndim else value.item() for value in values]
