"""Every figure of a comparison as a function of sums over items, which makes resampling a matrix product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from crispflow.eval.curves import average_precision, rates
from crispflow.eval.scores import ratio

# One item's sums: for each statistic, for each class (or "" if it has none), a vector.
Sums = dict[str, dict[str, np.ndarray]]

PROPOSAL_COUNTS = (1, 3, 10, 30, 100, 300, 1000, 3000)


@dataclass(frozen=True)
class Metric:
    """``of_totals`` maps ``(..., D)`` totals of the ``statistic`` to ``(...)`` figures; classes are then averaged.

    A figure that ``is_geometric`` is compared by its ratio, which does not vary with how hard the items drawn are.
    """

    title: str
    statistic: str
    of_totals: Callable[[np.ndarray], np.ndarray]
    higher_is_better: bool = True
    is_geometric: bool = False

    def stack(self, records: Sequence[Sums]) -> np.ndarray:
        """``(N, classes, D)``."""
        vectors = [record[self.statistic] for record in records]
        classes = sorted({name for each in vectors for name in each})
        zeros = np.zeros(max((len(values) for each in vectors for values in each.values()), default=0))
        return np.array([[each.get(name, zeros) for name in classes] for each in vectors], float)

    def pooled(self, totals: np.ndarray) -> np.ndarray:
        """``(B,)`` from ``(B, classes, D)``; NaN where there is nothing to measure."""
        if totals.size == 0:
            return np.full(len(totals), np.nan)
        figures = self.of_totals(totals)
        return ratio(np.nansum(figures, axis=1), np.count_nonzero(~np.isnan(figures), axis=1))


def ods(totals: np.ndarray) -> np.ndarray:
    """From ``(..., T * 4)`` counts: the best F, interpolated on either side of the best threshold."""
    recall, precision, f = rates(totals.reshape(*totals.shape[:-1], -1, 4))
    best, shares = f.argmax(axis=-1)[..., None], np.linspace(-1, 1, 199)
    other = (best + np.sign(shares).astype(int)).clip(0, f.shape[-1] - 1)
    recall, precision = (
        np.take_along_axis(rate, best, -1) * (1 - abs(shares)) + np.take_along_axis(rate, other, -1) * abs(shares)
        for rate in (recall, precision)
    )
    return np.where(totals[..., 1] > 0, ratio(2 * recall * precision, recall + precision, 0).max(axis=-1), np.nan)


def _ap(totals: np.ndarray) -> np.ndarray:
    recall, precision, _ = rates(totals.reshape(*totals.shape[:-1], -1, 4))
    return np.vectorize(average_precision, signature="(t),(t)->()")(recall, precision)


def _mean(column: int = 0) -> Callable[[np.ndarray], np.ndarray]:
    return lambda totals: ratio(totals[..., column], totals[..., -1])


def _highest(totals: np.ndarray) -> np.ndarray:
    return ratio(totals[..., :-1].max(axis=-1), totals[..., -1])


def _lowest(totals: np.ndarray) -> np.ndarray:
    return ratio(totals[..., :-1].min(axis=-1), totals[..., -1])


# A task's first metric is the one that it is calibrated on.
METRICS: dict[str, dict[str, Metric]] = {
    "boundaries": {
        "ods": Metric("ODS", "counts", ods),
        "ois": Metric("OIS", "best counts", lambda totals: rates(totals)[2]),
        "ap": Metric("AP", "counts", _ap),
    },
    "crispness": {
        "ods_quarter": Metric("ODS at d/4", "quarter", ods),
        "ods_half": Metric("ODS at d/2", "half", ods),
        "ods_raw": Metric("ODS, no NMS", "raw", ods),
    },
    "regions": {
        "covering": Metric("covering", "covering", _highest),
        "pri": Metric("PRI", "pri", _highest),
        "vi": Metric("VI", "vi", _lowest, False),
    },
    "flow": {
        "aee_geometric": Metric("AEE, geometric mean", "log aee", lambda totals: np.exp(_mean()(totals)), False, True),
        "aee": Metric("AEE", "aee", _mean(), False),
        "aee_boundary": Metric("AEE near motion boundaries", "boundary", _mean(), False),
    },
    "proposals": {
        "ji_100": Metric("Ji at 100", "overlaps", _mean(PROPOSAL_COUNTS.index(100))),
        "ji": Metric("Ji", "overlaps", _mean(-2)),
        "jc": Metric("Jc", "class pixels", _mean()),
        "ji_regions": Metric("Ji of the hierarchy, no ranker", "region overlaps", _mean()),
    },
    "refinement": {
        "jaccard": Metric("Jaccard", "masks", _mean()),
        "boundary_iou": Metric("boundary IoU", "bands", _mean()),
    },
    "semantic": {"mf": Metric("mean MF", "counts", ods)},
}
