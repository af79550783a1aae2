"""Scoring flow on clips that have masks but no true flow: how much of an object it carries off that object."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crispflow.datasets.davis_clips import clip_item, davis
from crispflow.eval.files.pairs import pair
from crispflow.eval.items import Lazy
from crispflow.eval.scores import Row, Score, mean, ratio
from crispflow.io.files import PathLike, list_files
from crispflow.io.flow import FLOW_SUFFIXES, read_flow
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import LABEL_SUFFIXES
from crispflow.ops.warping import warp
from crispflow.types import InputError, as_flow, as_labels, require_same_size
from crispflow.types.label_coding import LabelCoding

STRAY_PROTOCOL = {
    "stray": "the share of an object's pixels whose flow ends off its mask in the second frame",
    "intruding": "the share of the background's pixels whose flow ends on an object",
    "sampling": "the second mask is sampled bilinearly, with its border repeated, and cut at 0.5",
    "mean": "over a pair's objects, and then over the pairs that have one",
}


@dataclass(frozen=True, eq=False, repr=False)
class StrayScore(Score):
    """Both shares count pixels that truly become hidden too, so they are for comparing flows, and do not reach 0."""

    task = "stray"

    records: list[dict[str, float]]

    @property
    def stray(self) -> float:
        """The share of an object's pixels that the flow carries off it, from 0 to 1."""
        return self.summary["stray"]

    @property
    def intruding(self) -> float:
        """The share of the background's pixels that it carries onto an object."""
        return self.summary["intruding"]

    @property
    def summary(self) -> Row:
        return {key: mean([record[key] for record in self.records]) for key in ("stray", "intruding")}

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **record} for name, record in zip(self.names, self.records, strict=True)]


def stray_record(estimate: Any, masks: Any) -> dict[str, float]:
    """One pair's shares, given both frames' ``(H, W)`` masks or labels, with 0 for the background."""
    if len(masks) != 2:
        raise InputError(f"expected the masks of a pair's two frames, got {len(masks)}")
    flow, (first, second) = as_flow(estimate), (as_labels(mask, "a mask") for mask in masks)
    for mask in (first, second):
        require_same_size("the flow", flow.shape, "a mask", mask.shape)
    if not np.isfinite(flow).all():
        raise InputError("the flow is NaN or unknown at some pixels")

    def ends_on(mask: np.ndarray) -> np.ndarray:
        return warp(mask.astype(np.float32), flow) > 0.5

    shares = [1 - ends_on(second == label)[first == label].mean() for label in np.unique(first[first != 0])]
    intruders = np.count_nonzero(ends_on(second != 0) & (first == 0))
    return {"stray": mean(shares), "intruding": float(ratio(intruders, np.count_nonzero(first == 0)))}


class _MaskPair(NamedTuple):
    name: str
    paths: tuple[Path, Path]


def stray_files(flows: PathLike, masks: PathLike, step: int, subset: bool) -> tuple[list[str], Lazy, Lazy]:
    """The names, flows and pairs of masks. A flow is named after its first frame; the second is ``step`` masks on."""
    is_one_clip = bool(list_files(masks, LABEL_SUFFIXES))
    clips = [clip_item(Path(masks))] if is_one_clip else davis(masks)
    items = [
        _MaskPair(first.stem if is_one_clip else f"{clip.name}/{first.stem}", (first, second))
        for clip in clips
        for first, second in zip(clip.truth_paths, clip.truth_paths[step:], strict=False)
    ]
    if not items:
        raise InputError(f"{masks}: expected the masks of more than {step} frames")
    pairs = pair(flows, FLOW_SUFFIXES, masks, lambda *_: items, None, subset)
    files = LabelFiles.of([path for clip in clips for path in clip.truth_paths], "objects")
    coding: LabelCoding = files.coding()
    both = Lazy(lambda item: [coding.objects(files.read(path)) for path in item.paths], pairs.items)
    return pairs.names, Lazy(read_flow, pairs.sources), both
