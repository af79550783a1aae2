"""The object masks of one image, with their classes and scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from crispflow.types.arrays import as_array, drop_unit_axes
from crispflow.types.errors import InputError
from crispflow.types.label_coding import LabelCoding, as_label_values, as_masks
from crispflow.types.labels import VOID, number_labels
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
    def corners(self) -> tuple[int, int, int, int]:
        """``x0, y0, x1, y1``, the ends exclusive."""
        return self.x, self.y, self.x + self.mask.shape[1], self.y + self.mask.shape[0]

    def moved(self, right: int, down: int) -> "Cutout":
        """The same mask, so many pixels further on."""
        return Cutout(self.x + right, self.y + down, self.mask)

    def drawn(self, shape: tuple[int, ...]) -> np.ndarray:
        """``(H, W)`` bool."""
        mask = np.zeros(shape[:2], bool)
        mask[self.window] = self.mask
        return mask

    @property
    def box(self) -> list[int]:
        """COCO's ``x, y, width, height``."""
        return [self.x, self.y, self.mask.shape[1], self.mask.shape[0]]


@dataclass(frozen=True, eq=False)
class DrawnMasks(Sequence[np.ndarray]):
    """``(N, H, W)`` bool masks of a file, each drawn when it is asked for, so that thousands fit in memory."""

    size: tuple[int, ...]
    drawings: Sequence[Callable[[], np.ndarray]]

    @property
    def shape(self) -> tuple[int, ...]:
        """``(N, H, W)``."""
        return len(self), *self.size

    def __len__(self) -> int:
        return len(self.drawings)

    def __getitem__(self, index: Any) -> Any:
        return self.drawings[int(index)]() if isinstance(index, int | np.integer) else np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        stack = np.zeros(self.shape, dtype or bool)
        for mask, draw in zip(stack, self.drawings, strict=True):
            mask[:] = draw()
        return stack

    def __repr__(self) -> str:
        return f"DrawnMasks{self.shape}"


@dataclass(frozen=True, eq=False)
class Instances:
    """One image's masks, as `write_annotations` takes them and `read_annotations` gives them.

    Attributes:
        masks: ``(N, H, W)`` masks or a list of them, which may overlap; `Proposals`, which bring their own classes
            and scores; or ``(H, W)`` labels, where 0 is the background and label ``k`` is mask ``k - 1``. A black and
            white image is one mask. Probabilities are cut at 0.5.
        classes: one name for all, or for each mask a name or a number from 0. The default is ``object``.
        scores: one for each mask.
        class_names: what the numbers stand for. Labels with no ``classes`` are then classes themselves, from 1.
        crowds: for each mask, whether it covers many objects, as COCO's ``iscrowd`` says.
        void: a label that is no object, such as VOC's 255. By default every label but 0 is one.
        soft: whether the greys of 8 or 16 bits are probabilities or labels, where they could be either.
    """

    masks: Any
    classes: Any = None
    scores: Any = None
    _: KW_ONLY
    class_names: Sequence[str] = ()
    crowds: Any = None
    void: int | None = None
    soft: bool | None = None

    def __post_init__(self) -> None:
        classes, scores, names = self.classes, self.scores, as_names(self.class_names)
        listed = [each for each in (names if classes is None else classes, scores) if _is_list(each)]
        masks = _as_masks(self.masks, self.void, self.soft, is_numbered=any(len(each) > 1 for each in listed))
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
        crowds = None if self.crowds is None else as_array(self.crowds, "crowds").astype(bool).ravel()
        _require_counts(masks, classes=None if isinstance(classes, str) else classes, scores=scores, crowds=crowds)
        checked = {"masks": masks, "classes": classes, "scores": scores, "class_names": names, "crowds": crowds}
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def shape(self) -> tuple[int, int]:
        """The image's ``(H, W)``."""
        if isinstance(self.masks, list):
            return self.masks[0].shape
        return (self.masks.superpixels if isinstance(self.masks, Proposals) else self.masks).shape[-2:]

    @property
    def labels(self) -> np.ndarray:
        """``(H, W)`` integers: 0 for the ground, and ``k`` for mask ``k - 1``. Smaller masks lie in front."""
        if _is_labels(self.masks):
            return self.masks
        labels = np.zeros(self.shape, np.int32)
        for index, cutout in sorted(cutouts(self.masks), key=lambda each: -np.count_nonzero(each[1].mask)):
            labels[cutout.window][cutout.mask] = index + 1
        return labels

    def __len__(self) -> int:
        """The number of masks, which for labels is the highest."""
        return int(self.masks.max()) if _is_labels(self.masks) else len(self.masks)

    def objects(self, *, crowds: bool = False) -> Iterator[tuple[Cutout, str, float | None]]:
        """Each single object whose mask is not empty, or else each crowd, with its class's name and its score."""
        if crowds and not np.any(self.crowds):
            return
        for index, cutout in cutouts(self.masks):
            if self.crowds is None or self.crowds[index] == crowds:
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
        for index, mask in enumerate(masks if isinstance(masks, DrawnMasks) else as_masks(masks)):
            if cutout := Cutout.of(mask):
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


def _require_counts(masks: Any, **given: Any) -> None:
    is_labels = _is_labels(masks)
    count = int(masks.max()) if is_labels else len(masks)
    for what, values in given.items():
        if values is not None and (len(values) < count if is_labels else len(values) != count):
            counted = f"labels up to {count}" if is_labels else f"{count} masks"
            hint = f"; if {VOID} is no object, pass void={VOID}" if is_labels and count == VOID else ""
            raise InputError(f"got {len(values)} {what} for {counted}{hint}")


def _as_masks(masks: Any, void: int | None, soft: bool | None, *, is_numbered: bool) -> Any:
    """`Proposals`, ``(H, W)`` labels with 0 for no object, or bool masks: ``(N, H, W)``, or a list of ``(H, W)``.

    ``is_numbered`` says that the labels pick among several classes or scores, so that white is a label like others.
    """
    if isinstance(masks, Proposals | DrawnMasks):
        return masks
    if isinstance(masks, list | tuple) and not masks:
        raise InputError("an empty list gives no image size; for no masks, pass an array of shape (0, H, W)")
    if isinstance(masks, list | tuple) and len(getattr(masks[0], "shape", ())) >= 2:
        planes = [as_label_values(mask) for mask in masks]
        if len({plane.shape for plane in planes}) > 1:
            raise InputError(f"expected masks of one shape, got {sorted({plane.shape for plane in planes})}")
        return list(_binary(planes, void, soft))
    array = drop_unit_axes(as_array(masks, "masks"), 3)
    is_picture = array.ndim == 3 and array.shape[2] in (1, 3, 4) and min(array.shape[:2]) > 4
    if array.ndim not in (2, 3) or is_picture or 0 in array.shape[-2:]:
        raise InputError(f"expected labels of shape (H, W) or masks of shape (N, H, W), got {array.shape}")
    if array.ndim == 3:
        return array if array.dtype == bool else np.array(list(_binary(array, void, soft)), bool).reshape(array.shape)
    coding = LabelCoding.of([array], void, soft)
    labels = (LabelCoding(void) if is_numbered and coding.kind == "binary" else coding).objects(array)
    if labels.min() < 0:
        raise InputError(f"expected labels from 0, the background, got {labels.min()}; void= names one to ignore")
    return labels


def _binary(planes: Any, void: int | None, soft: bool | None) -> Iterator[np.ndarray]:
    coding = LabelCoding.of((plane for plane in planes if plane.dtype != bool), void, soft)
    for index, plane in enumerate(planes):
        labels = plane if plane.dtype == bool else coding.objects(plane)
        mask = labels.astype(bool, copy=False)
        if plane.dtype != bool and mask.any() and np.ptp(labels[mask]) > 0:
            raise InputError(f"mask {index} holds several labels; give labels as (H, W), or pass void= or soft=True")
        yield mask


def _is_list(values: Any) -> bool:
    return isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0


def _is_labels(masks: Any) -> bool:
    return isinstance(masks, np.ndarray) and masks.ndim == 2
