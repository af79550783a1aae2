"""Sparse correspondences between two frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.types.arrays import as_array, drop_unit_axes
from crispflow.types.errors import InputError


@dataclass(frozen=True, eq=False)
class Matches:
    """Points of the first frame and where they went in the second.

    Attributes:
        source: ``(N, 2)`` float32 ``(x, y)`` in pixels, pixel centres at integers.
        target: the same, in the second frame.
        scores: optional ``(N,)`` float32 in [0, 1], each match's confidence. They weigh the fits.
    """

    source: np.ndarray
    target: np.ndarray
    scores: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("source", "target"):
            object.__setattr__(self, name, _points(getattr(self, name), name))
        if len(self.source) != len(self.target):
            raise InputError(f"got {len(self.source)} source points but {len(self.target)} targets")
        if self.scores is not None:
            scores = as_array(self.scores, "the matches' scores").astype(np.float32)
            if scores.shape != (len(self),) or not ((scores >= 0) & (scores <= 1)).all():
                raise InputError(f"expected {len(self)} scores from 0 to 1, got an array of shape {scores.shape}")
            object.__setattr__(self, "scores", scores)

    @classmethod
    def from_rows(cls, rows: Any) -> "Matches":
        """From ``(N, 4)`` rows of ``x1 y1 x2 y2``; further columns are ignored."""
        table = drop_unit_axes(as_array(rows, "matches"), 2)
        if table.ndim != 2 or table.shape[1] < 4:
            raise InputError(f"expected matches as rows of x1 y1 x2 y2, got shape {table.shape}")
        return cls(table[:, :2], table[:, 2:4])

    @property
    def displacement(self) -> np.ndarray:
        """``(N, 2)`` float32 ``(dx, dy)`` in pixels."""
        return self.target - self.source

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, selection: slice | np.ndarray) -> "Matches":
        scores = None if self.scores is None else self.scores[selection]
        return Matches(self.source[selection], self.target[selection], scores)


def _points(values: Any, name: str) -> np.ndarray:
    array = drop_unit_axes(as_array(values, f"{name} points"), 2)
    if array.size == 0:
        return np.empty((0, 2), np.float32)
    if array.ndim != 2 or array.shape[1] != 2:
        raise InputError(f"expected {name} points of shape (N, 2), got {array.shape}")
    # Past 2**24 float32 no longer tells pixels apart. NaN fails the comparison too.
    usable = (np.abs(array) < 2**24).all(axis=1)
    if not usable.all():
        row = int(np.argmin(usable))
        raise InputError(f"match {row + 1} has a NaN, infinite or huge {name} point: {array[row].tolist()}")
    return np.array(array, np.float32, order="C")
