"""From counts at each threshold to ODS, OIS, AP and R50, by the BSDS benchmark's rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crispflow.eval.scores import ratio
from crispflow.types import InputError

_MAX_THRESHOLDS = 10_000

RULES = {
    "ods": "counts added over images; the best F, interpolating between neighbouring thresholds",
    "ois": "counts added over images, each at its own best threshold",
    "ap": "precision at recall 0, 0.01, ..., 1, zero outside the recall range, summed over 100; no envelope",
}


class Point(NamedTuple):
    """A point on a precision-recall curve."""

    threshold: float
    recall: float
    precision: float
    f: float


def threshold_grid(count: int) -> np.ndarray:
    """``count`` evenly spaced thresholds strictly between 0 and 1; 99 gives 0.01 to 0.99."""
    if not (isinstance(count, int | np.integer) and 1 <= count <= _MAX_THRESHOLDS):
        raise InputError(f"expected a number of thresholds from 1 to {_MAX_THRESHOLDS}, got {count!r}")
    return np.arange(1, count + 1) / (count + 1)


def rates(counts: np.ndarray) -> np.ndarray:
    """Recall, precision and F-measure as ``(3, ...)``, from ``(..., 4)`` counts. 0/0 is 0."""
    recall, precision = ratio(counts[..., 0], counts[..., 1], 0), ratio(counts[..., 2], counts[..., 3], 0)
    return np.array([recall, precision, f_measure(recall, precision)])


def average_precision(recall: np.ndarray, precision: np.ndarray) -> float:
    """The BSDS benchmark's average precision, from ``(T,)`` recall and precision at ascending thresholds."""
    distinct, index = np.unique(recall[::-1], return_index=True)
    if len(distinct) < 2:
        return 0.0
    return float(np.interp(np.arange(101) / 100, distinct, precision[::-1][index], left=0, right=0).sum() / 100)


@dataclass(frozen=True, eq=False)
class Curve:
    """The precision-recall curve of a set of images.

    Attributes:
        counts: ``(N, T, 4)`` int64 for each image and threshold: matched and all true pixels, then matched
            and all predicted ones (the benchmark's cntR, sumR, cntP and sumP).
    """

    counts: np.ndarray

    @property
    def thresholds(self) -> np.ndarray:
        """``(T,)``, ascending."""
        return threshold_grid(self.counts.shape[1])

    @cached_property
    def points(self) -> list[Point]:
        """One per threshold, pooled over images."""
        return [Point(*row) for row in np.vstack([self.thresholds, rates(self.counts.sum(axis=0))]).T.tolist()]

    @cached_property
    def best(self) -> Point:
        """The ODS point."""
        grid = np.array(self.points)[:, :3]
        shares = np.linspace(0, 1, 100)[:, None]
        between = grid[:-1, None] * (1 - shares) + grid[1:, None] * shares
        threshold, recall, precision = np.vstack([grid[:1], between.reshape(-1, 3)]).T
        f = f_measure(recall, precision)
        # Rounding along a flat stretch must not decide which of its points is the first highest.
        index = np.argmax(f >= f.max() - 1e-12)
        return Point(*(float(values[index]) for values in (threshold, recall, precision, f)))

    @property
    def best_per_image(self) -> Point:
        """The OIS point, which has no single threshold."""
        chosen = self.counts[np.arange(len(self.counts)), rates(self.counts)[2].argmax(axis=1)]
        return Point(np.nan, *rates(chosen.sum(axis=0)).tolist())

    @property
    def ap(self) -> float:
        """The benchmark's average precision; a curve that stops short of full recall is penalised."""
        return average_precision(*np.array(self.points).T[1:3])

    @property
    def r50(self) -> float:
        """Recall at a precision of 0.5, or at the lowest one if that is higher; NaN if it is never reached."""
        _, recall, precision, _ = np.array(self.points).T
        distinct, index = np.unique(precision[precision > 0], return_index=True)
        if len(distinct) == 0:
            return np.nan
        return float(np.interp(0.5, distinct, recall[precision > 0][index], right=np.nan))

    def of_image(self, index: int) -> "Curve":
        """One image's own curve."""
        return Curve(self.counts[index : index + 1])


def f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The harmonic mean of recall and precision, or 0 where both are 0."""
    return ratio(2 * recall * precision, recall + precision, 0)
