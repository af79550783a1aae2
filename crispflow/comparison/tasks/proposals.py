"""Object proposals, by the measures of the MCG paper (Pont-Tuset et al. 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from crispflow import eval as scores
from crispflow.comparison.items import Dataset, Item
from crispflow.comparison.task import Metric, PipelineTask, Plot, Rows, Sums, mean
from crispflow.eval.proposal_scores import mask_overlaps, true_objects
from crispflow.eval.scores import ratio
from crispflow.eval.semantic_rules import without_void
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.pipelines.proposals.bitsets import as_proposals, node_sets, pack
from crispflow.types import Annotation, EdgeMap
from crispflow.viz import label_picture

COUNTS = (1, 3, 10, 30, 100, 300, 1000, 3000)
_COUNT_SHOWN = 100


def object_boundaries(annotation: Annotation) -> np.ndarray:
    """``(H, W)`` bool: the outlines of the instances, or else of the classes, with void filled in."""
    filled = without_void(annotation)
    return label_boundaries(filled.classes if filled.instances is None else filled.instances)


def class_key(item: Item, label: int) -> str:
    """The name under which a class is pooled over data sets.

    An item with objects but no classes, as in COCO MVal, shares only the background: its label 1 is not VOC's.
    """
    return str(label) if label == 0 or "classes" in item else f"object {label}"


@dataclass(frozen=True)
class Proposals(PipelineTask):
    """The Jaccard index of each object's best proposal, averaged over instances (Ji) or pooled by class (Jc)."""

    pipeline: ProposalPipeline = ProposalPipeline.from_preset("scg", None)

    name = "proposals"
    needs = ("objects",)
    method = (
        "the preset scg. Its ranker learned from ced's and hed's edges and may favour their like; "
        "the hierarchy's own regions need no ranker"
    )
    scale_factors = (1,)
    metrics: ClassVar = {
        "ji_100": Metric("Ji at 100", statistic="overlaps", pool=partial(mean, column=COUNTS.index(100))),
        "ji": Metric("Ji", statistic="overlaps", pool=partial(mean, column=len(COUNTS) - 1)),
        "jc": Metric("Jc"),
        "ji_regions": Metric("Ji of the hierarchy, no ranker"),
    }

    cacheable = thread_safe = True

    def run(self, item: Item, edges: EdgeMap) -> dict[str, Any]:
        result = self.pipeline(item.image, edges=EdgeMap(edges.strength))
        tree = result.hierarchy
        leaves = pack(np.eye(tree.leaves, dtype=bool))
        regions = as_proposals(tree.superpixels, node_sets(leaves, tree.merges))
        scored = scores.proposals([result.proposals, regions], [item["objects"]] * 2, names=[item.name] * 2)
        ranked, unranked = scored.records

        # ``best`` gives two rows: each object's intersection with its best proposal, and their union.
        classes, objects = ranked.classes, len(ranked.classes)
        overlaps = [np.divide(*ranked.best(count)).sum() for count in COUNTS]
        by_class = {label: ranked.best(None)[:, classes == label].sum(axis=1) for label in set(classes.tolist())}
        return {
            "overlaps": [*overlaps, objects],
            "jc": {class_key(item, label): sums for label, sums in by_class.items()},
            "ji_regions": [np.divide(*unranked.best(None)).sum(), objects],
        }

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        return object_boundaries(item["objects"])

    def pictures(self, item: Item, edges: EdgeMap) -> dict[str, np.ndarray]:
        proposals = self.pipeline(item.image, edges=EdgeMap(edges.strength)).proposals[:_COUNT_SHOWN]
        objects, classes = true_objects(item["objects"])
        shared, areas, true_areas = mask_overlaps(proposals, objects, len(classes))
        best = (shared / (areas + true_areas[:, None] - shared)).argmax(axis=1)
        labels = np.zeros_like(objects)
        for index in np.argsort(-true_areas):
            labels[proposals.mask(best[index])] = index + 1
        return {f"each object's best of {_COUNT_SHOWN}": label_picture(item.image, labels, tinted=True)}

    def curves(self, records: Sequence[Sums]) -> dict[str, Any]:
        totals = np.sum([record["overlaps"][""] for record in records], axis=0)
        return {"ji_by_count": ratio(totals[:-1], totals[-1]).tolist()}

    def plots(self, dataset: str, rows: Rows) -> Iterator[Plot]:
        lines: Any = {detector: (COUNTS, row["ji_by_count"]) for detector, row in rows[self.name, dataset].items()}
        yield Plot(f"Jaccard against count, {dataset}", "proposals an image", "Ji", lines, log_x=True)

    def cautions(self, datasets: Sequence[Dataset]) -> Iterator[str]:
        if any(dataset.name.startswith("voc-train") for dataset in datasets):
            yield "The proposals' ranker was trained on VOC2007 train, so all proposal scores there are too good."
