"""The PLY layout that splat viewers read. Opening a file loads no torch, so copying one starts at once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import FORMAT_VERSION, check_version, replacing
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.geometry.harmonics import MAX_DEGREE

if TYPE_CHECKING:
    from torch import Tensor

    from ugs_nerfstudio.splats.splats import Splats

PART = 32_768
"""Splats that are read or written together. So few stay in the CPU's cache."""

_VERSION_COMMENT = "comment ugs-nerfstudio format "
_END = b"end_header\n"
_HEADER_LIMIT = 4096


def _properties(degree: int) -> list[str]:
    counts = {"f_dc": 3, "f_rest": 3 * ((degree + 1) ** 2 - 1), "opacity": 1, "scale": 3, "rot": 4}
    numbered = [name if name == "opacity" else f"{name}_{k}" for name, n in counts.items() for k in range(n)]
    return ["x", "y", "z", "nx", "ny", "nz", *numbered]


def record_bytes(degree: int) -> int:
    return 4 * len(_properties(degree))


def _header(count: int, degree: int) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"{_VERSION_COMMENT}{FORMAT_VERSION}"]
    lines += [f"element vertex {count}", *(f"property float {name}" for name in _properties(degree))]
    return "".join(f"{line}\n" for line in lines).encode() + _END


def write_ply(path: Path, parts: Iterable[Splats], count: int, degree: int, durable: bool = False) -> None:
    """Write `count` splats that arrive in parts, so that they need never be in memory together."""
    with _creating(path, count, degree, durable) as file:
        for part in parts:
            for start in range(0, len(part), PART):
                _append(file, part[start : start + PART], degree)


def join_plys(path: Path, files: Sequence[PlyFile]) -> None:
    degree = max(one.degree for one in files)
    with _creating(path, sum(one.count for one in files), degree) as file:
        for one in files:
            if one.degree == degree:
                for records in one.record_parts():
                    file.write(records.numpy().data)
            else:
                for part in one.parts():
                    _append(file, part, degree)


def write_moved_ply(path: Path, source: PlyFile, new_from_old: Similarity) -> None:
    move = record_mover(source.degree, new_from_old)
    with _creating(path, source.count, source.degree) as file:
        for start in range(0, source.count, PART):
            file.write(move(source.records(start, start + PART)).data)


def record_mover(degree: int, new_from_old: Similarity) -> Callable[[np.ndarray], np.ndarray]:
    """A change of frame is affine in a record, so one product does for all what `Splats.moved` does."""
    import torch

    width = len(_properties(degree))
    probes = torch.cat([torch.zeros(1, width), torch.eye(width)]).double()
    moved = as_records(_as_splats(probes).moved(new_from_old))
    shift, matrix = moved[0], moved[1:] - moved[0]

    def move(values: np.ndarray) -> np.ndarray:
        records = torch.from_numpy(values)
        changed = torch.addmm(shift.float(), records, matrix.float())
        changed[:, :3] = torch.addmm(shift[:3], records[:, :3].double(), matrix[:3, :3])
        return changed.numpy()

    return move


@contextmanager
def _creating(path: Path, count: int, degree: int, durable: bool = False) -> Iterator[BinaryIO]:
    with replacing(path, durable=durable) as partial, partial.open("wb") as file:
        file.write(_header(count, degree))
        yield file


def _append(file: BinaryIO, splats: Splats, degree: int) -> None:
    from torch.nn.functional import normalize

    records = as_records(splats.to("cpu").with_degree(degree)).float()
    records[:, -4:] = normalize(records[:, -4:], dim=1)
    file.write(records.numpy().data)


def as_records(splats: Splats) -> Tensor:
    import torch

    columns = [
        splats.means,
        torch.zeros_like(splats.means),
        splats.sh[:, 0],
        splats.sh[:, 1:].mT.flatten(1),  # all of red, then green, then blue
        splats.opacity_logits[:, None],
        splats.log_scales,
        splats.quaternions,
    ]
    return torch.cat(columns, dim=1)


def record_fields(records: Any) -> tuple[Any, Any, Any, Any, Any, Any]:
    """Of an array or tensor: means, log scales, quaternions, logits, base colour, harmonics [N, K, 3]."""
    rest = records[:, 9:-8].reshape(len(records), 3, (records.shape[1] - 17) // 3).swapaxes(1, 2)
    return records[:, :3], records[:, -7:-4], records[:, -4:], records[:, -8], records[:, 6:9], rest


def _as_splats(records: Tensor) -> Splats:
    import torch

    from ugs_nerfstudio.splats.splats import Splats

    means, log_scales, quaternions, logits, base, rest = record_fields(records)
    return Splats.of(means, log_scales, quaternions, logits, torch.cat([base[:, None], rest], dim=1))


class PlyFile:
    """A file that `write_ply` wrote. Splats are read only when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            header = file.read(_HEADER_LIMIT).partition(_END)[0] + _END
        lines = header.decode("latin-1").splitlines()
        if len(lines) > 3 and lines[2].startswith(_VERSION_COMMENT):
            version = lines[2].removeprefix(_VERSION_COMMENT)
            check_version(int(version) if version.isdecimal() else version, path)
        self._start = len(header)
        for self.degree in range(MAX_DEGREE + 1):
            self._width = len(_properties(self.degree))
            self.count, spare = divmod(path.stat().st_size - self._start, 4 * self._width)
            if not spare and header == _header(self.count, self.degree):
                return
        raise UserError(f"{path} is cut short or was changed. Restore it, or delete it and make it again.")

    def read(self, start: int = 0, stop: int | None = None) -> Splats:
        import torch

        from ugs_nerfstudio.splats.splats import COLUMNS_PER_DEGREE, Splats

        # In parts, or the file's records and their rows would both be in memory.
        count = len(range(self.count)[start:stop])
        rows = np.empty((count, COLUMNS_PER_DEGREE * (self.degree + 1)), np.float32)
        for number, part in enumerate(self.parts(PART, start, stop)):
            rows[number * PART :][:PART] = part.rows.numpy()
        return Splats(torch.from_numpy(rows))

    def parts(self, size: int = PART, start: int = 0, stop: int | None = None) -> Iterator[Splats]:
        return map(_as_splats, self.record_parts(size, start, stop))

    def record_parts(self, size: int = PART, start: int = 0, stop: int | None = None) -> Iterator[Tensor]:
        import torch

        rows = range(self.count)[start:stop]
        return (torch.from_numpy(self.records(first, min(first + size, rows.stop))) for first in rows[::size])

    def records(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        rows = range(self.count)[start:stop]
        offset = self._start + 4 * self._width * rows.start
        values = np.fromfile(self.path, "<f4", len(rows) * self._width, offset=offset)
        return values.reshape(len(rows), self._width)
