"""Paired intervals and cross-fitted calibration. Both keep the items of a group together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from crispflow.comparison.metrics import Metric

CONFIDENCE, RESAMPLES, FOLDS = 0.95, 1000, 5
BETTER, WORSE, UNDECIDED = "better", "worse", "not distinguishable on this data"
_BLOCK = 100


def whole(metric: Metric, sums: np.ndarray) -> float:
    """The figure of all of ``(N, classes, D)`` sums."""
    return float(metric.pooled(sums.sum(axis=0, keepdims=True))[0])


def resampled(metric: Metric, sums: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """``(RESAMPLES,)`` figures, drawing whole groups with replacement. The same groups get the same draws."""
    distinct, member = np.unique(groups, return_inverse=True)
    rng, chances = np.random.default_rng(0), np.full(len(distinct), 1 / len(distinct))
    draws = (rng.multinomial(len(distinct), chances, _BLOCK)[:, member] for _ in range(RESAMPLES // _BLOCK))
    return np.concatenate([metric.pooled(np.tensordot(counts.astype(float), sums, 1)) for counts in draws])


def interval(difference: float, resamples: np.ndarray, groups: int) -> tuple[float, float]:
    """The bootstrap's standard error with Student's t. Percentiles cover too seldom with a dozen groups."""
    usable = resamples[~np.isnan(resamples)]
    if groups < 2 or len(usable) < 2:
        return np.nan, np.nan
    reach = float(stdtrit(groups - 1, (1 + CONFIDENCE) / 2) * usable.std() * np.sqrt(groups / (groups - 1)))
    return difference - reach, difference + reach


class Sample:
    """One contender's sums on a set, ready to be set against another's on the same items."""

    def __init__(self, metric: Metric, sums: np.ndarray, groups: Sequence[str]) -> None:
        self.sign, self.groups = (1 if metric.higher_is_better else -1), len(set(groups))
        self.value, self.per_item = whole(metric, sums), metric.pooled(sums)
        self.resamples, self.is_geometric = resampled(metric, sums, groups), metric.is_geometric

    def against(self, baseline: "Sample") -> dict[str, Any]:
        """The difference and its interval, the items won and lost, and the verdict."""
        difference, gains = self.value - baseline.value, self.sign * (self.per_item - baseline.per_item)
        if self.is_geometric:
            ends = interval(
                np.log(self.value / baseline.value), np.log(self.resamples / baseline.resamples), self.groups
            )
            low, high = (baseline.value * np.expm1(ends)).tolist()
        else:
            low, high = interval(difference, self.resamples - baseline.resamples, self.groups)
        is_clear = low > 1e-12 or high < -1e-12
        return {
            "difference": difference,
            "low": low,
            "high": high,
            "wins": int((gains > 0).sum()),
            "losses": int((gains < 0).sum()),
            "verdict": UNDECIDED if not is_clear else BETTER if self.sign * difference > 0 else WORSE,
        }


def calibrate(metric: Metric, by_scale: Sequence[np.ndarray], groups: Sequence[str]) -> tuple[np.ndarray, int]:
    """For each item the scale that is best on the other folds, and the one that is best on all.

    Scales are indices into ``by_scale``. Ties go to the first, which a single group therefore always gets.
    """

    def best(chosen: np.ndarray) -> int:
        figures = np.array([whole(metric, sums[chosen]) for sums in by_scale])
        return int(np.nan_to_num(figures if metric.higher_is_better else -figures, nan=-np.inf).argmax())

    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    by_fold = np.array([best(folds != fold) for fold in range(folds.max() + 1)])
    return by_fold[folds], best(folds >= 0)
