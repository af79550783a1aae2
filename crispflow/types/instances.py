"""The object masks of one image, with their classes and scores."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from crispflow.types.arrays import as_array, drop_unit_axes
from crispflow.types.errors import InputError
from crispflow.types.label_coding import as_label_values, is_black_and_white, looks_soft, probabilities
from crispflow.types.labels import VOID, as_labels, number_labels
from crispflow.types.proposals import Proposals, label_boxes

DEFAULT_CLASS = "object"
_MAX_UNNAMED_CLASSES = 65536


class Cutout(NamedTuple):
    """A non-empty mask cropped to its bounding box: ``(h, w)`` bool, whose top left pixel is at ``(x, y)``."""

    x: int
    y: int
    mask: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Cutout | None":
        """From ``(H, W)`` bool; None if that is empty."""
        rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
        if len(rows) == 0:
            return None
        return cls(int(columns[0]), int(rows[0]), mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])

    @property
    def window(self) -> tuple[slice, slice]:
        """The box as an index into the image."""
        return np.s_[self.y : self.y + self.mask.shape[0], self.x : self.x + self.mask.shape[1]]

    @property
    def box(self) -> list[int]:
        """COCO's ``x, y, width, height``."""
        return [self.x, self.y, self.mask.shape[1], self.mask.shape[0]]


@dataclass(frozen=True, eq=False)
class Instances:
    """One image's masks, for `write_annotations`.

    Attributes:
        masks: ``(N, H, W)`` masks or a list of them, which may overlap; `Proposals`, which bring their own classes
            and scores; or ``(H, W)`` labels, where 0 is the background and label ``k`` is mask ``k - 1``. There, 255
            is void unless the image is black and white or is numbered up to it. Probabilities are cut at 0.5.
        classes: one name for all, or for each mask a name or a number from 0. The default is ``object``.
        scores: one for each mask.
        class_names: what the numbers stand for. Labels with no ``classes`` are then classes themselves, from 1.
    """

    masks: Any
    classes: Any = None
    scores: Any = None
    _: KW_ONLY
    class_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        masks, classes, scores, names = _as_masks(self.masks), self.classes, self.scores, as_names(self.class_names)
        is_labels = _is_labels(masks)
        if isinstance(masks, Proposals):
            if classes is None and masks.classes is not None:
                classes, names = masks.classes, names or masks.class_names
            # Tools rank by score, and the order of proposals decides their rank.
            scores = np.minimum.accumulate(masks.scores) if scores is None else scores
        elif is_labels and classes is None and names:
            classes = names
        classes, names = _named(DEFAULT_CLASS if classes is None else classes, names)
        scores = None if scores is None else as_array(scores, "scores").astype(np.float64).ravel()
        if scores is not None and not np.isfinite(scores).all():
            raise InputError("the scores hold NaN or infinite values")
        count = int(masks.max()) if is_labels else len(masks)
        counted = f"labels up to {count}" if is_labels else f"{count} masks"
        for what, values in (("classes", None if isinstance(classes, str) else classes), ("scores", scores)):
            if values is not None and (len(values) < count if is_labels else len(values) != count):
                raise InputError(f"got {len(values)} {what} for {counted}")
        for name, value in (("masks", masks), ("classes", classes), ("scores", scores), ("class_names", names)):
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> tuple[int, int]:
        """The image's ``(H, W)``."""
        if isinstance(self.masks, list):
            return self.masks[0].shape
        return (self.masks.superpixels if isinstance(self.masks, Proposals) else self.masks).shape[-2:]

    def objects(self) -> Iterator[tuple[Cutout, str, float | None]]:
        """Each mask that is not empty, with its class's name and its score."""
        for index, cutout in cutouts(self.masks):
            name = self.classes if isinstance(self.classes, str) else self.classes[index]
            yield cutout, name, None if self.scores is None else float(self.scores[index])


def cutouts(masks: Any) -> Iterator[tuple[int, Cutout]]:
    """The masks that are not empty, with their indices: of `Proposals`, ``(H, W)`` labels from 1, or a stack."""
    if isinstance(masks, Proposals):
        for index, (x0, y0, x1, y1) in enumerate(masks.boxes.tolist()):
            if x1 > x0:
                yield index, Cutout(x0, y0, masks.membership(index)[masks.superpixels[y0:y1, x0:x1]])
    elif _is_labels(masks):
        values, indices = number_labels(masks)
        for value, (x0, y0, x1, y1) in zip(values.tolist(), label_boxes(indices, len(values)).tolist(), strict=True):
            if value > 0:
                yield value - 1, Cutout(x0, y0, masks[y0:y1, x0:x1] == value)
    else:
        for index, mask in enumerate(masks):
            if cutout := Cutout.of(_as_binary(mask)):
                yield index, cutout


def as_names(names: Any) -> tuple[str, ...]:
    """Class names as text, from a list of them, or a dict by number from 0 as detectors have it."""
    if isinstance(names, dict):
        if set(names) != set(range(len(names))):
            raise InputError("expected class names as a list, or a dict whose keys count from 0")
        names = [names[number] for number in range(len(names))]
    texts = (names,) if isinstance(names, str) else tuple(map(str, names))
    if not all(text.strip() for text in texts):
        raise InputError("a class name is empty")
    return texts


def _named(classes: Any, names: tuple[str, ...]) -> tuple[str | tuple[str, ...], tuple[str, ...]]:
    """The classes as names, and the list of all names. Numbers with no names are their own, and keep their places."""
    values = classes.tolist() if hasattr(classes, "tolist") else classes
    if isinstance(values, str):
        return as_names(values)[0], names
    if not isinstance(values, Sequence):
        raise InputError(f"expected classes as one name, or a name or a number for each mask, got {values!r:.60}")
    if all(isinstance(value, str) for value in values):
        return as_names(values), names
    limit = len(names) or _MAX_UNNAMED_CLASSES
    for value in values:
        is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        if not (is_whole and 0 <= value < limit):
            raise InputError(f"expected classes as names, or as numbers from 0 to {limit - 1}, got {value!r}")
    names = names or tuple(map(str, range(int(max(values)) + 1)))
    return tuple(names[int(value)] for value in values), names


def _as_masks(masks: Any) -> Any:
    """`Proposals`, ``(H, W)`` labels with 0 for no object, an ``(N, H, W)`` array, or a list of ``(H, W)`` ones."""
    if isinstance(masks, Proposals):
        return masks
    if isinstance(masks, list | tuple) and not masks:
        raise InputError("an empty list gives no image size; for no masks, pass an array of shape (0, H, W)")
    if isinstance(masks, list | tuple) and len(getattr(masks[0], "shape", ())) >= 2:
        planes = [as_label_values(mask) for mask in masks]
        if len({plane.shape for plane in planes}) > 1:
            raise InputError(f"expected masks of one shape, got {sorted({plane.shape for plane in planes})}")
        return planes
    array = drop_unit_axes(as_array(masks, "masks"), 3)
    is_picture = array.ndim == 3 and array.shape[2] in (1, 3, 4) and min(array.shape[:2]) > 4
    if array.ndim not in (2, 3) or is_picture or 0 in array.shape[-2:]:
        raise InputError(f"expected labels of shape (H, W) or masks of shape (N, H, W), got {array.shape}")
    return array if array.ndim == 3 else _as_object_labels(as_label_values(array))


def _as_object_labels(values: np.ndarray) -> np.ndarray:
    if values.dtype == bool or is_black_and_white(values) or (values.dtype.kind == "f" and (values % 1).any()):
        return _as_binary(values).view(np.uint8)
    labels = as_labels(values)
    if labels.min() < 0:
        raise InputError(f"expected labels from 0, the background, got {labels.min()}")
    is_void = labels == VOID
    return labels * ~is_void if is_void.any() and VOID - 1 not in labels else labels


def _is_labels(masks: Any) -> bool:
    return isinstance(masks, np.ndarray) and masks.ndim == 2


def _as_binary(mask: np.ndarray) -> np.ndarray:
    if mask.dtype == bool:
        return mask
    values = as_label_values(mask)
    is_soft = values.max() > 1 or values.dtype.kind == "f"
    return probabilities(values) > 0.5 if is_soft and looks_soft(values) else values > 0
