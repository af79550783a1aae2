"""Segmentation into regions, by the BSDS region benchmark (Arbeláez et al. 2011)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow import eval as scores
from crispflow.comparison.items import Item
from crispflow.comparison.task import Metric, PipelineTask
from crispflow.eval.scores import ratio
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.types import EdgeMap
from crispflow.viz import label_picture

_REGIONS_SHOWN = 20


def _highest_over_levels(totals: np.ndarray) -> np.ndarray:
    """Totals have an entry for each level of the hierarchy, and then the weight."""
    return ratio(totals[..., :-1].max(axis=-1), totals[..., -1])


def _lowest_over_levels(totals: np.ndarray) -> np.ndarray:
    return ratio(totals[..., :-1].min(axis=-1), totals[..., -1])


@dataclass(frozen=True)
class Regions(PipelineTask):
    """Covering, probabilistic Rand index and variation of information of a hierarchy."""

    # One scale for all, since a folder of maps has no other.
    pipeline: SegmentationPipeline = SegmentationPipeline.from_preset("fast", None)

    name = "regions"
    needs = ("regions",)
    method = "a hierarchy from one scale, cut at the best level for the set"
    scale_factors = (0.5, 1)
    metrics: ClassVar = {
        "covering": Metric("covering", pool=_highest_over_levels),
        "pri": Metric("PRI", pool=_highest_over_levels),
        "vi": Metric("VI", higher_is_better=False, pool=_lowest_over_levels),
    }

    cacheable = thread_safe = True

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        # Without its class scores, a semantic detector gives a hierarchy like any other.
        hierarchy = self.pipeline(item.image, edges=EdgeMap(edges.strength)).hierarchy
        (record,) = scores.regions([hierarchy], [item["regions"]], names=[item.name]).records
        covering, pri, vi = np.vstack([record.figures, np.ones(3)]).T
        return {"covering": covering * record.pixels, "pri": pri, "vi": vi}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return np.mean(item["boundaries"], axis=0)

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        labels = self.pipeline(item.image, edges=EdgeMap(edges.strength), regions=_REGIONS_SHOWN).labels
        return {f"{_REGIONS_SHOWN} regions": label_picture(item.image, labels)}
