"""Paired bootstrap intervals, Holm's correction, and cross-validated calibration. A group's items stay together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from crispflow.comparison.task import Metric

CONFIDENCE, RESAMPLES, FOLDS = 0.95, 1000, 5
BETTER, WORSE, UNDECIDED = "better", "worse", "not distinguishable on this data"
# Resamples are pooled so many at a time, which bounds memory.
_BATCH = 100
# A smaller difference is rounding.
_EPSILON = 1e-12


def overall(metric: Metric, sums: np.ndarray) -> float:
    """The metric over all items, from their ``(N, classes, D)`` sums."""
    return float(metric.pooled(sums.sum(axis=0, keepdims=True))[0])


def bootstrap(metric: Metric, sums: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """Cluster bootstrap: the metric on ``(RESAMPLES,)`` resamples of whole groups. It is seeded, and so paired."""
    distinct, group_of_item = np.unique(groups, return_inverse=True)
    rng, chances = np.random.default_rng(0), np.full(len(distinct), 1 / len(distinct))
    figures = []
    for _ in range(RESAMPLES // _BATCH):
        times_drawn = rng.multinomial(len(distinct), chances, _BATCH)[:, group_of_item]
        figures.append(metric.pooled(np.tensordot(times_drawn.astype(float), sums, 1)))
    return np.concatenate(figures)


def t_test(difference: float, resamples: np.ndarray, groups: int) -> tuple[float, float, float]:
    """The ends of the interval and the two-sided p-value, from the bootstrap's standard error and Student's t.

    Percentile intervals cover too seldom with a dozen groups.
    """
    usable = resamples[~np.isnan(resamples)]
    if groups < 2 or len(usable) < 2:
        return np.nan, np.nan, np.nan
    standard_error = usable.std() * np.sqrt(groups / (groups - 1))
    margin = float(stdtrit(groups - 1, (1 + CONFIDENCE) / 2) * standard_error)
    t = max(abs(difference) - _EPSILON, 0) / max(standard_error, _EPSILON**2)
    return difference - margin, difference + margin, float(2 * stdtr(groups - 1, -t))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's (1979) adjusted p-values for a family of tests. NaN stands for no test, and stays NaN."""
    values = np.asarray(p_values, float)
    tested = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    tests_left = np.arange(len(tested), 0, -1)
    adjusted = np.full(len(values), np.nan)
    adjusted[tested] = np.maximum.accumulate(values[tested] * tests_left).clip(max=1)
    return adjusted


def verdict(metric: Metric, difference: float, p_value: float) -> str:
    """Better or worse only where the difference is significant."""
    if not p_value < 1 - CONFIDENCE:
        return UNDECIDED
    return BETTER if (difference > 0) == metric.higher_is_better else WORSE


class Sample:
    """One detector's metric with its bootstrap resamples, from ``(N, classes, D)`` sums, for paired tests."""

    def __init__(self, metric: Metric, sums: np.ndarray, groups: Sequence[str]) -> None:
        self.metric, self.groups = metric, len(set(groups))
        self.value, self.per_item = overall(metric, sums), metric.pooled(sums)
        self.resamples = bootstrap(metric, sums, groups)

    def against(self, baseline: "Sample") -> dict[str, Any]:
        """The difference with its interval and p-value, the items won and lost, and the uncorrected verdict."""
        difference = self.value - baseline.value
        if self.metric.is_geometric:
            # A ratio does not vary with how hard the items drawn are.
            log_ratios = np.log(self.resamples / baseline.resamples)
            *ends, p_value = t_test(np.log(self.value / baseline.value), log_ratios, self.groups)
            low, high = (baseline.value * np.expm1(ends)).tolist()
        else:
            low, high, p_value = t_test(difference, self.resamples - baseline.resamples, self.groups)
        gains = (self.per_item - baseline.per_item) * (1 if self.metric.higher_is_better else -1)
        return {
            "difference": difference,
            "low": low,
            "high": high,
            "wins": int((gains > 0).sum()),
            "losses": int((gains < 0).sum()),
            "verdict": verdict(self.metric, difference, p_value),
            "p": p_value,
        }


def calibrate(metric: Metric, by_scale: Sequence[np.ndarray], groups: Sequence[str]) -> tuple[np.ndarray, int]:
    """Cross-validate the edge scale: for each item the best on the other folds, and the best on all items.

    Scales are indices into ``by_scale``. Ties go to the first, which a single group therefore always gets.
    """

    def best_scale(items: np.ndarray) -> int:
        figures = np.array([overall(metric, sums[items]) for sums in by_scale])
        return int(np.nan_to_num(figures if metric.higher_is_better else -figures, nan=-np.inf).argmax())

    fold_of_item = np.unique(groups, return_inverse=True)[1] % FOLDS
    by_fold = np.array([best_scale(fold_of_item != fold) for fold in range(fold_of_item.max() + 1)])
    return by_fold[fold_of_item], best_scale(np.ones(len(groups), bool))
