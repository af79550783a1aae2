"""Optical flow metrics: endpoint error, Fl and angular error, as Middlebury, Sintel and KITTI report them."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral
from typing import Any, overload

import numpy as np

from crispflow.datasets import FlowItem
from crispflow.datasets.ground_truth import find_flow_ground_truth
from crispflow.eval.files.pairs import are_files, pair
from crispflow.eval.items import Lazy, Progress, score_items
from crispflow.eval.scores import Row, Score, ratio
from crispflow.eval.stray_scores import STRAY_PROTOCOL, StrayScore, stray_files, stray_record
from crispflow.io.flow import FLOW_SUFFIXES, read_flow
from crispflow.ops.outlines import distance_to
from crispflow.types import InputError, as_array, as_flow, require_same_size

_JUMP, _NEAR = 1.0, 10.0
_PROTOCOL = {
    "mask": "pixels whose ground truth is known",
    "aee": "end-point error in pixels: the mean over pairs of each pair's mean",
    "others": "pooled over the pixels of all pairs",
    "fl": "the share of pixels whose error is over 3 px and over 5 % of the true length",
    "angular_error": "degrees between the vectors (u, v, 1)",
    "speeds": "true length in [0, 10), [10, 40] and over 40 px",
    "boundary": f"within {_NEAR:g} px of a jump of over {_JUMP:g} px in the ground truth between 4-neighbours",
}

# For each figure, the sum over its pixels and their number.
FlowRecord = dict[str, tuple[float, int]]


@dataclass(frozen=True, eq=False, repr=False)
class FlowScore(Score):
    """Flow errors; `summary` also has AEE by speed, near motion boundaries, and by occlusion."""

    task = "flow"

    records: list[FlowRecord]

    @property
    def aee(self) -> float:
        """Average end-point error in pixels: the mean over pairs."""
        return self.summary["aee"]

    @property
    def fl(self) -> float:
        """KITTI's share of outliers, from 0 to 1, pooled over pixels."""
        return self.summary["fl"]

    @property
    def summary(self) -> Row:
        pooled = {
            name: float(ratio(*np.sum([record[name] for record in self.records], axis=0))) for name in self.records[0]
        }
        by_pair = float(np.mean([row["aee"] for row in self.per_image]))
        return {**pooled, "aee": by_pair, "aee_over_pixels": pooled["aee"]}

    @property
    def per_image(self) -> list[Row]:
        return [
            {"name": name, "pixels": record["aee"][1], **{key: ratio(*sums) for key, sums in record.items()}}
            for name, record in zip(self.names, self.records, strict=True)
        ]


@overload
def flow(flows: Any, truths: Any, occlusions: Any = None, **options: Any) -> FlowScore: ...
@overload
def flow(flows: Any, *, masks: Any, step: int = 1, **options: Any) -> StrayScore: ...
def flow(  # type: ignore[misc]
    flows: Any,
    truths: Any = None,
    occlusions: Any = None,
    *,
    masks: Any = None,
    step: int = 1,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> FlowScore | StrayScore:
    """Score one ``(H, W, 2)`` flow, or a sequence of them, where the ground truth is not NaN.

    Args:
        flows: arrays, or the path of a flow file or of a folder of them.
        truths: likewise, or the path of Sintel, Middlebury or KITTI, which bring their own occlusions.
        occlusions: for each pair of arrays an ``(H, W)`` mask of the pixels occluded in the second frame, or None.
        masks: in place of ``truths``, which gives a `StrayScore`: for each flow, the masks or labels of its two frames.
            Or a folder of one clip's masks, or DAVIS; each flow file is then named after its first frame.
        step: how many mask files a flow's second frame comes after its first.
        subset: score only the pairs that have a file.
    """
    if (truths is None) == (masks is None) or (masks is not None and occlusions is not None):
        raise InputError("expected either true flows, or masks=")
    if not (isinstance(step, Integral) and step >= 1):
        raise InputError(f"expected a step of 1 or more frames, got {step!r}")
    if masks is not None:
        if are_files(flows, masks, subset=subset, step=step != 1):
            names, flows, masks = stray_files(flows, masks, step, subset)
        labels, shares = score_items(
            stray_record, flows, masks, item_ndim=3, names=names, progress=progress, executor=executor
        )
        return StrayScore(dict(STRAY_PROTOCOL), labels, shares)
    if step != 1:
        raise InputError("step goes with masks=")
    if are_files(flows, truths, subset=subset):
        if occlusions is not None:
            raise InputError("occlusions go with arrays; files take them from their data set")
        pairs = pair(flows, FLOW_SUFFIXES, truths, lambda path, *_: find_flow_ground_truth(path), None, subset)
        names, flows = pairs.names, Lazy(read_flow, pairs.sources)
        truths, occlusions = Lazy(FlowItem.flow, pairs.items), Lazy(FlowItem.occluded, pairs.items)
    columns = (truths,) if occlusions is None else (truths, occlusions)
    labels, records = score_items(
        flow_record, flows, *columns, item_ndim=3, names=names, progress=progress, executor=executor
    )
    return FlowScore(dict(_PROTOCOL), labels, records)


def flow_record(estimate: Any, truth: Any, occluded: Any = None) -> FlowRecord:
    """One pair's error sums and pixel counts, by metric."""
    estimate, truth = as_flow(estimate), as_flow(truth)
    require_same_size("the flow", estimate.shape, "its ground truth", truth.shape)
    known = np.isfinite(truth).all(axis=2)
    if not known.any():
        raise InputError("the ground truth is unknown at every pixel")
    (u, v), (true_u, true_v) = (field[known].astype(np.float64).T for field in (estimate, truth))
    error, speed = np.hypot(u - true_u, v - true_v), np.hypot(true_u, true_v)
    if not np.isfinite(error).all():
        missing = np.count_nonzero(~np.isfinite(error))
        raise InputError(f"the flow is NaN or unknown at {missing} pixels where the ground truth is known")
    sine = np.hypot(error, u * true_v - v * true_u)
    is_occluded = is_visible = np.zeros(len(error), bool)
    if occluded is not None:
        mask = as_array(occluded, "an occlusion mask")
        if mask.shape != known.shape:
            raise InputError(f"expected an occlusion mask of shape {known.shape}, got {mask.shape}")
        is_occluded, is_visible = mask[known] != 0, mask[known] == 0
    values = {
        "aee": error,
        "fl": (error > 3) & (error > 0.05 * speed),
        "angular_error": np.degrees(np.arctan2(sine, u * true_u + v * true_v + 1)),
        "aee_s0_10": error[speed < 10],
        "aee_s10_40": error[(speed >= 10) & (speed <= 40)],
        "aee_s40_plus": error[speed > 40],
        "aee_boundary": error[distance_to(motion_boundaries(truth))[known] <= _NEAR],
        "aee_matched": error[is_visible],
        "aee_unmatched": error[is_occluded],
    }
    return {name: (float(entries.sum()), len(entries)) for name, entries in values.items()}


def motion_boundaries(truth: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: both pixels of each pair of known 4-neighbours whose flow differs by over 1 px."""
    marked = np.zeros(truth.shape[:2], bool)
    for first, second in ((np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])):
        step = truth[first] - truth[second]
        jump = np.hypot(step[..., 0], step[..., 1]) > _JUMP
        marked[first] |= jump
        marked[second] |= jump
    return marked
