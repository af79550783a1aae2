"""Bringing predicted and true masks to the same labels, and warning where they seem to differ."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crispflow.eval.items import coding_of
from crispflow.types import InputError, naming, require_same_size
from crispflow.types.label_coding import SOFT_TRUTH, LabelCoding, Void
from crispflow.types.labels import CITYSCAPES_IDS, VOID, number_labels

# Pixels by their true and their predicted label.
Confusion = Counter[tuple[int, int]]

# Networks give 19 or 255 for the classes that Cityscapes does not score.
_TRAIN_IDS = (*range(len(CITYSCAPES_IDS) + 1), VOID)
_LABEL_IDS = np.pad(np.array(CITYSCAPES_IDS, np.uint8), (0, 256 - len(CITYSCAPES_IDS)), constant_values=VOID)


@dataclass(frozen=True)
class MaskLabels:
    """The mapping of a set's predictions and ground truth to common labels."""

    predicted: LabelCoding
    true: LabelCoding
    threshold: float = 0.5
    true_threshold: float = 0.5
    train_ids: bool = False

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        predictions: Sequence[Any],
        truths: Sequence[Any],
        void: Void,
        threshold: float | None,
        train_ids: bool | None,
        soft: bool | None = None,
    ) -> "MaskLabels":
        """Infer the mapping once for the whole set. The options are those of `masks`."""
        if threshold is not None and not 0 <= threshold < 1:
            raise InputError(f"expected a threshold from 0 to below 1, got {threshold}")
        true = coding_of(names, truths, void, soft)
        predicted = coding_of(names, predictions, None, soft if threshold is None else True)
        result = cls(predicted, true, 0.5 if threshold is None else threshold)
        if threshold is None:
            result._require_alike()
        elif true.has_more_classes:
            # Above 0 the values are grey levels, of which 255 is the brightest.
            ignored = None if void == "auto" and threshold > 0 else true.void
            result = replace(result, true=coding_of(names, truths, ignored, soft=True), true_threshold=threshold)
        if true.kind == "soft" and not soft:
            warnings.warn(SOFT_TRUTH, stacklevel=3)
        if predicted.kind == "soft" and threshold is None and not soft:
            message = "the predictions are soft masks, which are cut at 0.5; threshold= or --threshold sets that"
            warnings.warn(message, stacklevel=3)
        if train_ids is None and true.has_more_classes:
            with naming(names[0]):
                train_ids = _are_train_ids(*result.pair(predictions[0], truths[0]))
            if train_ids:
                message = "the predictions are read as Cityscapes' train ids; train_ids= or --train-ids says so"
                warnings.warn(message, stacklevel=3)
        return replace(result, train_ids=bool(train_ids))

    @property
    def void(self) -> int | None:
        """The true label that is ignored."""
        return VOID if self.train_ids else self.true.void

    @property
    def protocol(self) -> dict[str, Any]:
        """The entries for a score's protocol."""
        threshold = self.threshold if self.predicted.kind == "soft" else None
        return {"void": self.void, "threshold": threshold, "train_ids": self.train_ids}

    def pair(self, prediction: Any, truth: Any) -> tuple[np.ndarray, np.ndarray]:
        """One item's ``(H, W)`` predicted and true labels."""
        predicted = self.predicted.labels(prediction, self.threshold)
        true = self.true.labels(truth, self.true_threshold)
        require_same_size("the mask", predicted.shape, "its ground truth", true.shape)
        if not self.train_ids:
            return predicted, true
        if not np.isin(predicted, _TRAIN_IDS).all():
            raise InputError(
                "expected Cityscapes' train ids 0 to 18; for other labels, pass train_ids=False or --no-train-ids"
            )
        return _LABEL_IDS[predicted], np.where(np.isin(true, CITYSCAPES_IDS), true, np.uint8(VOID))

    def _require_alike(self) -> None:
        option = "threshold= or --threshold makes masks of both (0 takes every label as the object, 0.5 the bright)"
        if self.predicted.kind != "classes" and self.true.has_more_classes:
            raise InputError(
                "the predictions are black and white or soft masks, but the ground truth has labels besides 0 and 1; "
                f"void= or --void names a label to ignore, and {option}"
            )
        if self.true.kind != "classes" and self.predicted.has_more_classes:
            raise InputError(
                "the ground truth is black and white, but the predictions have other labels than 0 and 1; "
                f"void=255 or --void 255 ignores the white, and {option}"
            )


def _are_train_ids(predicted: np.ndarray, true: np.ndarray) -> bool:
    """Whether the ground truth has Cityscapes' label ids, and the prediction fits it far better as train ids."""
    if not (np.isin(true, (*CITYSCAPES_IDS, VOID)).all() and np.isin(predicted, _TRAIN_IDS).all()):
        return False
    known = true != VOID
    correct_as_train_ids = np.count_nonzero((_LABEL_IDS[predicted] == true) & known)
    correct_as_label_ids = np.count_nonzero((predicted == true) & known)
    return bool(correct_as_train_ids > 2 * correct_as_label_ids)


def confusion(predicted: np.ndarray, true: np.ndarray) -> Confusion:
    """One image's confusion matrix: pixel counts by ground-truth and predicted label."""
    true_labels, rows = number_labels(true)
    predicted_labels, columns = number_labels(predicted)
    cells, cell_of_pixel = number_labels(rows.astype(np.int64) * len(predicted_labels) + columns)
    cell_rows, cell_columns = np.divmod(cells, len(predicted_labels))
    pairs = zip(true_labels[cell_rows].tolist(), predicted_labels[cell_columns].tolist(), strict=True)
    counts = np.bincount(cell_of_pixel.ravel()).tolist()
    return Counter(dict(zip(pairs, counts, strict=True)))


def label_warnings(pixels: Confusion, void: int | None, is_void_stated: bool) -> Iterator[str]:
    """Warnings, from a set's confusion matrix, that its labels may be numbered differently on the two sides."""
    true_areas, areas = Counter[int](), Counter[int]()
    for (true, predicted), count in pixels.items():
        if true != void:
            true_areas[true] += count
            areas[predicted] += count
    # An IoU above one half pairs each label with at most one other.
    paired = [(t, p) for (t, p), shared in pixels.items() if t != void and 3 * shared > true_areas[t] + areas[p]]
    moved = sorted((true, predicted) for true, predicted in paired if true != predicted and predicted != void)
    agreeing = sum(true == predicted != 0 for true, predicted in paired)
    predicted_classes, true_classes = areas.keys() - {0, void}, true_areas.keys() - {0}
    if len(moved) > agreeing:
        examples = ", ".join(f"{predicted} where the ground truth has {true}" for true, predicted in moved[:3])
        fit_cityscapes = all(0 <= p < len(CITYSCAPES_IDS) and CITYSCAPES_IDS[p] == t for t, p in moved)
        advice = "for Cityscapes' train ids, pass train_ids=True or --train-ids" if fit_cityscapes else "renumber them"
        yield f"the predictions seem to be numbered otherwise than the ground truth, with {examples}; {advice}"
    elif predicted_classes and true_classes and not predicted_classes & true_classes:
        found = f"the predictions hold {sorted(predicted_classes)[:5]} and the ground truth {sorted(true_classes)[:5]}"
        yield f"{found}, with no class in common; for one object, pass threshold=0 or --threshold 0"
    if is_void_stated:
        return
    for label in true_areas:
        if label < 0 or label == 65535:
            advice = f"to ignore it, pass void={label} or --void {label}"
            yield f"the ground-truth label {label} is scored as a class; {advice}"
