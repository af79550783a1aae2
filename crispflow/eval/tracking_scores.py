"""DAVIS's region similarity J and contour accuracy F (Perazzi et al., CVPR 2016; Pont-Tuset et al. 2017)."""

import math
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product, zip_longest
from typing import Any

import cv2
import numpy as np

from crispflow.eval.files.clip_labels import read_clip
from crispflow.eval.files.clips import pair_clips, pair_frames
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score, mean
from crispflow.io.files import PathLike
from crispflow.io.pairing import first_of
from crispflow.ops.outlines import disc
from crispflow.types import InputError, as_labels, naming, require_same_size
from crispflow.types.label_coding import LabelCoding, Void
from crispflow.types.labels import VOID, number_labels

_TOLERANCE = 0.008
_PROTOCOL = {
    "rules": "DAVIS 2017, semi-supervised",
    "frames": "all but a clip's first and last",
    "objects": "those of any frame's ground truth; void counts as background",
    "late_objects": "scored from the frame on which either side first has them, but not on their first true one",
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
        j: ``(K, T - 2)`` float64, for each object and frame; NaN until an object that appears late is scored.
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
    void: Void = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    split: str | None = None,
    subset: bool = False,
    sparse: bool = False,
    in_order: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> TrackingScore:
    """Score tracked masks by the rules of DAVIS's semi-supervised task, which leave out the first and last frame.

    An object that appears later in the ground truth is scored too, apart from its own first frame. If a clip has one
    object, then so have masks that hold only 1, or only 255.

    Args:
        masks: one clip, a sequence of clips, or a mapping from names to clips. A clip is an ``(H, W)`` label image
            for each of its frames: a list, a ``(T, H, W)`` array or a generator. Or the path of a folder with a mask
            a frame, or of a folder of such folders. Files pair by their names, or else by the frame numbers in them.
        truths: likewise, or the path of DAVIS.
        void: the true label that counts as background. By default it is 255, unless that is the clip's only label,
            or the objects are numbered up to it.
        soft: grey files are soft masks of one object, or hold labels. By default this is decided for each clip.
        colours: a table with lines of ``name:R,G,B``. Without one, an object is known by its colour on both sides.
        split: of DAVIS, such as ``val``; by default all its clips.
        subset: score only the clips that have masks.
        sparse: only some frames have ground truth, so the masks of the others are passed over.
        in_order: pair the files of a clip in their order, whatever they and their folder are called.
    """
    if are_files(
        masks, truths, soft=soft, colours=colours, split=split, subset=subset, sparse=sparse, in_order=in_order
    ):
        clips = pair_clips(masks, truths, split, subset, in_order)
        names, truths = [str(folder) for folder in clips], [clip.truth_paths for clip in clips.values()]
        masks = [pair_frames(folder, clip, sparse, in_order) for folder, clip in clips.items()]
        record = partial(_record_of_files, void=void, soft=soft, colours=colours)
    else:
        record = partial(tracking_record, void=void)
        if _is_one_clip(truths):
            masks, truths = [masks], [truths]
    labels, records = score_items(record, masks, truths, item_ndim=2, names=names, progress=progress, executor=executor)
    score = TrackingScore(dict(_PROTOCOL), labels, records)
    if late := [f"{row['name']}: object {row['object']}" for row in score.per_image if math.isnan(row["j"])]:
        warnings.warn(f"{first_of(late)} appears too late to be scored on any frame", stacklevel=2)
    return score


def tracking_record(masks: Any, truths: Any, void: Void = "auto") -> TrackingRecord:
    """The scores of one clip, whose frames are read one at a time."""
    frames = []
    for index, (mask, truth) in enumerate(zip_longest(masks, truths)):
        if mask is None or truth is None:
            raise InputError(f"the {'masks end' if mask is None else 'ground truth ends'} early, after {index} frames")
        with naming(f"frame {index}"):
            frames.append(_Frame(as_labels(mask, "a mask"), as_labels(truth, "the ground truth"), void))
    if len(frames) < 3:
        raise InputError(f"expected 3 frames or more, since the first and the last are not scored, got {len(frames)}")
    drawn, true = {label for each in frames for label in each.drawn}, {label for each in frames for label in each.true}
    drawn_as = _drawn_labels(drawn, true, void)
    scores = np.array([[each.similarities(own, label) for each in frames] for label, own in drawn_as.items()])
    for row, (label, own) in zip(scores, drawn_as.items(), strict=True):
        given = next(index for index, each in enumerate(frames) if label in each.true)
        start = next(index for index, each in enumerate(frames) if label in each.true or own in each.drawn)
        row[:start] = row[given] = np.nan
    return TrackingRecord(tuple(drawn_as), scores[:, 1:-1, 0], scores[:, 1:-1, 1])


def _record_of_files(
    masks: Any, truths: Any, void: Void, soft: bool | None, colours: PathLike | None
) -> TrackingRecord:
    return tracking_record(*read_clip(masks, truths, void, soft, colours), void)


class _Frame:
    """What is kept of a frame until the end of the clip tells which label is which object."""

    def __init__(self, mask: np.ndarray, truth: np.ndarray, void: Void) -> None:
        require_same_size("the mask", mask.shape, "its ground truth", truth.shape)
        # For each label, whether it fills the frame, and so has no boundary.
        self.drawn, self.true = _labels_of(mask), _labels_of(truth)
        pairs = {(label, label) for label in self.drawn.keys() & self.true.keys()}
        if len(self.true.keys() - {VOID, void}) <= 1:
            pairs |= set(product(self.drawn.keys() & {1, VOID}, self.true))
        self._overlapping = {(own, label): _similarities(mask == own, truth == label) for own, label in pairs}

    def similarities(self, own: int, label: int) -> tuple[float, float]:
        """J and F of the mask's label ``own`` against the true ``label``."""
        if own in self.drawn and label in self.true:
            return self._overlapping[own, label]
        is_absent = own not in self.drawn and label not in self.true
        return float(is_absent), float(self.drawn.get(own, True) and self.true.get(label, True))


def _labels_of(labels: np.ndarray) -> dict[int, bool]:
    values = number_labels(labels)[0].tolist()
    return {value: len(values) == 1 for value in values if value != 0}


def _drawn_labels(drawn: set[int], true: set[int], void: Void) -> dict[int, int]:
    """The masks' label for each object of a clip. A label that the clip does not have is an error, as in DAVIS."""
    objects = sorted(true - {LabelCoding.of([np.array([[0, *true]])], void, soft=False).void})
    if not objects:
        raise InputError("the ground truth has no object")
    if len(objects) == 1 and drawn in ({1}, {VOID}):
        return {objects[0]: drawn.pop()}
    if unknown := drawn - {*true, VOID}:
        raise InputError(f"the masks have the label {min(unknown)}, but the clip's objects are {objects}")
    return {label: label for label in objects}


def _is_one_clip(truths: Any) -> bool:
    if isinstance(truths, Mapping):
        return False
    if not hasattr(truths, "__getitem__"):
        return True
    if len(truths) == 0:
        return False
    first = truths[0]
    return getattr(first, "ndim", None) == 2 or hasattr(first, "getbands")


def _similarities(mask: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """J and F of two ``(H, W)`` bool masks that are not empty."""
    j = np.count_nonzero(mask & truth) / np.count_nonzero(mask | truth)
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
    row = {"j_and_f": (mean(j) + mean(f)) / 2}
    for name, values in (("j", j[~np.isnan(j)]), ("f", f[~np.isnan(f)])):
        # Neighbouring quarters share a frame, and halves are rounded up.
        cuts = np.floor(np.linspace(0, len(values) - 1, 5) + 0.5).astype(int)
        row[name] = mean(values)
        row[f"{name}_recall"] = mean(values > 0.5)
        row[f"{name}_decay"] = mean(values[: cuts[1] + 1]) - mean(values[cuts[3] :])
    return row
