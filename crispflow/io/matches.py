"""Match files: text rows of ``x1 y1 x2 y2``, or an ``(N, 4)`` ``.npy``."""

import numpy as np

from crispflow.io.arrays import load_npy, write_npy
from crispflow.io.files import PathLike, atomic, reading
from crispflow.io.tables import load_table
from crispflow.types import InputError, Matches


def read_matches(path: PathLike) -> Matches:
    """Read at least one match. Text may have any usual separator, a header, comments and further columns."""
    with reading(path, "matches") as file:
        rows = load_npy(file) if file.suffix.lower() == ".npy" else load_table(file, ("x1", "y1", "x2", "y2"))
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
