"""What each task does with one item's edges. Nothing here runs a detector, or depends on which one ran."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from crispflow import eval as scores
from crispflow.comparison.cases import DrawnCase, MotionCase, ObjectsCase
from crispflow.comparison.metrics import PROPOSAL_COUNTS, Sums
from crispflow.eval.boundary_counts import boundary_counts, checked_pair, suppressed
from crispflow.eval.curves import rates
from crispflow.eval.flow_scores import flow_record
from crispflow.eval.semantic_scores import class_counts
from crispflow.eval.semantic_truth import PRESETS
from crispflow.pipelines.flow import FlowPipeline
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.pipelines.proposals.bitsets import as_proposals, node_sets, pack
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.types import EdgeMap, InputError
from crispflow.types.labels import VOC_CLASSES

TOLERANCE, THRESHOLDS = 0.0075, 99
_COARSE_CELL = 16
# Keeps the logarithm of a perfect pair finite, and stops it from deciding a geometric mean.
_LEAST_AEE = 0.01


@dataclass(frozen=True)
class Task:
    """One job that edges are judged by.

    Attributes:
        measure: ``(case, edges, is_thin, pipeline) -> Sums``.
        method: for the report.
        pipeline: with no detector. One scale serves all, since a folder of maps has no other.
        unit: the statistic of a detector's maps that edge scales are multiples of.
        factors: the multiples to try, besides the automatic scale.
    """

    measure: Callable[[Any, EdgeMap, bool, Any], Sums]
    method: str
    pipeline: Any = None
    unit: str = "peak"
    factors: tuple[float, ...] = ()

    def at(self, scale: float | None) -> Any:
        """The pipeline with this edge scale."""
        return self.pipeline and replace(self.pipeline, edge_scale=scale)


def _plain(**vectors: Any) -> Sums:
    return {name.replace("_", " "): {"": np.ravel(values)} for name, values in vectors.items()}


def _boundaries(case: DrawnCase, edges: EdgeMap, is_thin: bool, _: None) -> Sums:
    strength, lines = checked_pair(edges, case.lines)
    (counts,) = boundary_counts(strength if is_thin else suppressed(strength), lines, [TOLERANCE], THRESHOLDS, True)
    return _plain(counts=counts, best_counts=counts[rates(counts)[2].argmax()])


def _crispness(case: DrawnCase, edges: EdgeMap, is_thin: bool, _: None) -> Sums:
    strength, lines = checked_pair(edges, case.lines)
    ridges = strength if is_thin else suppressed(strength)
    half, quarter = boundary_counts(ridges, lines, [TOLERANCE / 2, TOLERANCE / 4], THRESHOLDS, True)
    return _plain(half=half, quarter=quarter, raw=boundary_counts(strength, lines, [TOLERANCE], THRESHOLDS, False))


def _regions(case: DrawnCase, edges: EdgeMap, _: bool, pipeline: SegmentationPipeline) -> Sums:
    tree = pipeline(case.image, edges=EdgeMap(edges.strength)).hierarchy
    (record,) = scores.regions([tree], [case.item.segmentations()], names=[case.name]).records
    covering, pri, vi = np.vstack([record.figures, np.ones(3)]).T
    return _plain(covering=covering * record.pixels, pri=pri, vi=vi)


def _flow(case: MotionCase, edges: EdgeMap, _: bool, pipeline: FlowPipeline) -> Sums:
    record = flow_record(pipeline(*case.frames, edges=edges).flow, case.flow)
    aee = record["aee"][0] / record["aee"][1]
    return _plain(aee=[aee, 1], log_aee=[np.log(max(aee, _LEAST_AEE)), 1], boundary=record["aee_boundary"])


def _proposals(case: ObjectsCase, edges: EdgeMap, _: bool, pipeline: ProposalPipeline) -> Sums:
    found = pipeline(case.image, edges=edges.strength)
    tree = found.hierarchy
    regions = as_proposals(tree.superpixels, node_sets(pack(np.eye(tree.leaves, dtype=bool)), tree.merges))
    ranked, unranked = scores.proposals(
        [found.proposals, regions], [case.annotation] * 2, names=[case.name] * 2
    ).records
    overlaps = [np.divide(*ranked.best(count)).sum() for count in PROPOSAL_COUNTS]
    classes, objects = ranked.classes, len(ranked.classes)
    by_class = {str(label): ranked.best(None)[:, classes == label].sum(axis=1) for label in set(classes.tolist())}
    plain = _plain(overlaps=[*overlaps, objects], region_overlaps=[np.divide(*unranked.best(None)).sum(), objects])
    return {**plain, "class pixels": by_class}


def _refinement(case: ObjectsCase, edges: EdgeMap, _: bool, pipeline: SegmentationPipeline) -> Sums:
    truth = case.filled.classes.astype(np.int32)
    size = [-(-side // _COARSE_CELL) for side in truth.shape[::-1]]
    labels = pipeline(case.image, edges=edges, coarse=cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST_EXACT))
    (record,) = scores.masks([labels.labels], [case.annotation], names=[case.name]).records
    parts = {"masks": np.s_[:2], "bands": np.s_[2:]}
    return {name: {str(label): sums[part] for label, sums in record.by_label.items()} for name, part in parts.items()}


def _semantic(case: ObjectsCase, edges: EdgeMap, _: bool, __: None) -> Sums:
    names, present = edges.class_names, np.unique(case.annotation.classes)
    if case.item.dataset and edges.classes is not None and not set(names) <= set(VOC_CLASSES):
        raise InputError(f"the classes {', '.join(names)} are not this data set's")
    planes: Any = [] if edges.classes is None else edges.classes
    labels = [VOC_CLASSES.index(name) + 1 for name in names] if case.item.dataset else []
    by_label = dict(zip(labels or range(1, len(planes) + 1), planes, strict=True))
    held = [label for label in present.tolist() if label not in (0, 255)]
    if not held:
        return {"counts": {}}
    # A control has no classes, and stands for each one near that class's objects.
    maps = [
        by_label.get(label, np.zeros(edges.shape)) if by_label else _near(case, label) * edges.strength
        for label in held
    ]
    rules = PRESETS["sbd" if case.item.dataset == "sbd" else "voc"]
    counts = class_counts(np.stack(maps), case.annotation, held, rules, THRESHOLDS)[0]
    return {"counts": {str(label): own.ravel() for label, own in zip(held, counts, strict=True)}}


def _near(case: ObjectsCase, label: int) -> np.ndarray:
    return cv2.dilate((case.filled.classes == label).astype(np.uint8), np.ones((3, 3), np.uint8))


TASKS = {
    "boundaries": Task(_boundaries, f"the BSDS benchmark after NMS, at a tolerance d of {TOLERANCE} of the diagonal"),
    "crispness": Task(_crispness, "the same at stricter tolerances, and at d with no NMS and no thinning"),
    "regions": Task(
        _regions,
        "a hierarchy from one scale, cut at the best level for the set",
        SegmentationPipeline.from_preset("fast", None),
        factors=(0.5, 1),
    ),
    "flow": Task(
        _flow, "the default flow preset, with the same matches for all", FlowPipeline(None), "cost", (0.25, 1, 4)
    ),
    "proposals": Task(
        _proposals,
        "the preset scg. Its ranker learned from ced's and hed's edges and may favour their like; "
        "the hierarchy's own regions need no ranker",
        ProposalPipeline.from_preset("scg", None),
        factors=(1,),
    ),
    "refinement": Task(
        _refinement,
        f"the true labels, sampled every {_COARSE_CELL} px and refined along the edges",
        SegmentationPipeline(None),
        factors=(0.25, 1, 4),
    ),
    "semantic": Task(_semantic, "the original SBD rules at a tolerance of 0.02, for the detectors that have classes"),
}
