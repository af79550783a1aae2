"""What the values in a set of label images mean: class numbers, black and white masks, or soft masks."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from crispflow.types.arrays import as_array
from crispflow.types.errors import InputError
from crispflow.types.labels import VOID, Annotation, as_labels, as_plane, number_labels

Void = int | Literal["auto"] | None

SOFT_TRUTH = "the ground truth has soft grey masks, which are cut at half"


@dataclass(frozen=True)
class LabelCoding:
    """How to interpret the label images of one set. One alone is ambiguous: background and void look like 0/255.

    Attributes:
        void: the value that is ignored, if any.
        kind: ``classes`` for class or instance numbers; ``binary`` for one object, stored as 1 or as white;
            ``soft`` for one object's probability or coverage, as grey levels or in [0, 1].
        has_more_classes: some image holds a label other than 0, 1 and void.
    """

    void: int | None = VOID
    kind: Literal["classes", "binary", "soft"] = "classes"
    has_more_classes: bool = False

    @classmethod
    def of(cls, images: Iterable[Any], void: Void = "auto") -> "LabelCoding":
        """Decide from arrays or `Annotation` objects, reading no further than the first with several classes.

        With ``auto``, 255 is the object if all images are masks of two values or soft ones, and else it is void.
        """
        if not (void in ("auto", None) or isinstance(void, int | np.integer)):
            raise InputError(f"expected void to be a label, 'auto' or no label at all, got {void!r}")
        stated = None if void == "auto" or void is None else int(void)
        class_void = VOID if void == "auto" else stated
        is_soft = has_white = is_numbered = False
        for image in images:
            values = as_label_values(image)
            if not isinstance(image, Annotation) and looks_soft(values):
                is_soft = True
                continue
            labels = set(number_labels(as_labels(values))[0].tolist()) - {0, stated}
            if labels - {1, VOID} and labels != {65535}:
                return cls(class_void, has_more_classes=True)
            is_numbered |= len(labels) > 1 or isinstance(image, Annotation)
            has_white |= bool(labels - {1})
        if is_soft:
            return cls(stated, "soft")
        if has_white and not is_numbered:
            return cls(stated, "binary")
        return cls(class_void, has_more_classes=has_white and class_void != VOID)

    def labels(self, image: Any, threshold: float = 0.5) -> np.ndarray:
        """``(H, W)`` labels, with void as it is stored. A mask gives 0 and 1; a soft one is cut at ``threshold``."""
        values = as_label_values(image)
        if self.kind == "classes":
            return as_labels(values)
        is_void = values == self.void
        known = values * ~is_void
        inside = probabilities(known) > threshold if self.kind == "soft" else known != 0
        return np.where(is_void, values, inside).astype(np.int32) if is_void.any() else inside.astype(np.uint8)

    def with_standard_void(self, image: Any) -> np.ndarray:
        """As `labels`, recoded so that 255 is void and nothing else, as in an `Annotation`."""
        labels = self.labels(image)
        if self.void == VOID or (self.void is None and VOID not in labels):
            return labels
        labels = labels.astype(np.int64)
        moved = np.where(labels == VOID, max(VOID, labels.max()) + 1, labels)
        return np.where(labels == self.void, VOID, moved)


def as_label_values(image: Any) -> np.ndarray:
    """``(H, W)`` finite values of any type: labels, or a soft mask."""
    values = image.classes if isinstance(image, Annotation) else as_plane(image, "a label image")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("expected a label image of whole numbers, got NaN or infinite values")
    return values


def as_true_regions(image: Any, source: object = "the ground truth") -> np.ndarray:
    """``(H, W)`` labels of one annotator's regions. A soft mask gives two, with a warning that names ``source``."""
    values = as_label_values(image)
    if not looks_soft(values):
        return as_labels(values, "true regions")
    labels = LabelCoding(None, "soft").labels(values)
    warnings.warn(f"{source}: this is a soft grey mask, which is cut at half into two regions", stacklevel=2)
    return labels


def probabilities(values: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32 in [0, 1] from a soft mask: floats in that range, or the grey levels of 8 or 16 bits."""
    is_unit = values.max() <= 1.001
    white = 1 if is_unit else 255 if values.max() < 256 else 65535
    is_logits = values.dtype.kind == "f" and not is_unit and values.max() < 128
    if not (values.min() >= 0 and values.max() < white + 1) or is_logits:
        found = f"{values.min():g} to {values.max():g}"
        raise InputError(f"expected labels, or a soft mask in [0, 1], got {found}; logits need a sigmoid first")
    return values.astype(np.float32) / white


def looks_soft(values: np.ndarray) -> bool:
    """Whether an ``(H, W)`` image is a probability map, or a mask that was blurred, resampled or saved as JPEG.

    A class covers an area, and its number says nothing of its neighbours'. The levels of a soft mask lie in
    thin lines, on slopes between dark and bright.
    """
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        return True
    if values.dtype.kind not in "uif" or min(values.shape) < 3 or not 0 <= values.min() <= values.max() <= 65535:
        return False
    white = 255 if values.max() < 256 else 65535
    grey = values.astype(np.int32)
    levels = np.setdiff1d(number_labels(grey)[0], (0, white))
    if not 2 <= len(levels) < 0.9 * grey.size or levels.max() < white / 8:
        return False
    along_rows, along_columns = np.diff(grey, axis=1), np.diff(grey, axis=0).T
    changes = np.count_nonzero(along_rows) + np.count_nonzero(along_columns)
    single_steps = sum(np.count_nonzero(np.abs(steps) == 1) for steps in (along_rows, along_columns))
    if len(levels) >= 32 and single_steps > 0.9 * changes:
        return True
    if share_of_thin_labels(grey, levels) <= 0.5:
        return False
    signs = (np.sign(along_rows), np.sign(along_columns))
    on_slopes = sum(np.count_nonzero(sign[:, 1:] * sign[:, :-1] > 0) for sign in signs)
    near_ends = np.count_nonzero((grey < white / 8) | (grey > white * 7 / 8))
    is_nearly_binary = near_ends > 0.8 * grey.size and levels.max() > white / 2 and grey.max() > white * 7 / 8
    # Labels drawn at random put a third of their pixels on slopes.
    return bool(is_nearly_binary or (len(levels) >= 16 and on_slopes > 0.45 * changes))


def share_of_thin_labels(labels: np.ndarray, among: np.ndarray) -> float:
    """The share of the labels ``among`` that nowhere fill a square of 3x3 pixels."""
    flat_rows = (labels[:, :-2] == labels[:, 1:-1]) & (labels[:, 2:] == labels[:, 1:-1])
    centres = labels[1:-1, 1:-1]
    flat = flat_rows[:-2] & flat_rows[1:-1] & flat_rows[2:]
    flat &= (labels[:-2, 1:-1] == centres) & (labels[2:, 1:-1] == centres)
    return float(np.isin(among, centres[flat], invert=True).mean())


def is_black_and_white(values: Any) -> bool:
    """Whether an image holds nothing but 0 and 255."""
    array = as_array(values, "a mask")
    return bool(((array == 0) | (array == 255)).all())
