"""Object proposals as sets of superpixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from crispflow.types.arrays import as_array, drop_unit_axes
from crispflow.types.errors import InputError
from crispflow.types.label_coding import as_masks
from crispflow.types.labels import as_labels, number_labels

_BLOCK_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class Proposals:
    """Candidate objects, best first. Indexing and slicing give `Proposals`; masks are made on demand.

    Attributes:
        superpixels: ``(H, W)`` int32 labels from 0 to S - 1.
        members: ``(N, ceil(S / 8))`` uint8. Bit ``s % 8`` of byte ``s // 8`` says whether superpixel ``s`` is in.
        scores: ``(N,)`` float32, higher for better. The order decides the rank, whatever the scores say.
        classes: ``(N,)`` int32 from 0, if the detector had classes; else None.
        confidences: with those, ``(N,)`` float32 in [0, 1].
        class_names: what the classes stand for.
    """

    superpixels: np.ndarray
    members: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None = None
    confidences: np.ndarray | None = None
    class_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        superpixels = as_labels(self.superpixels, "superpixels").astype(np.int32, copy=False)
        members, scores = (as_array(self.members, "members"), as_array(self.scores, "scores").astype(np.float32))
        scores = drop_unit_axes(scores, 1)
        shape = (scores.size, int(superpixels.max()) // 8 + 1)
        if superpixels.min() < 0 or members.dtype != np.uint8 or members.shape != shape or scores.ndim != 1:
            raise InputError(
                f"expected superpixels from 0, and uint8 members of shape {shape} for {scores.size} scores, "
                f"got {members.dtype} of shape {members.shape}"
            )
        if not np.isfinite(scores).all():
            raise InputError("the proposals' scores hold NaN or infinite values")
        for name, array in (("superpixels", superpixels), ("members", members), ("scores", scores)):
            object.__setattr__(self, name, array)
        object.__setattr__(self, "class_names", tuple(map(str, self.class_names)))
        if self.classes is not None or self.confidences is not None:
            self._check_classes()

    def _check_classes(self) -> None:
        for name, kind in (("classes", np.int32), ("confidences", np.float32)):
            values = as_array(getattr(self, name), name).astype(kind)
            if values.shape != self.scores.shape or not (values >= 0).all():
                raise InputError(f"expected {len(self)} {name} of 0 or more, got the shape {values.shape}")
            if name == "classes" and self.class_names and (values >= len(self.class_names)).any():
                raise InputError(f"got the class {values.max()}, but only {len(self.class_names)} names")
            object.__setattr__(self, name, values)

    @classmethod
    def from_masks(cls, masks: Sequence[Any] | np.ndarray, scores: Any = None) -> "Proposals":
        """From ``(N, H, W)`` binary or soft masks, best first, whose overlaps become the superpixels."""
        if len(masks) == 0 and not (isinstance(masks, np.ndarray) and masks.ndim >= 3):
            raise InputError("expected at least one mask, or an array of shape (0, H, W)")
        binary = as_masks(masks)
        shape = binary[0].shape if binary else np.shape(masks)[-2:]
        labels, count = np.zeros(shape, np.int64), 1
        for index, mask in enumerate(binary):
            if mask.shape != shape:
                raise InputError(f"mask {index} has the shape {mask.shape}, but the first has {shape}")
            inside = labels[mask]
            split = np.bincount(inside, minlength=count) > 0
            labels[mask] = count - 1 + split.cumsum()[inside]
            count += int(split.sum())
            if count > 2 * labels.size:
                labels, count = number_labels(labels)[1].astype(np.int64), labels.size
        _, samples, superpixels = np.unique(labels, return_index=True, return_inverse=True)
        members = np.zeros((len(masks), (len(samples) + 7) // 8), np.uint8)
        for row, mask in zip(members, binary, strict=True):
            row[:] = np.packbits(mask.ravel()[samples], bitorder="little")
        return cls(superpixels.reshape(shape), members, np.linspace(1, 0, len(masks)) if scores is None else scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: int | slice | np.ndarray) -> "Proposals":
        rows = np.atleast_1d(np.arange(len(self))[selection])
        classes, confidences = (None if values is None else values[rows] for values in (self.classes, self.confidences))
        return Proposals(
            self.superpixels, self.members[rows], self.scores[rows], classes, confidences, self.class_names
        )

    def membership(self, index: int | slice) -> np.ndarray:
        """Bool, with a last axis of at least S: which superpixels are in a proposal, or in each of a slice."""
        return np.unpackbits(self.members[index], axis=-1, bitorder="little").view(bool)

    def mask(self, index: int) -> np.ndarray:
        """One proposal as ``(H, W)`` bool."""
        return self.membership(index)[self.superpixels]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """``(N, ...)`` float64: the total over each proposal of ``(S, ...)`` values, one row per superpixel."""
        totals = np.empty((len(self), *values.shape[1:]))
        for block in self._blocks():
            totals[block] = self.membership(block)[:, : len(values)] @ values.astype(np.float64)
        return totals

    @cached_property
    def boxes(self) -> np.ndarray:
        """``(N, 4)`` int32 ``x0, y0, x1, y1``, the ends exclusive; zeros for an empty proposal."""
        own = label_boxes(self.superpixels, 8 * self.members.shape[1])
        boxes = np.zeros((len(self), 4), np.int32)
        for block in self._blocks():
            inside = self.membership(block)
            for side, sign in enumerate((1, 1, -1, -1)):
                order = np.argsort(sign * own[:, side])
                outermost = order[inside[:, order].argmax(axis=1)]
                boxes[block, side] = own[outermost, side] * inside.any(axis=1)
        return boxes

    def _blocks(self) -> Iterator[slice]:
        rows = max(1, _BLOCK_BYTES // (8 * self.members.shape[1]))
        return (slice(start, start + rows) for start in range(0, len(self), rows))


def as_proposals_or_boxes(array: np.ndarray) -> "Proposals | np.ndarray":
    """`Proposals` from a stack of masks; rows of boxes as they are, less the axis of a batch of one."""
    is_batch_of_boxes = array.ndim == 3 and len(array) == 1 and 4 <= array.shape[2] <= 6
    if is_batch_of_boxes and len(np.union1d(array, 0)) > 2:
        return array[0]
    return Proposals.from_masks(array) if array.ndim >= 3 else array


def label_boxes(labels: np.ndarray, count: int) -> np.ndarray:
    """Each label's bounding box, ``(count, 4)`` int32 ``x0, y0, x1, y1``. An absent label has ``x0 > x1``."""
    from scipy.ndimage import find_objects

    nowhere = (slice(labels.shape[0], 0), slice(labels.shape[1], 0))
    spans = (span or nowhere for span in find_objects(labels + 1, count))
    return np.array([(x.start, y.start, x.stop, y.stop) for y, x in spans], np.int32).reshape(count, 4)


def box_ious(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The ``(N,)`` IoUs of ``(N, 4)`` boxes with one of ``(4,)``."""
    shared = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(axis=1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - shared)
