"""Tables of points to track, and of their tracks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from crispflow.io.arrays import load_npy
from crispflow.io.files import PathLike, atomic, reading
from crispflow.io.tables import Table, load_table
from crispflow.types import InputError

_LAYOUTS = ("x y", "u v", "col row", "column row", "x0 y0", "x1 y1", "px py", "posx posy", "positionx positiony")
_FRAME_NAMES = ("frame", "frameindex", "frameidx", "queryframe", "t")
# These may be seconds, or count from 1.
_TIME_NAMES = ("time", "timestamp", "slice", "frameid", "framenumber", "positiont")
_TRACK_NAMES = ("point", "track", "trackid", "particle")


def read_points(path: PathLike) -> tuple[np.ndarray, np.ndarray | None]:
    """``(N, 2)`` ``(x, y)`` from a ``.npy`` or a text table, whose header may name the columns in any order.

    The second result is each point's frame, ``(N,)``, if the table has a column ``frame`` or ``t``.
    """
    with reading(path, "points") as file:
        if file.suffix.lower() == ".npy":
            return load_npy(file), None
        table = load_table(file, _LAYOUTS)
        points = table.coordinates(_LAYOUTS)[0]
        if len(points) == 0:
            raise InputError("no points: expected rows of x y")
        if not table.names and any(sum(map(bool, row.fields)) > 2 for row in table.rows):
            raise InputError(
                "expected two numbers a row; with more columns, add a header that names x, y and any frame"
            )
        return points, _frames(table)


def _frames(table: Table) -> np.ndarray | None:
    column = next((name for name in _FRAME_NAMES if name in table.names), None)
    if column is None:
        for name in set(_TIME_NAMES).intersection(table.names):
            if len(set(table.texts(name))) > 1:
                raise InputError(f"the column {name} holds several times; give the frames, from 0, in one named frame")
        return None
    frames = table.numbers([column])[:, 0]
    if not ((frames >= 0) & (frames < 2**31) & (frames == frames.round())).all():
        raise InputError(f"expected the column {column} to hold the points' frames, as whole numbers from 0")
    for name in set(_TRACK_NAMES).intersection(table.names):
        if len(set(table.texts(name))) < len(frames) and len(set(frames)) > 1:
            raise InputError(f"the column {name} names a point in several frames; give each point in one frame")
    return frames.astype(np.int64)


@contextmanager
def tracks_writer(path: PathLike) -> Iterator[Callable[[int, np.ndarray, np.ndarray], None]]:
    """Yield ``append(frame, positions, visible)``, which adds a CSV row a point. The file appears at the end."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write("frame,point,x,y,visible\n")

        def append(frame: int, positions: np.ndarray, visible: np.ndarray) -> None:
            for point, ((x, y), is_visible) in enumerate(zip(positions.tolist(), visible.tolist(), strict=True)):
                file.write(f"{frame},{point},{x:.3f},{y:.3f},{is_visible:d}\n")

        yield append
