"""What the values in a set of label images mean: class numbers, black and white masks, or soft masks."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from crispflow.types.arrays import drop_unit_axes
from crispflow.types.errors import InputError
from crispflow.types.labels import VOID, Annotation, as_labels, as_plane, distinct_labels
from crispflow.types.soft_masks import SOFT_OPTION, Fading, white_of

Void = int | Literal["auto"] | None

SOFT_TRUTH = "the ground truth has soft grey masks, which are cut at half"

# Class numbers start near 0. Greys that were picked to be seen start above this.
_VISIBLE_GREY = 32


@dataclass(frozen=True)
class LabelCoding:
    """How to interpret the label images of one set. One alone is ambiguous: background and void look like 0/255.

    Attributes:
        void: the value that is ignored, if any.
        kind: ``classes`` for class or instance numbers; ``binary`` for one object, stored as 1 or as white;
            ``soft`` for one object's probability or coverage, as grey levels or in [0, 1].
        values: the sorted whole numbers that occur in the set.
        white: a probability of one in floats and wide integers, whose type does not say.
    """

    void: int | None = VOID
    kind: Literal["classes", "binary", "soft"] = "classes"
    values: tuple[int, ...] = field(default=(), repr=False)
    white: int = 1

    @classmethod
    def of(cls, images: Iterable[Any], void: Void = "auto", soft: bool | None = None) -> "LabelCoding":
        """Decide once for a set of ``(H, W)`` arrays or `Annotation` objects, in whatever order.

        Args:
            void: the label to ignore. With ``auto`` it is 255, unless that is the white of masks, or the labels
                count up to it.
            soft: whether greys are the levels of soft masks, or labels. By default fractions are soft, and so are
                unsigned 8 and 16 bits that are `Fading`.
        """
        if not (void in ("auto", None) or isinstance(void, int | np.integer)):
            raise InputError(f"expected void to be a label, 'auto' or no label at all, got {void!r}")
        stated = None if void == "auto" or void is None else int(void)
        found, fading = set[int](), Fading()
        has_fractions = is_numbered = has_annotations = False
        for image in images:
            plane = as_label_values(image)
            if soft is not False and plane.dtype.kind == "f" and (plane != np.rint(plane)).any():
                has_fractions = True
                continue
            own = set(distinct_labels(as_labels(plane)).tolist())
            found |= own
            own -= {0, stated}
            is_numbered |= len(own) > 1
            has_annotations |= isinstance(image, Annotation)
            if soft is None and not isinstance(image, Annotation):
                fading.add(plane, own)
        values, labels = tuple(sorted(found)), found - {0, stated}
        if has_annotations:
            return cls(VOID if void == "auto" else stated, "classes", values)
        if has_fractions:
            return cls(stated, "soft", values)
        if not is_numbered and labels - {1} in ({255}, {65535}):
            return cls(stated, "binary", values)
        if fading.is_faint:
            raise InputError(f"these dark greys may be a faint soft mask, or labels that lie in order; {SOFT_OPTION}")
        if labels - {1} and (soft or fading.is_soft):
            return cls(stated, "soft", values, 255 if max(labels) <= 255 else 65535)
        return cls(_usual_void(labels) if void == "auto" else stated, "classes", values)

    @property
    def has_more_classes(self) -> bool:
        """Whether the set has a label other than 0, 1 and void."""
        return self.kind == "classes" and not {0, 1, self.void}.issuperset(self.values)

    def labels(self, image: Any, threshold: float = 0.5) -> np.ndarray:
        """``(H, W)`` labels, with void as it is stored. A mask gives 0 and 1; a soft one is cut at ``threshold``."""
        values = as_label_values(image)
        if self.kind == "classes":
            return as_labels(values)
        is_void = self._is_void(values)
        known = values * ~is_void
        inside = self._probabilities(known) > threshold if self.kind == "soft" else known != 0
        return np.where(is_void, values, inside).astype(np.int32) if is_void.any() else inside.astype(np.uint8)

    def objects(self, image: Any) -> np.ndarray:
        """As `labels`, with void as the background."""
        labels = self.labels(image)
        return labels * ~self._is_void(labels)

    def with_standard_void(self, image: Any) -> np.ndarray:
        """As `labels`, recoded so that 255 is void and nothing else, as in an `Annotation`."""
        labels = self.labels(image)
        if self.void == VOID or not (VOID in labels or self._is_void(labels).any()):
            return labels
        labels = labels.astype(np.int64)
        spare = max(VOID, labels.max(), *self.values[-1:]) + 1
        return np.where(self._is_void(labels), VOID, np.where(labels == VOID, spare, labels))

    def decoded(self, values: np.ndarray) -> np.ndarray:
        """The values in a type that says what they mean: int32 labels as they are stored, or float scores.

        Stacks and fractions pass as they are, since they may be logits.
        """
        values = drop_unit_axes(values, 2) if self.kind == "soft" and values.dtype.kind != "f" else values
        if values.ndim != 2 or (self.kind == "soft" and values.dtype.kind == "f" and self.white == 1):
            return values
        if self.kind == "soft":
            return self._probabilities(values)
        labels = as_labels(values)
        return labels.astype(np.int32) if labels.itemsize < 4 else labels

    def _is_void(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(values.shape, bool) if self.void is None else values == self.void

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        scaled = values.astype(np.float32) / (white_of(values) or self.white)
        if scaled.min() < 0 or scaled.max() > 1.001:
            raise InputError(
                f"expected labels, or a soft mask in [0, 1], got {values.min():g} to {values.max():g}; "
                "logits need a sigmoid first, and grey levels a division by 255"
            )
        return scaled


def _usual_void(labels: set[int]) -> int | None:
    """255, unless it is one label among the others."""
    others = labels - {VOID}
    if any(VOID - 1 <= label < 65535 for label in others):
        return None
    if VOID in labels and min(others, default=0) >= _VISIBLE_GREY:
        raise InputError(
            f"beside the greys {sorted(others)[:5]}, 255 may be void or a class; void=255 or --void 255 ignores it, "
            "and void=None or --void -1 keeps it; for soft masks, pass soft=True or --soft"
        )
    return VOID


def as_label_values(image: Any) -> np.ndarray:
    """``(H, W)`` finite values of any type: labels, or a soft mask."""
    values = image.classes if isinstance(image, Annotation) else as_plane(image, "a label image")
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise InputError("expected a label image of whole numbers, got NaN or infinite values")
    return values


def as_true_regions(image: Any, source: object = "the ground truth") -> np.ndarray:
    """``(H, W)`` labels as they are stored. A soft mask gives 0 and 1, with a warning that names ``source``."""
    coding = LabelCoding.of([image], None)
    if coding.kind != "soft":
        return as_labels(image, "true regions")
    warnings.warn(f"{source}: this is a soft grey mask, which is cut at half into two regions", stacklevel=2)
    return coding.labels(image)


def as_masks(masks: Sequence[Any] | np.ndarray) -> Sequence[np.ndarray]:
    """``(H, W)`` bool masks of one object each, made on demand. If the stack is soft, each is cut at half."""
    planes = (plane for plane in map(as_label_values, masks) if plane.dtype != bool)
    coding = LabelCoding.of(planes, None)
    if coding.kind == "soft":
        warnings.warn("soft masks are cut at 0.5", stacklevel=2)
    return _Masks(masks, coding)


@dataclass(frozen=True)
class _Masks(Sequence[np.ndarray]):
    masks: Any
    coding: LabelCoding

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, index: Any) -> Any:
        values = as_label_values(self.masks[index])
        if values.dtype == bool:
            return values
        return (self.coding.labels(values) if self.coding.kind == "soft" else values) > 0
