"""What the formats share: how a data set is added to, how it tells our work from other people's, and what is read."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from crispflow.io.annotations.transactions import Changes
from crispflow.types import InputError
from crispflow.types.limits import PICTURE_PIXELS, require_pixels
from crispflow.version import __version__

# Version 1 had no checksums, so nothing says whether a person has edited its annotations.
FORMAT_VERSION = 2
ABOUT = {"format_version": FORMAT_VERSION, "version": __version__}

NOT_OURS = "was not made by a run of this crispflow, or was edited or checked since, and would be lost"
MOVED = "is of a photograph of this name that is no longer where it was"

# One image's path, shape, classes and encoded objects, in the types of JSON.
Entry = dict[str, Any]


class DataSet(Protocol):
    """A data set as it is on disk, to which images are added in memory. Only `changes` leads to a write.

    An objection says what of other people's would be replaced. Whoever goes on despite it, overwrites.
    """

    def __init__(self, path: Path, root: Path) -> None:
        """Read the set at ``path``, if there is one, for a run whose images lie below ``root``."""

    def __len__(self) -> int:
        """The number of images."""

    def declare(self, classes: Sequence[str]) -> str | None:
        """Number the classes that are new, after all others. Returns any objection."""

    def claim(self, image: Path) -> str | None:
        """Find an image's place. Returns any objection."""

    def put(self, entry: Entry, record: Mapping[str, Any]) -> None:
        """Replace the annotations of a claimed image."""

    def changes(self) -> Changes:
        """The files to write, in an order in which other programs can read the set at each step."""


class StoredObject(NamedTuple):
    """One object of a file. ``draw`` gives its ``(H, W)`` bool mask, and ``record`` is it as the file has it."""

    draw: Callable[[], np.ndarray]
    name: str
    score: float | None = None
    is_crowd: bool = False
    is_box: bool = False
    record: Any = None


class StoredImage(NamedTuple):
    """One image of a file, with the ``(H, W)`` that its objects are drawn at, and all classes of the set."""

    path: Path
    shape: tuple[int, int]
    objects: list[StoredObject]
    class_names: tuple[str, ...] = ()


def checksum(content: Any) -> str:
    """A digest of bytes or JSON values. Kept with what we write, it shows later that nobody has changed them."""
    encoded = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:16]


def own_record(content: Any) -> dict[str, Any]:
    """What we noted in a JSON object under the key ``crispflow``; empty if nothing."""
    record = content.get("crispflow") if isinstance(content, dict) else None
    if not isinstance(record, dict):
        return {}
    if record.get("format_version", 1) > FORMAT_VERSION:
        raise InputError(
            f"this was written by crispflow {record.get('version')}, in a newer format; upgrade to open it"
        )
    return record


def as_shape(height: Any, width: Any) -> tuple[int, int]:
    """The ``(H, W)`` that a file states, checked before anything is drawn."""
    shape = int(height), int(width)
    if min(shape) < 1:
        raise InputError(f"expected a positive width and height, got {shape[1]}x{shape[0]}")
    require_pixels(shape, PICTURE_PIXELS, "a mask")
    return shape


def score_field(encoded: dict[str, Any]) -> dict[str, float]:
    """An encoded object's score as a field of its annotation, if it has one."""
    return {} if encoded["score"] is None else {"score": encoded["score"]}
