"""TOML tables read into frozen dataclasses, with every key and type checked."""

import math
import os
import tomllib
from dataclasses import MISSING, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from crispflow.backbones.pretrained import WEIGHTS_SUFFIXES
from crispflow.io.files import PathLike, reading
from crispflow.training.recipes import Source
from crispflow.types import InputError, choose

R = TypeVar("R")

_UPPER_LIMITS = ("optimiser.clip", "labels.fill_void")
_QUOTED = {Path: "a path in quotes", str: "text in quotes"}
_BACKSLASHES = "write paths with / or in 'single quotes', since \\ starts an escape in double quotes"


def read_table(path: PathLike) -> dict[str, Any]:
    """The contents of a TOML file."""
    with reading(path, "a TOML recipe") as file:
        try:
            text = file.read_text(encoding="utf-8-sig")
            return tomllib.loads(text)
        except UnicodeDecodeError as error:
            raise InputError("expected a TOML recipe in UTF-8; save it again in that encoding") from error
        except tomllib.TOMLDecodeError as error:
            hint = f"; {_BACKSLASHES}" if "\\" in text else ""
            raise InputError(f"cannot be read as a TOML recipe: {error}{hint}") from error


def from_table(kind: type[R], table: dict[str, Any], folder: Path, prefix: str = "") -> R:
    """Build the dataclass ``kind``. Paths expand ``$VARIABLES`` and ``~``, and are relative to ``folder``."""
    known = {prefix + field.name: field for field in fields(kind) if field.metadata.get("is_key", True)}  # type: ignore[arg-type]
    values = {}
    for key, value in table.items():
        field = choose(known, prefix + key, "key")
        values[key] = _convert(field.type, value, folder, prefix + key)
        if is_dataclass(field.default):
            # Keys that a table leaves out keep this task's defaults, which may not be the class's own.
            values[key] = replace(field.default, **{name: getattr(values[key], name) for name in value})  # type: ignore[type-var]
    for key, field in known.items():
        if field.name not in values and field.default is MISSING:
            raise InputError(f"the key {key!r} is missing")
    return kind(**values)


def _convert(kind: Any, value: Any, folder: Path, key: str) -> Any:
    if isinstance(kind, UnionType):
        kind = str if isinstance(value, str) and str in get_args(kind) else get_args(kind)[0]
    if kind is Source:
        name = _convert(str, value, folder, key)
        # A variable may hold the whole path, with its suffix.
        return str(_convert(Path, name, folder, key)) if os.path.expandvars(name).endswith(WEIGHTS_SUFFIXES) else name
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return from_table(kind, value, folder, f"{key}.")
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_convert(get_args(kind)[0], entry, folder, key) for entry in value)
    if kind is Path and isinstance(value, str):
        return _path(value, folder, key)
    if type(value) is float and not (math.isfinite(value) or (value == math.inf and key in _UPPER_LIMITS)):
        raise InputError(f"expected {key} to be a finite number, got {value}")
    # TOML reads 1e4 as a float.
    is_same_number = (kind, type(value)) == (float, int) or ((kind, type(value)) == (int, float) and value.is_integer())
    if type(value) is kind or is_same_number:
        return kind(value)
    scalar_or_list = "a list" if get_origin(kind) else _QUOTED.get(kind, kind.__name__)
    expected = "a table" if is_dataclass(kind) else scalar_or_list
    raise InputError(f"expected {key} to be {expected}, got {value!r}")


def _path(text: str, folder: Path, key: str) -> Path:
    if not text.strip():
        raise InputError(f'{key} is empty; leave the key out, or write "." for the recipe\'s folder')
    if any(ord(character) < ord(" ") for character in text):
        raise InputError(f"{key} is {text!r}; {_BACKSLASHES}")
    expanded = os.path.expandvars(text)
    if expanded.startswith("$"):
        raise InputError(f"{key} is {text!r}, but that environment variable is not set")
    # A variable holds a path as the shell sees it, so only literal paths start from the recipe.
    start = Path.cwd() if text.startswith("$") else folder
    try:
        return (start / Path(expanded).expanduser()).resolve()
    # For the home folder of an unknown user, and for a loop of links.
    except RuntimeError as error:
        raise InputError(f"{key} is {text!r}: {error}") from error
