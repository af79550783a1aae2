"""Our own ``.npz`` files: named arrays beside a JSON header that gives their kind and version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.files import PathLike, atomic
from crispflow.types import InputError, limits
from crispflow.version import __version__


def write_archive(
    path: PathLike, kind: str, version: int, arrays: Mapping[str, Any], record: Mapping[str, Any] | None
) -> None:
    """Write atomically. ``record`` says what made the arrays."""
    header = {"kind": kind, "format_version": version, "crispflow": __version__, "record": record or {}}
    with atomic(path) as partial:
        np.savez_compressed(partial, header=json.dumps(header), **arrays)


def load_archive(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """The arrays of a file of this kind, whose version is at most ``newest``."""
    with np.load(path) as stored:
        if (size := sum(member.file_size for member in stored.zip.infolist())) > limits.ARCHIVE_BYTES:
            raise InputError(f"it unpacks to {size} bytes, and the limit is {limits.ARCHIVE_BYTES}")
        header = json.loads(str(stored["header"])) if "header" in stored else {}
        if header.get("kind") != kind:
            raise InputError(f"expected crispflow's {kind}, got {header.get('kind', 'another .npz file')}")
        if header["format_version"] > newest:
            raise InputError(f"{kind} format {header['format_version']} needs a newer crispflow")
        return {name: stored[name] for name in stored if name != "header"}
