"""The checks and conversions of the labels and points that are to be tracked."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import cv2
import numpy as np

from crispflow.pipelines.tracking.sampling import is_inside
from crispflow.types import InputError, as_array, naming, require_same_size, size_text
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.label_coding import as_true_regions
from crispflow.types.labels import number_labels

_MOST_OBJECTS = 255


def as_user_labels(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` integers for a frame of this shape. A soft mask is cut at half, with a warning."""
    array = as_true_regions(labels, "the mask")
    require_same_size("the mask", array.shape, "the frame", shape)
    if array.min() < 0:
        raise InputError(f"expected labels of 0 or more, with 0 for the background, got {array.min()}")
    return array


def as_first_labels(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    """As `as_user_labels`, with at least one object."""
    array = as_user_labels(labels, shape)
    if not array.any():
        raise InputError("the mask is empty: expected an object, with a label other than 0")
    return array.copy()


def as_corrections(corrections: Mapping[int, Any] | None, shape: tuple[int, ...]) -> Mapping[int, Any]:
    """The caller's own mapping, since it may still grow, once what it holds now is checked."""
    if corrections is None:
        return {}
    if not isinstance(corrections, Mapping):
        raise InputError(f"expected corrections as a mapping from frames to labels, got {type(corrections).__name__}")
    for index in corrections:
        if not isinstance(index, Integral) or index < 0:
            raise InputError(f"expected a correction's frame as an index from 0, got {index!r}")
        with naming(f"the labels of frame {index}"):
            as_user_labels(corrections[index], shape)
    return corrections


def as_points(points: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(N, 2)`` float32 ``(x, y)`` in a frame of this shape, from that, from OpenCV's ``(N, 1, 2)`` or one point."""
    given = as_array(points, "points")
    array = drop_unit_axes(np.atleast_2d(given), 2).astype(np.float32)
    if array.ndim != 2 or array.shape[1] != 2 or array.size == 0:
        raise InputError(f"expected one or more points as rows of x, y, got shape {given.shape}")
    outside = array[~is_inside(array, shape)]
    if len(outside):
        raise InputError(f"the point ({outside[0, 0]:g}, {outside[0, 1]:g}) lies outside the {size_text(shape)} frame")
    return array


def as_starts(start: Any) -> np.ndarray:
    """``(N,)`` int64 from one frame's index or from several."""
    starts = np.atleast_1d(as_array(start, "start"))
    if (
        starts.ndim != 1
        or starts.size == 0
        or not ((starts >= 0) & (starts < 2**31) & (starts == starts.round())).all()
    ):
        raise InputError(f"expected start as a frame's index from 0, got {start!r}")
    return starts.astype(np.int64)


class ObjectNumbers:
    """Numbers the user's labels from 1, in the order in which they first appear.

    Attributes:
        labels: those of the objects so far.
        dtype: the type that holds them all.
    """

    def __init__(self, dtype: np.dtype) -> None:
        self.labels: list[int] = []
        self.dtype = dtype

    def encode(self, labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The numbers of ``(H, W)`` labels, as uint8 at the working size ``shape``, where each keeps a pixel."""
        values, places = number_labels(labels)
        self.labels += sorted(set(values.tolist()) - {0, *self.labels})
        if len(self.labels) > _MOST_OBJECTS:
            raise InputError(f"expected at most {_MOST_OBJECTS} objects, got {len(self.labels)}; track them in parts")
        if values[-1] > np.iinfo(self.dtype).max:
            self.dtype = labels.dtype
        numbers = np.array([[0, *self.labels].index(value) for value in values.tolist()], np.uint8)
        numbered = numbers[places]
        small = cv2.resize(numbered, shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        for number in np.setdiff1d(numbers[numbers > 0], small):
            rows, columns = np.nonzero(numbered == number)
            small[rows * shape[0] // labels.shape[0], columns * shape[1] // labels.shape[1]] = number
        return small

    def decode(self, numbered: np.ndarray) -> np.ndarray:
        """The user's labels for these numbers."""
        return np.array([0, *self.labels], self.dtype)[numbered]
