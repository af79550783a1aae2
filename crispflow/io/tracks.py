"""Tables of points to track, and of their tracks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from crispflow.io.arrays import load_npy
from crispflow.io.files import PathLike, atomic, reading
from crispflow.types import InputError


def read_points(path: PathLike) -> np.ndarray:
    """``(N, 2)`` ``(x, y)`` from a ``.npy``, or from text with commas or spaces, whose header may name x and y."""
    with reading(path, "points") as file:
        if file.suffix.lower() == ".npy":
            return load_npy(file)
        lines = file.read_text(encoding="utf-8-sig").lower().replace(",", " ").splitlines()
        names = lines[0].split() if lines else []
        columns = [names.index(axis) for axis in "xy"] if {"x", "y"} <= set(names) else None
        rows = [line for line in lines[columns is not None :] if line.strip()]
        if not rows:
            raise InputError("no points: expected rows of x y")
        return np.loadtxt(rows, usecols=columns, ndmin=2)


@contextmanager
def tracks_writer(path: PathLike) -> Iterator[Callable[[int, np.ndarray, np.ndarray], None]]:
    """Yield ``append(frame, positions, visible)``, which adds a CSV row a point. The file appears at the end."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write("frame,point,x,y,visible\n")

        def append(frame: int, positions: np.ndarray, visible: np.ndarray) -> None:
            for point, ((x, y), is_visible) in enumerate(zip(positions.tolist(), visible.tolist(), strict=True)):
                file.write(f"{frame},{point},{x:.3f},{y:.3f},{is_visible:d}\n")

        yield append
