"""Boundary detection, by the BSDS benchmark (Arbeláez et al. 2011)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow.comparison.detectors import CONTROLS, ThinEdgeMap
from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, Plot, Rows, Sums, Task
from crispflow.eval.boundary_counts import as_edges_and_boundaries, benchmark_nms, boundary_counts, matching_radius
from crispflow.eval.curves import average_precision, f_measure, rates
from crispflow.types import EdgeMap
from crispflow.viz import boundary_picture

TOLERANCE, THRESHOLDS = 0.0075, 99


def ods(totals: np.ndarray) -> np.ndarray:
    """The best F over thresholds, from ``(..., T * 4)`` counts. As in the benchmark, rates are interpolated."""
    recall, precision, f = _rates_by_threshold(totals)
    best = f.argmax(axis=-1)[..., None]
    # 99 steps from the best threshold towards each of its neighbours.
    steps = np.linspace(-1, 1, 199)
    neighbour = (best + np.sign(steps).astype(int)).clip(0, f.shape[-1] - 1)

    def interpolated(rate: np.ndarray) -> np.ndarray:
        at_best, at_neighbour = np.take_along_axis(rate, best, -1), np.take_along_axis(rate, neighbour, -1)
        return at_best * (1 - abs(steps)) + at_neighbour * abs(steps)

    recall, precision = interpolated(recall), interpolated(precision)
    best_f = f_measure(recall, precision).max(axis=-1)
    has_true_pixels = totals[..., 1] > 0
    return np.where(has_true_pixels, best_f, np.nan)


def _ap(totals: np.ndarray) -> np.ndarray:
    recall, precision, _ = _rates_by_threshold(totals)
    return np.vectorize(average_precision, signature="(t),(t)->()")(recall, precision)


def _f(totals: np.ndarray) -> np.ndarray:
    _, _, f = rates(totals)
    return f


def _rates_by_threshold(totals: np.ndarray) -> np.ndarray:
    return rates(totals.reshape(*totals.shape[:-1], -1, 4))


def after_nms(edges: EdgeMap) -> np.ndarray:
    """``(H, W)`` strengths after non-maximum suppression, which a ``ucm2`` does not need."""
    return edges.strength if isinstance(edges, ThinEdgeMap) else benchmark_nms(edges.strength)


@dataclass(frozen=True)
class Boundaries(Task):
    """ODS, OIS and AP. ``tolerance`` is the matching distance as a share of the image's diagonal."""

    tolerance: float = TOLERANCE

    name = "boundaries"
    needs = ("boundaries",)
    metrics: ClassVar = {
        "ods": Metric("ODS", statistic="counts", pool=ods),
        "ois": Metric("OIS", statistic="best counts", pool=_f),
        "ap": Metric("AP", statistic="counts", pool=_ap),
    }

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        matching_radius(self.tolerance, (1, 1))

    @property
    def method(self) -> str:
        return f"the BSDS benchmark after NMS, at a tolerance d of {self.tolerance} of the diagonal"

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        _, lines = as_edges_and_boundaries(edges, item["boundaries"])
        (counts,) = boundary_counts(after_nms(edges), lines, [self.tolerance], THRESHOLDS, True)
        return {"counts": counts, "best counts": counts[_f(counts).argmax()]}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return np.mean(item["boundaries"], axis=0)

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        best = _f(self.run(item, edges)["counts"]).argmax()
        threshold = (best + 1) / (THRESHOLDS + 1)
        picture = boundary_picture(after_nms(edges), item["boundaries"], threshold, tolerance=self.tolerance, nms=False)
        return {"at its best threshold: true in green, false in red, missed in blue": picture}

    def curves(self, records: Sequence[Sums]) -> dict[str, Any]:
        recall, precision, _ = _rates_by_threshold(np.sum([record["counts"][""] for record in records], axis=0))
        return {"recall": recall.tolist(), "precision": precision.tolist()}

    def plots(self, dataset: str, rows: Rows) -> Iterator[Plot]:
        plot = Plot(f"Precision and recall, {dataset}", "recall", "precision", iso_f=True)
        for detector, row in rows[self.name, dataset].items():
            points = np.array([row["recall"], row["precision"]], float)
            points = points[:, points.any(axis=0)]
            if points.size and detector not in CONTROLS:
                plot.lines[detector] = points[0].tolist(), points[1].tolist()
        yield plot
