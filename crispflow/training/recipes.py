"""Recipes: TOML tables read into frozen dataclasses, with every key and type checked."""

import os
import tomllib
from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from crispflow.io.files import PathLike, reading
from crispflow.types import InputError, choose

R = TypeVar("R")


@dataclass(frozen=True)
class Card:
    """What a weights file says about itself."""

    name: str = "unnamed"
    version: str = "1"
    data: str = ""
    terms: str = ""


def read_table(path: PathLike) -> dict[str, Any]:
    """The contents of a TOML file."""
    with reading(path, "a TOML recipe") as file:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))


def from_table(kind: type[R], table: dict[str, Any], folder: Path, prefix: str = "") -> R:
    """Build the dataclass ``kind``. Paths expand ``$VARIABLES`` and ``~``, and are relative to ``folder``."""
    known = {prefix + field.name: field for field in fields(kind)}  # type: ignore[arg-type]
    values = {
        key: _convert(choose(known, prefix + key, "key").type, value, folder, prefix + key)
        for key, value in table.items()
    }
    for key, field in known.items():
        if field.name not in values and field.default is MISSING:
            raise InputError(f"the key {key!r} is missing")
    return kind(**values)


def _convert(kind: Any, value: Any, folder: Path, key: str) -> Any:
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return from_table(kind, value, folder, f"{key}.")
    if get_origin(kind) is tuple and isinstance(value, list):
        return tuple(_convert(get_args(kind)[0], entry, folder, key) for entry in value)
    if kind is Path and isinstance(value, str):
        expanded = os.path.expandvars(value)
        if expanded.startswith("$"):
            raise InputError(f"{key} is {value!r}, but that environment variable is not set")
        # A variable holds a path as the shell sees it, so only literal paths start from the recipe.
        start = Path.cwd() if value.startswith("$") else folder
        return (start / Path(expanded).expanduser()).resolve()
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    expected = "a table" if is_dataclass(kind) else "a list" if get_origin(kind) else kind.__name__
    raise InputError(f"expected {key} to be {expected}, got {value!r}")
