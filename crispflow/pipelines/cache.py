"""Stage results on disk, keyed by the library's version, the stage's options and its inputs' contents."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crispflow import types
from crispflow.io.files import atomic, reading
from crispflow.version import __version__


class _Opaque(Exception):
    """The value may hold a user's code, whose behaviour no key can capture."""


def run(folder: Path, stage: Callable[..., Any], inputs: tuple[Any, ...]) -> Any:
    """``stage(*inputs)``, from ``folder`` if it is there. A user's function is always run."""
    try:
        key = hashlib.sha256(json.dumps(describe((__version__, stage, inputs))).encode()).hexdigest()
    except _Opaque:
        return stage(*inputs)
    path = folder / f"{key}.npz"
    # A missing or damaged entry is simply computed again.
    with suppress(types.InputError), reading(path, "a cache entry"), np.load(path) as stored:
        return _unpack(json.loads(str(stored["layout"])), stored)
    result = stage(*inputs)
    arrays: dict[str, Any] = {}
    layout = json.dumps(_pack(result, arrays))
    with atomic(path) as partial:
        np.savez(partial, layout=layout, **arrays)
    return result


def describe(value: Any) -> Any:
    """A stage or an input in JSON's types: its options, checksums and contents."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, tuple | list):
        return [describe(entry) for entry in value]
    kind = type(value)
    if kind.__module__.startswith("crispflow.") and getattr(value, "cacheable", True):
        if hasattr(value, "identity"):
            return [kind.__qualname__, value.identity]
        if is_dataclass(value):
            return [kind.__qualname__, {f.name: describe(getattr(value, f.name)) for f in fields(value)}]
    raise _Opaque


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
