"""The PLY layout that splat viewers read."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.files import FORMAT_VERSION, check_version, replacing
from ugs_nerfstudio.geometry.harmonics import MAX_DEGREE
from ugs_nerfstudio.splats.splats import Splats

_VERSION_COMMENT = "comment ugs-nerfstudio format "
_END = b"end_header\n"
_HEADER_LIMIT = 4096


def _properties(degree: int) -> list[str]:
    counts = {"f_dc": 3, "f_rest": 3 * ((degree + 1) ** 2 - 1), "opacity": 1, "scale": 3, "rot": 4}
    numbered = [name if name == "opacity" else f"{name}_{k}" for name, n in counts.items() for k in range(n)]
    return ["x", "y", "z", "nx", "ny", "nz", *numbered]


def _header(count: int, degree: int) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"{_VERSION_COMMENT}{FORMAT_VERSION}"]
    lines += [f"element vertex {count}", *(f"property float {name}" for name in _properties(degree))]
    return "".join(f"{line}\n" for line in lines).encode() + _END


def write_ply(path: Path, parts: Iterable[Splats], count: int, degree: int) -> None:
    """Write `count` splats that arrive in parts, so that they need never be in memory together."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(_header(count, degree))
        for part in parts:
            part = part.to("cpu").with_degree(degree)
            columns = [
                part.means,
                torch.zeros_like(part.means),
                part.sh[:, 0],
                part.sh[:, 1:].mT.flatten(1),  # all of red, then green, then blue
                part.opacity_logits[:, None],
                part.log_scales,
                torch.nn.functional.normalize(part.quaternions, dim=1),
            ]
            file.write(torch.cat(columns, dim=1).numpy().astype("<f4", copy=False).data)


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
        count = len(range(self.count)[start:stop])
        offset = self._start + 4 * self._width * start
        values = np.fromfile(self.path, "<f4", count * self._width, offset=offset).reshape(count, self._width)
        higher = (self.degree + 1) ** 2 - 1
        means, _, base, rest, logits, log_scales, quaternions = torch.from_numpy(values).split(
            [3, 3, 3, 3 * higher, 1, 3, 4], dim=1
        )
        sh = torch.cat([base[:, None], rest.unflatten(1, (3, higher)).mT], dim=1)
        return Splats.of(means, log_scales, quaternions, logits[:, 0], sh)

    def parts(self, size: int = 250_000) -> Iterable[Splats]:
        return (self.read(start, start + size) for start in range(0, self.count, size))
