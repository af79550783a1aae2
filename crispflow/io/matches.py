"""Match files: text rows of ``x1 y1 x2 y2``, or an ``(N, 4)`` ``.npy``."""

from pathlib import Path

import numpy as np

from crispflow.io.arrays import load_npy, write_npy
from crispflow.io.files import PathLike, atomic, reading
from crispflow.io.tables import load_table
from crispflow.types import InputError, Matches

_POINT_NAMES = (
    *(("1", "2"), ("0", "1"), ("a", "b"), ("src", "dst"), ("src", "tgt"), ("source", "target")),
    *(("from", "to"), ("start", "end"), ("left", "right"), ("query", "train"), ("", "2")),
)
_AXES = (("x", "y"), ("u", "v"), ("col", "row"))
_POINT_LAYOUTS = [
    layout
    for x, y in _AXES
    for a, b in _POINT_NAMES
    for layout in (f"{x}{a} {y}{a} {x}{b} {y}{b}", f"{a}{x} {a}{y} {b}{x} {b}{y}")
]
_DISPLACEMENT_LAYOUTS = [f"x{a} y{a} {step}" for a in ("", "0", "1") for step in ("dx dy", "u v", "flowx flowy")]
_LAYOUTS = _POINT_LAYOUTS + _DISPLACEMENT_LAYOUTS


def read_matches(path: PathLike) -> Matches:
    """Read at least one match. Text may have any usual separator, a header, comments and further columns.

    A header may name the columns in any order: as ``x1 y1 x2 y2``, ``src_x src_y dst_x dst_y`` and their like,
    or as a point and its displacement, ``x y dx dy``.
    """
    with reading(path, "matches") as file:
        rows = load_npy(file) if file.suffix.lower() == ".npy" else _load_rows(file)
        if rows.size == 0:
            raise InputError("no matches: expected rows of x1 y1 x2 y2")
        return Matches.from_rows(rows)


def write_matches(path: PathLike, matches: Matches) -> None:
    """Write ``x1 y1 x2 y2`` rows: ``.npy`` by that suffix, else text that EpicFlow reads."""
    rows = np.hstack([matches.source, matches.target])
    if str(path).lower().endswith(".npy"):
        write_npy(path, rows)
        return
    with atomic(path) as partial:
        np.savetxt(partial, rows, fmt="%.9g")


def _load_rows(path: Path) -> np.ndarray:
    rows, layout = load_table(path, _LAYOUTS).coordinates(_LAYOUTS)
    if layout in _DISPLACEMENT_LAYOUTS:
        rows[:, 2:] += rows[:, :2]
    return rows
