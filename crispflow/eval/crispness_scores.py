"""How precisely edges are placed (Wang, Zhao and Huang, CVPR 2017)."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.eval.boundary_counts import as_edges_and_boundaries, benchmark_nms, boundary_counts
from crispflow.eval.boundary_scores import BoundaryScore, boundary_protocol
from crispflow.eval.curves import Curve
from crispflow.eval.files.edge_maps import edge_columns, pair_edge_maps
from crispflow.eval.files.pairs import are_files
from crispflow.eval.input_warnings import edge_map_warnings, warn_once_each
from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score, ratio
from crispflow.types import InputError

_DIVISORS = (1, 2, 4)


@dataclass(frozen=True, eq=False, repr=False)
class CrispnessScore(Score):
    """The boundary benchmark made stricter.

    Attributes:
        by_tolerance: the scores at d, d/2 and d/4, keyed by the tolerance.
        raw: the score at d with no NMS and no thinning.
        masses: ``(N, 2)``, each map's sum after NMS and before.
    """

    task = "crispness"

    by_tolerance: dict[float, BoundaryScore]
    raw: BoundaryScore
    masses: np.ndarray

    @property
    def surviving_mass(self) -> float:
        """The share of the maps' total strength that is left after NMS."""
        return float(ratio(*self.masses.sum(axis=0)))

    @property
    def summary(self) -> Row:
        full, half, quarter = self.by_tolerance.values()
        stricter = {"ods_half": half.ods, "ods_quarter": quarter.ods, "ods_raw": self.raw.ods}
        return {"ods": full.ods, "ois": full.ois, "ap": full.ap, **stricter, "surviving_mass": self.surviving_mass}

    @property
    def per_image(self) -> list[Row]:
        columns = dict(zip(("f", "f_half", "f_quarter", "f_raw"), self._scores(), strict=True))
        return [
            {"name": name}
            | {key: score.curve.of_image(index).best.f for key, score in columns.items()}
            | {"surviving_mass": ratio(*self.masses[index])}
            for index, name in enumerate(self.names)
        ]

    @property
    def tables(self) -> dict[str, list[Row]]:
        settings = ("tolerance", "nms", "thin")
        rows = [{key: score.protocol[key] for key in settings} | score.summary for score in self._scores()]
        return {"per_image": self.per_image, "per_tolerance": rows}

    def _scores(self) -> list[BoundaryScore]:
        return [*self.by_tolerance.values(), self.raw]


def crispness(
    maps: Any,
    truths: Any,
    *,
    tolerance: float = 0.0075,
    thresholds: int = 99,
    nms: bool | None = None,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> CrispnessScore:
    """`boundaries` at ``tolerance``, half and a quarter of it, and raw, in one pass. Arguments are the same."""
    tolerances = crispness_tolerances(tolerance)
    if are_files(maps, truths, split=split, subset=subset):
        names, maps, truths, nms = edge_columns(pair_edge_maps(maps, truths, split, subset), nms)
    nms = True if nms is None else nms

    def record(edges: Any, masks: Any) -> tuple[np.ndarray, tuple[float, float], list[str]]:
        strength, lines = as_edges_and_boundaries(edges, masks)
        ridges = benchmark_nms(strength)
        thinned = boundary_counts(ridges if nms else strength, lines, tolerances, thresholds, thin=True)
        raw = boundary_counts(strength, lines, [tolerance], thresholds, thin=False)
        return np.vstack([thinned, raw]), (ridges.sum(), strength.sum()), edge_map_warnings(strength, lines, nms)

    labels, records = score_items(record, maps, truths, item_ndim=2, names=names, progress=progress, executor=executor)
    counts, masses, found = zip(*records, strict=True)
    warn_once_each(labels, found)
    *thinned, raw = map(Curve, np.stack(counts, axis=1))
    by_tolerance = {
        each: BoundaryScore(boundary_protocol(each, thresholds, nms, thin=True), labels, curve)
        for each, curve in zip(tolerances, thinned, strict=True)
    }
    raw_score = BoundaryScore(boundary_protocol(tolerance, thresholds, nms=False, thin=False), labels, raw)
    protocol = by_tolerance[tolerance].protocol | {
        "tolerances": tolerances,
        "raw": "no NMS and no thinning, at the full tolerance",
        "surviving_mass": "the sum of all maps after NMS over their sum before",
    }
    return CrispnessScore(protocol, labels, by_tolerance, raw_score, np.array(masses, np.float64))


def crispness_tolerances(tolerance: float) -> list[float]:
    """The tolerance, half of it and a quarter."""
    if not tolerance > 0:
        raise InputError(f"expected a positive tolerance to halve, got {tolerance}")
    return [tolerance / divisor for divisor in _DIVISORS]
