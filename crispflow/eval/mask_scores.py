"""Semantic masks: Jaccard, boundary IoU (Cheng et al., CVPR 2021) and accuracy in a trimap."""

import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.eval.files.label_images import mask_files
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, as_columns, score_columns
from crispflow.eval.mask_labels import Confusion, MaskLabels, confusion, label_warnings
from crispflow.eval.scores import Row, Score, mean, ratio, table
from crispflow.io.files import PathLike
from crispflow.ops.outlines import distance_to, label_bands, nearest_known
from crispflow.types import InputError
from crispflow.types.label_coding import Void

_BAND, _TRIMAP = 0.02, 5
_MAX_CLASSES = 1000
_RULES = {
    "jaccard": "for each class in ground truth or prediction, the IoU of the pooled pixels; then the mean",
    "boundary_iou": f"the same on the masks' inner bands, {_BAND:.0%} of the diagonal wide; void and the frame "
    "count as outside both masks",
    "trimap_accuracy": f"the share of right pixels within {_TRIMAP} px of another true label; void takes the "
    "nearest label for that, and is not scored",
}


@dataclass(frozen=True)
class MaskRecord:
    """One image's pixel counts.

    Attributes:
        by_label: the intersection and the union of the masks, then those of their boundary bands.
        everywhere: the correct pixels, and all scored ones.
        trimap: the same near true boundaries.
    """

    by_label: dict[int, np.ndarray]
    everywhere: tuple[int, int]
    trimap: tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class MaskScore(Score):
    """Mask quality, over the labels that occur in ground truth or prediction."""

    task = "masks"

    records: list[MaskRecord]
    class_names: tuple[str, ...] = ()

    @property
    def jaccard(self) -> float:
        """The mean over classes of intersection over union."""
        return self.summary["jaccard"]

    @property
    def boundary_iou(self) -> float:
        """The mean over classes of boundary IoU."""
        return self.summary["boundary_iou"]

    @property
    def trimap_accuracy(self) -> float:
        """The share of right pixels near true boundaries."""
        return self.summary["trimap_accuracy"]

    @property
    def per_class(self) -> list[Row]:
        """Each class's Jaccard and boundary IoU."""
        return self._per_class(self.records)

    @property
    def summary(self) -> Row:
        return self._pooled(self.records)

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **self._pooled([record])} for name, record in zip(self.names, self.records, strict=True)]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"per_class": self.per_class, "per_image": self.per_image}

    def __repr__(self) -> str:
        return f"{table(self.per_class)}\n\n{super().__repr__()}"

    def _per_class(self, records: list[MaskRecord]) -> list[Row]:
        rows = []
        for label in sorted({label for record in records for label in record.by_label}):
            sums = np.sum([record.by_label[label] for record in records if label in record.by_label], axis=0)
            name = self.class_names[label] if 0 <= label < len(self.class_names) else str(label)
            rows.append({"class": name, "jaccard": ratio(*sums[:2]), "boundary_iou": ratio(*sums[2:])})
        return rows

    def _pooled(self, records: list[MaskRecord]) -> Row:
        rows = self._per_class(records)
        return {
            **{key: mean([row[key] for row in rows]) for key in ("jaccard", "boundary_iou")},
            "trimap_accuracy": float(ratio(*np.sum([record.trimap for record in records], axis=0))),
            "pixel_accuracy": float(ratio(*np.sum([record.everywhere for record in records], axis=0))),
        }


def masks(
    labels: Any,
    truths: Any,
    *,
    void: Void = "auto",
    soft: bool | None = None,
    threshold: float | None = None,
    train_ids: bool | None = None,
    class_names: Sequence[str] = (),
    colours: PathLike | None = None,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> MaskScore:
    """Score ``(H, W)`` label images against true ones.

    Both sides may instead be paths: two files, or a folder and its ground truth, as for `boundaries`.

    Args:
        void: the true label that is ignored; predicting it elsewhere is a miss, but makes no class of its own.
            By default it is 255, unless that is the white of masks, which is the class 1, or the labels count up to it.
        soft: whether the greys on both sides are soft masks, or labels. By default it is decided for each side.
        threshold: soft masks are cut above this share of white; by default at 0.5, with a warning.
        train_ids: the predictions are Cityscapes' train ids 0 to 18, and the ground truth its label ids. By default the
            first item decides.
        class_names: those of the labels 0, 1, ...; by default those of the files' table or data set.
        colours: for files in colour, a table with lines of ``name:R,G,B``; or ``indices`` or ``greys`` for a palette.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file.
    """
    if are_files(labels, truths, colours=colours, split=split, subset=subset):
        names, labels, truths, known_names = mask_files(labels, truths, split, subset, colours)
        class_names = class_names or known_names
    items, columns = as_columns(labels, truths, item_ndim=2, names=names)
    mapping = MaskLabels.of(items, columns[0], columns[1], void, threshold, train_ids, soft)

    def record(prediction: Any, truth: Any) -> tuple[MaskRecord, Confusion]:
        predicted, true = mapping.pair(prediction, truth)
        return mask_record(predicted, true, mapping.void), confusion(predicted, true)

    results = score_columns(record, items, columns, progress, executor)
    pixels = Confusion()
    for _, own in results:
        pixels.update(own)
    for message in label_warnings(pixels, mapping.void, is_void_stated=void != "auto"):
        warnings.warn(message, stacklevel=2)
    return MaskScore({**mapping.protocol, **_RULES}, items, [each for each, _ in results], tuple(class_names))


def mask_record(predicted: np.ndarray, truth: np.ndarray, void: int | None) -> MaskRecord:
    """One image's pixel counts, from ``(H, W)`` labels that are numbered alike."""
    known = truth != void
    present = [label for label in np.union1d(truth[known], predicted[known]).tolist() if label != void]
    if len(present) > _MAX_CLASSES:
        raise InputError(f"expected at most {_MAX_CLASSES} classes, got {len(present)}; are these regions?")
    width = max(1, round(_BAND * float(np.hypot(*truth.shape))))
    by_label = {}
    for label in present:
        found, true = (predicted == label) & known, truth == label
        found_band, true_band = _inner_band(found, width), _inner_band(true, width)
        areas = (found & true, found | true, found_band & true_band, found_band | true_band)
        by_label[int(label)] = np.array([np.count_nonzero(area) for area in areas])
    correct = (predicted == truth) & known
    trimap = label_bands(truth[nearest_known(~known)], _TRIMAP) & known
    return MaskRecord(by_label, (int(correct.sum()), int(known.sum())), (int(correct[trimap].sum()), int(trimap.sum())))


def _inner_band(mask: np.ndarray, width: int) -> np.ndarray:
    return mask & (distance_to(~np.pad(mask, 1))[1:-1, 1:-1] <= width)
