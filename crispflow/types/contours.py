"""Edges as polylines."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass(frozen=True, eq=False)
class Contours:
    """A sequence of ``(N, 2)`` float32 polylines. A closed one ends with its first point.

    Attributes:
        points: ``(M, 2)`` float32 ``(x, y)`` of all lines, one after another. Pixel centres are at integers.
        starts: ``(L + 1,)`` int64. Line ``i`` is ``points[starts[i]:starts[i + 1]]``.
        strengths: ``(L,)`` float32, the edge map's mean along each line.
        shape: ``(H, W)`` of the image.
    """

    points: np.ndarray
    starts: np.ndarray
    strengths: np.ndarray
    shape: tuple[int, int]

    @property
    def closed(self) -> np.ndarray:
        """``(L,)`` bool."""
        return (self.points[self.starts[:-1]] == self.points[self.starts[1:] - 1]).all(axis=1)

    def __len__(self) -> int:
        return len(self.strengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.points[start:stop] for start, stop in pairwise(self.starts))

    def __getitem__(self, index: int) -> np.ndarray:
        line = range(len(self))[index]
        return self.points[self.starts[line] : self.starts[line + 1]]
