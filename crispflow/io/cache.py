"""Results on disk, keyed by the contents of their inputs and by the code that made them.

An entry is written whole or not at all, and one that is missing or damaged is computed again.
"""

import hashlib
import io
import json
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crispflow import types
from crispflow.io.files import atomic, reading
from crispflow.types.stages import declares

_PACKAGE = Path(__file__).resolve().parent.parent
# Those whose releases may change a result.
_LIBRARIES = ("numpy", "scipy", "scikit-image", "pillow", "numba", "torch", "transformers", "onnxruntime")
_CRC_BYTES = 4


@dataclass(frozen=True)
class Cache:
    """A disk cache. Each method takes a ``key``, which `describe` hashes, and a function to compute a miss.

    Attributes:
        folder: None to keep nothing.
        code: the subpackage whose source decides the results; by default all of crispflow.
    """

    folder: Path | None
    code: str = ""

    def json(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The cached ``compute()``, stored as JSON."""

        def text() -> bytes:
            return json.dumps(compute(), default=lambda array: array.tolist(), separators=(",", ":")).encode()

        path = self._path(key, ".json")
        return json.loads(text()) if path is None else _fetch(path, text, lambda file: json.loads(file.read_bytes()))

    def values(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The cached ``compute()``, as ``.npz``: arrays, the classes of `crispflow.types`, and tuples of them."""
        path = self._path(key, ".npz")
        return compute() if path is None else _fetch(path, lambda: _npz_bytes(compute()), _read_npz)

    def mapped(self, key: Any, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The cached array ``compute()``, memory-mapped and read-only."""
        path = self._path(key, ".npy")
        return compute() if path is None else _fetch(path, lambda: _npy_bytes(compute()), _map_npy)

    def _path(self, key: Any, suffix: str) -> Path | None:
        """None if the result is not to be kept: there is no folder or no key, or the key holds undeclared code."""
        name = self.folder and key_digest(key, self.code)
        return self.folder / f"{name}{suffix}" if self.folder and name else None


def key_digest(key: Any, code: str = "") -> str | None:
    """SHA-256 of a key and of our source in the subpackage ``code``; None for no key, or one with undeclared code."""
    try:
        return None if key is None else digest([code_digest(code), key])
    except _Uncacheable:
        return None


class _Uncacheable(Exception):
    """The value holds code that is not declared ``cacheable``, or whose source cannot be found."""


def describe(value: Any) -> Any:
    """Describe a stage or an input for a cache key, in JSON's types: its options, checksums and contents."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, tuple | list):
        return [describe(entry) for entry in value]
    if isinstance(value, dict):
        return {name: describe(entry) for name, entry in value.items()}
    own_class: type = type(value)
    is_record = is_dataclass(value) and not callable(value) and not _outside_sources(own_class)
    if not (is_record or declares(value, "cacheable")):
        raise _Uncacheable
    kind = [own_class.__qualname__, *_outside_sources(own_class)]
    if hasattr(value, "identity"):
        return [*kind, value.identity]
    if not is_dataclass(value):
        raise types.InputError(f"{kind[0]} is declared cacheable, so it must be a dataclass or have an identity")
    return [*kind, {each.name: describe(getattr(value, each.name)) for each in fields(value)}]


@cache
def _outside_sources(kind: type) -> tuple[str, ...]:
    """The digests of the files that define a user's class and its bases. `code_digest` covers our own."""
    digests = []
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] not in ("crispflow", *sys.stdlib_module_names):
            file = getattr(sys.modules.get(base.__module__), "__file__", None)
            # A class from a notebook has no file, so nothing would tell when it changes.
            if file is None or not Path(file).is_file():
                raise _Uncacheable
            digests.append(file_digest(Path(file)))
    return tuple(digests)


def digest(value: Any) -> str:
    """SHA-256 of a value that `describe` takes."""
    return hashlib.sha256(json.dumps(describe(value)).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file's bytes."""
    with reading(path, "a file") as file, file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def item_digest(item: Any) -> str:
    """SHA-256 of the contents of all files that a data set's item names."""
    entries = [entry for field in vars(item).values() for entry in (field if isinstance(field, tuple) else [field])]
    return digest([file_digest(entry) if isinstance(entry, Path) else None for entry in entries])


@cache
def code_digest(subpackage: str = "") -> str:
    """SHA-256 of our source files, and of the versions of the libraries that compute for them."""
    from importlib import metadata

    import cv2

    # OpenCV is installed under several names.
    versions = {"cv2": cv2.__version__}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    # An editor's lock file, such as .#name.py, is no module.
    sources = [path for path in sorted((_PACKAGE / subpackage).rglob("*.py")) if path.stem.isidentifier()]
    return digest([versions, [file_digest(path) for path in sources]])


def _fetch(path: Path, encoded: Callable[[], bytes], read: Callable[[Path], Any]) -> Any:
    with suppress(types.InputError), reading(path, "a cache entry"):
        return read(path)
    contents = encoded()
    with atomic(path) as partial:
        partial.write_bytes(contents)
    return read(path)


def _npy_bytes(array: np.ndarray) -> bytes:
    """The bytes of a ``.npy`` file, followed by a CRC that numpy ignores. ``.npz`` needs none, being a zip file."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    contents = buffer.getvalue()
    return contents + zlib.crc32(contents).to_bytes(_CRC_BYTES)


def _map_npy(path: Path) -> np.ndarray:
    status = path.stat()
    _require_intact(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return np.load(path, mmap_mode="r")


@lru_cache(maxsize=2**18)
def _require_intact(path: Path, _version: tuple[int, ...]) -> None:
    """Check the CRC. Training maps a file for every crop, so each version of it is checked only once."""
    contents = memoryview(path.read_bytes())
    if zlib.crc32(contents[:-_CRC_BYTES]).to_bytes(_CRC_BYTES) != contents[-_CRC_BYTES:]:
        raise types.InputError(f"{path}: the cache entry is damaged")


def _npz_bytes(value: Any) -> bytes:
    arrays: dict[str, Any] = {}
    layout, buffer = json.dumps(_pack(value, arrays)), io.BytesIO()
    np.savez(buffer, layout=layout, **arrays)
    return buffer.getvalue()


def _read_npz(path: Path) -> Any:
    with path.open("rb") as stream, np.load(stream) as stored:
        return _unpack(json.loads(str(stored["layout"])), stored)


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """A JSON layout of ``value``, whose arrays move into ``arrays``."""
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        parts = {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
        return {"type": type(value).__name__, "fields": parts}
    return [_pack(entry, arrays) for entry in value] if isinstance(value, tuple | list) else value


def _unpack(layout: Any, arrays: Any) -> Any:
    if isinstance(layout, list):
        return tuple(_unpack(entry, arrays) for entry in layout)
    if not isinstance(layout, dict):
        return layout
    if "array" in layout:
        return arrays[layout["array"]]
    parts = {name: _unpack(part, arrays) for name, part in layout["fields"].items()}
    return getattr(types, layout["type"])(**parts)
