"""Tables of points to track, and of their tracks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from crispflow.io.arrays import load_npy
from crispflow.io.files import PathLike, atomic, reading
from crispflow.io.tables import load_table
from crispflow.types import InputError

_LAYOUTS = ("x y", "u v", "col row", "column row", "x0 y0", "x1 y1", "px py", "posx posy", "positionx positiony")


def read_points(path: PathLike) -> np.ndarray:
    """``(N, 2)`` ``(x, y)`` from a ``.npy`` or a text table, whose header may name the columns in any order."""
    with reading(path, "points") as file:
        if file.suffix.lower() == ".npy":
            return load_npy(file)
        table = load_table(file, _LAYOUTS)
        points = table.coordinates(_LAYOUTS)[0]
        if len(points) == 0:
            raise InputError("no points: expected rows of x y")
        if not table.names and any(sum(map(bool, row.fields)) > 2 for row in table.rows):
            raise InputError("expected two numbers a row; with more columns, add a header that names x and y")
        if "frame" in table.names and len(set(table.texts("frame"))) > 1:
            raise InputError("expected the points of the first frame, but the column frame names several")
        return points


@contextmanager
def tracks_writer(path: PathLike) -> Iterator[Callable[[int, np.ndarray, np.ndarray], None]]:
    """Yield ``append(frame, positions, visible)``, which adds a CSV row a point. The file appears at the end."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write("frame,point,x,y,visible\n")

        def append(frame: int, positions: np.ndarray, visible: np.ndarray) -> None:
            for point, ((x, y), is_visible) in enumerate(zip(positions.tolist(), visible.tolist(), strict=True)):
                file.write(f"{frame},{point},{x:.3f},{y:.3f},{is_visible:d}\n")

        yield append
