"""Files that appear whole or not at all, and JSON documents that carry a format version."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ugs_nerfstudio.errors import UserError

FORMAT_VERSION = 1
PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path, staging: Path | None = None, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path, in `staging` or beside `path`, that becomes `path` if all goes well.

    A durable file is whole after a power cut too, at the cost of waiting for the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = (staging or path.parent) / f"{PARTIAL}{secrets.token_hex(4)}-{path.name}"
    try:
        yield partial
        if durable:
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def staging_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder on the disk of `path`: inside it if it is a folder, and else beside it."""
    staging = (path if path.is_dir() else path.parent) / f"{PARTIAL}{secrets.token_hex(4)}"
    try:
        staging.mkdir(parents=True)
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_partials(*paths: Path) -> None:
    """Those that a killed process left. The caller holds the lock on the paths."""
    for path in paths:
        for partial in path.parent.glob(f"{PARTIAL}????????-{path.name}"):
            partial.unlink()


def check_version(version: object, path: Path) -> None:
    if version != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade ugs-nerfstudio if a newer release wrote it."
        )


def as_json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_to_builtin)
    except UnicodeEncodeError as error:
        raise UserError(
            f"The name {error.object!a} is not UTF-8. "
            "Rename it, and any others like it: `convmv` does a whole folder."
        ) from None


def write_json(path: Path, document: Any, durable: bool = False) -> None:
    """Store a dataclass or a dict, which may hold arrays and paths."""
    fields = msgspec.to_builtins(document, enc_hook=_to_builtin)
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(msgspec.json.format(as_json({"version": FORMAT_VERSION, **fields})))


def read_json[Document](path: Path, kind: type[Document]) -> Document:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        check_version(fields.pop("version", None), path)
        return msgspec.convert(fields, kind, dec_hook=_from_builtin)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it from a copy, or make it again.") from None


def _to_builtin(value: Path | np.ndarray | np.generic) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


def _from_builtin(kind: type, value: Any) -> Any:
    return Path(value) if kind is Path else np.array(value, dtype=np.float64)
