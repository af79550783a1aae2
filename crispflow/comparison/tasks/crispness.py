"""Crispness: the boundary benchmark at stricter tolerances, and without NMS (Wang et al. 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow.comparison.detectors import CONTROLS
from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, Plot, Rows, Task, interval_of
from crispflow.comparison.tasks.boundaries import THRESHOLDS, TOLERANCE, Boundaries, after_nms, ods
from crispflow.eval.boundary_counts import as_edges_and_boundaries, boundary_counts, matching_radius
from crispflow.types import EdgeMap


@dataclass(frozen=True)
class Crispness(Task):
    """ODS at a quarter and at half of ``tolerance``, and at ``tolerance`` on the raw map."""

    tolerance: float = TOLERANCE

    name = "crispness"
    needs = ("boundaries",)
    metrics: ClassVar = {
        "ods_quarter": Metric("ODS at d/4", pool=ods),
        "ods_half": Metric("ODS at d/2", pool=ods),
        "ods_raw": Metric("ODS, no NMS", pool=ods),
    }

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        matching_radius(self.tolerance, (1, 1))

    @property
    def method(self) -> str:
        return f"the BSDS benchmark at stricter tolerances than d = {self.tolerance}, and at d with no NMS or thinning"

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        strength, lines = as_edges_and_boundaries(edges, item["boundaries"])
        stricter = [self.tolerance / 2, self.tolerance / 4]
        half, quarter = boundary_counts(after_nms(edges), lines, stricter, THRESHOLDS, True)
        raw = boundary_counts(strength, lines, [self.tolerance], THRESHOLDS, False)
        return {"ods_quarter": quarter, "ods_half": half, "ods_raw": raw}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return np.mean(item["boundaries"], axis=0)

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        matches = Boundaries(self.tolerance / 4).pictures(item, edges)
        return {f"d/4, {title}": picture for title, picture in matches.items()}

    def plots(self, dataset: str, rows: Rows) -> Iterator[Plot]:
        at_full_tolerance = rows.get((Boundaries.name, dataset), {})
        tolerances = [self.tolerance / 4, self.tolerance / 2, self.tolerance]
        plot = Plot(f"Score against tolerance, {dataset}", "tolerance, as a share of the diagonal", "ODS", markers=True)
        for detector, row in rows[self.name, dataset].items():
            figures = row["figures"] | at_full_tolerance.get(detector, {}).get("figures", {})
            shown = [figures[key] for key in ("ods_quarter", "ods_half", "ods") if key in figures]
            if detector not in CONTROLS:
                plot.lines[detector] = tolerances[: len(shown)], [figure["value"] for figure in shown]
                plot.intervals[detector] = [interval_of(figure) for figure in shown]
        yield plot
