"""DAVIS's region similarity J and contour accuracy F (Perazzi et al., CVPR 2016; Pont-Tuset et al. 2017)."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import cv2
import numpy as np

from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score, mean
from crispflow.ops.outlines import disc
from crispflow.types import InputError, as_labels, naming, require_same_size
from crispflow.types.labels import VOID, number_labels

_TOLERANCE = 0.008
_PROTOCOL = {
    "rules": "DAVIS 2017, semi-supervised",
    "frames": "all but a clip's first and last",
    "objects": "those of the first frame's ground truth; 255 beside other labels is void, and counts as background",
    "j": "intersection over union, and 1 if both masks are empty",
    "f": f"F-measure of the boundary pixels, within {_TOLERANCE} of the diagonal, rounded up to whole pixels",
    "pooling": "the mean over each object's frames, then over the objects of all clips",
    "recall": "the share of frames above 0.5",
    "decay": "the mean of the first quarter of the frames, less that of the last",
}


@dataclass(frozen=True, eq=False)
class TrackingRecord:
    """One clip's scores.

    Attributes:
        objects: the K labels.
        j: ``(K, T - 2)`` float64, for each object and scored frame.
        f: likewise.
    """

    objects: tuple[int, ...]
    j: np.ndarray
    f: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class TrackingScore(Score):
    """J and F of tracked masks; `summary` also has their recall and decay, and `per_image` has a row an object."""

    task = "tracking"

    records: list[TrackingRecord]

    @property
    def j(self) -> float:
        """Region similarity: the mean intersection over union."""
        return self.summary["j"]

    @property
    def f(self) -> float:
        """Contour accuracy: the mean F-measure of the boundaries."""
        return self.summary["f"]

    @property
    def summary(self) -> Row:
        rows = self.per_image
        return {key: mean([row[key] for row in rows]) for key in rows[0] if key not in ("name", "object")}

    @property
    def per_image(self) -> list[Row]:
        return [
            {"name": name, "object": label, **_statistics(j, f)}
            for name, record in zip(self.names, self.records, strict=True)
            for label, j, f in zip(record.objects, record.j, record.f, strict=True)
        ]


def tracking(
    masks: Any,
    truths: Any,
    *,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> TrackingScore:
    """Score tracked masks by the rules of DAVIS's semi-supervised task, which leave out the first and last frame.

    A clip is an ``(H, W)`` label image for each of its frames: a list, a ``(T, H, W)`` array or a generator.
    Give one clip and its ground truth, or sequences of clips, or mappings from names to clips. If the ground truth
    has one object, then so has a mask of 0 and one other value, be that 1 or 255.
    """
    if _is_one_clip(truths):
        masks, truths = [masks], [truths]
    labels, records = score_items(
        tracking_record, masks, truths, item_ndim=2, names=names, progress=progress, executor=executor
    )
    return TrackingScore(dict(_PROTOCOL), labels, records)


def tracking_record(masks: Any, truths: Any) -> TrackingRecord:
    """The scores of one clip, whose frames are read one at a time."""
    objects: list[int] = []
    scores = []
    for index, (mask, truth) in enumerate(zip_longest(masks, truths)):
        if mask is None or truth is None:
            raise InputError(f"the {'masks end' if mask is None else 'ground truth ends'} early, after {index} frames")
        with naming(f"frame {index}"):
            mask, truth = as_labels(mask, "a mask"), as_labels(truth, "the ground truth")
            require_same_size("the mask", mask.shape, "its ground truth", truth.shape)
            objects = objects or _objects_of(truth)
            mask = _with_known_labels(mask, objects)
        scores.append([_similarities(mask == label, truth == label) for label in objects])
    if len(scores) < 3:
        raise InputError(f"expected 3 frames or more, since the first and the last are not scored, got {len(scores)}")
    j, f = np.array(scores[1:-1]).transpose(2, 1, 0)
    return TrackingRecord(tuple(objects), j, f)


def _is_one_clip(truths: Any) -> bool:
    if isinstance(truths, Mapping):
        return False
    if not hasattr(truths, "__getitem__"):
        return True
    if len(truths) == 0:
        return False
    first = truths[0]
    return getattr(first, "ndim", None) == 2 or hasattr(first, "getbands")


def _objects_of(first_truth: np.ndarray) -> list[int]:
    labels = [label for label in number_labels(first_truth)[0].tolist() if label != 0]
    if not labels:
        raise InputError("the ground truth has no object")
    return labels if labels == [VOID] else [label for label in labels if label != VOID]


def _with_known_labels(mask: np.ndarray, objects: list[int]) -> np.ndarray:
    """The mask in the ground truth's numbers. A label that the clip does not have is an error, as it is in DAVIS."""
    found = set(number_labels(mask)[0].tolist()) - {0}
    if len(objects) == 1 and found in ({1}, {VOID}):
        return (mask != 0) * objects[0]
    if unknown := found - {*objects, VOID}:
        raise InputError(f"the mask has the label {min(unknown)}, but the clip's objects are {objects}")
    return mask


def _similarities(mask: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """J and F of two ``(H, W)`` bool masks."""
    union = np.count_nonzero(mask | truth)
    if union == 0:
        return 1.0, 1.0
    j = np.count_nonzero(mask & truth) / union
    own, true = _boundary(mask), _boundary(truth)
    if not (own.any() and true.any()):
        return j, float(own.any() == true.any())
    footprint = disc(math.ceil(_TOLERANCE * math.hypot(*mask.shape)))
    left, top, width, height = cv2.boundingRect((own | true).view(np.uint8))
    own, true = (lines[top : top + height, left : left + width] for lines in (own, true))
    precision = cv2.dilate(true.astype(np.uint8), footprint)[own].mean()
    recall = cv2.dilate(own.astype(np.uint8), footprint)[true].mean()
    return j, 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _boundary(mask: np.ndarray) -> np.ndarray:
    """The pixels that differ from their right, lower or lower-right neighbour. DAVIS does not thin them."""
    padded = np.pad(mask, ((0, 1), (0, 1)), "edge")
    return (mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])


def _statistics(j: np.ndarray, f: np.ndarray) -> Row:
    # Neighbouring quarters share a frame, and halves are rounded up.
    cuts = np.floor(np.linspace(0, len(j) - 1, 5) + 0.5).astype(int)
    row = {"j_and_f": float(j.mean() + f.mean()) / 2}
    for name, values in (("j", j), ("f", f)):
        row[name] = float(values.mean())
        row[f"{name}_recall"] = float((values > 0.5).mean())
        row[f"{name}_decay"] = float(values[: cuts[1] + 1].mean() - values[cuts[3] :].mean())
    return row
