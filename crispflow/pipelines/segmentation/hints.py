"""What a user says about one object: clicks, scribbles and a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.types import InputError, as_array, as_labels, require_same_size, size_text
from crispflow.types.label_coding import is_black_and_white

OBJECT, BACKGROUND = 1, 2


@dataclass(frozen=True, eq=False)
class Hints:
    """Checked hints.

    Attributes:
        marks: ``(H, W)`` uint8: 1 on the object, 2 on the background, else 0.
        box: None, or ``x0, y0, x1, y1`` with exclusive ends, which holds the whole object.
    """

    marks: np.ndarray
    box: tuple[int, ...] | None = None

    @classmethod
    def of(cls, shape: tuple[int, ...], clicks: Any = None, scribbles: Any = None, box: Any = None) -> "Hints":
        """Hints for an image of ``shape``.

        Args:
            clicks: rows of ``x, y`` on the object, or of ``x, y, on`` with 1 for the object and 0 for the background.
            scribbles: as ``marks``, or white on the object and black elsewhere.
            box: it may overhang the image.
        """
        marks = np.zeros(shape[:2], np.uint8)
        if scribbles is not None:
            drawn = as_labels(scribbles, "scribbles")
            drawn = drawn // 255 if is_black_and_white(drawn) else drawn
            require_same_size("the scribbles", drawn.shape, "the image", shape)
            if drawn.min() < 0 or drawn.max() > BACKGROUND:
                raise InputError(f"expected scribbles of 0, 1 (object) and 2 (background), got up to {drawn.max()}")
            marks[:] = drawn
        for click in () if clicks is None else clicks:
            values = as_array(click, "a click")
            if values.shape not in ((2,), (3,)) or not np.isin(values[2:], (0, 1)).all():
                raise InputError(f"expected a list of clicks, each x, y or x, y, 0 or 1, got {values.tolist()}")
            x, y = np.floor(values[:2] + 0.5)
            if not (0 <= x < shape[1] and 0 <= y < shape[0]):
                raise InputError(f"the click x={values[0]:g}, y={values[1]:g} is outside the {size_text(shape)} image")
            marks[int(y), int(x)] = OBJECT if values[2:].all() else BACKGROUND
        if box is None and OBJECT not in marks:
            raise InputError("expected a box, or at least one click or scribble on the object")
        return cls(marks, None if box is None else _inside(as_array(box, "a box"), shape))


def _inside(box: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    if box.shape == (4,) and np.isfinite(box).all():
        corners = np.rint(box).clip(0, np.tile(shape[1::-1], 2)).astype(int)
        if (corners[2:] > corners[:2]).all():
            return tuple(corners.tolist())
    raise InputError(f"expected a box x0, y0, x1, y1 with some of the {size_text(shape)} image, got {box.tolist()}")
