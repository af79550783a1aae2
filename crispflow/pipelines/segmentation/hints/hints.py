"""What a user says about one object: clicks, scribbles and a box."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from crispflow.types import InputError, as_array, as_labels, require_same_size, size_text

OBJECT, BACKGROUND = 1, 2


@dataclass(frozen=True, eq=False)
class Hints:
    """Checked hints.

    Attributes:
        marks: ``(H, W)`` uint8: 1 on the object, 2 on the background, else 0.
        box: None, or ``x0, y0, x1, y1`` with exclusive ends, which holds the whole object.
        image: for a stage ``pick``, the ``(H, W, 3)`` uint8 image that they lie on.
        start: None, or the ``(H, W)`` float32 probability to start from. A stage that heeds it returns a `Prediction`.
    """

    marks: np.ndarray
    box: tuple[int, ...] | None = None
    image: np.ndarray | None = None
    start: np.ndarray | None = None

    @classmethod
    def of(cls, shape: tuple[int, ...], clicks: Any = None, scribbles: Any = None, box: Any = None) -> "Hints":
        """Hints for an image of ``shape``.

        Args:
            clicks: rows of ``x, y`` on the object, or of ``x, y, on`` with 1 for the object and 0 for the background.
            scribbles: as ``marks``, or white on the object and black elsewhere.
            box: it may overhang the image.
        """
        hints = cls._read(shape, clicks, scribbles, box)
        if box is None and len(hints.points(OBJECT)) == 0:
            raise InputError("expected a box, or at least one click or scribble on the object")
        return hints

    @classmethod
    def of_objects(
        cls, shape: tuple[int, ...], clicks: Any, scribbles: Any, box: Any, has_start: bool = False
    ) -> list["Hints"]:
        """Hints for each object: ``box`` may be ``(N, 4)``. With a mask to start from, none need be on it."""
        boxes = None if box is None else as_array(box, "a box")
        if boxes is not None and boxes.shape in ((0,), (0, 4)):
            boxes = boxes.reshape(0, 4)
        if boxes is None or boxes.ndim != 2:
            return [(cls._read if has_start else cls.of)(shape, clicks, scribbles, boxes)]
        if len(boxes) != 1 and (clicks is not None or scribbles is not None or has_start):
            raise InputError(f"clicks, scribbles and a mask to start from are for one object, got {len(boxes)} boxes")
        marks = cls._read(shape, clicks, scribbles, None).marks
        return [cls(marks, _inside(row, shape)) for row in boxes]

    @classmethod
    def _read(cls, shape: tuple[int, ...], clicks: Any, scribbles: Any, box: Any) -> "Hints":
        clicked: dict[tuple[int, int], int] = {}
        marks = np.zeros(shape[:2], np.uint8)
        if scribbles is not None:
            drawn = as_labels(scribbles, "scribbles")
            drawn = drawn > 0 if ((drawn == 0) | (drawn == 255)).all() else drawn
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
            pixel, kind = (int(y), int(x)), OBJECT if values[2:].all() else BACKGROUND
            if clicked.setdefault(pixel, kind) != kind:
                raise InputError(f"the pixel x={x:g}, y={y:g} has one click on the object and one on the background")
            marks[pixel] = kind
        return cls(marks, None if box is None else _inside(as_array(box, "a box"), shape))

    @property
    def is_one_click(self) -> bool:
        """Whether all that is known is one point of the object."""
        return self.box is None and len(self._marked) == len(self.points(OBJECT)) == 1

    def points(self, kind: int, most: int | None = None) -> np.ndarray:
        """``(n, 2)`` ``(x, y)`` of the marks of one kind in reading order, thinned evenly to at ``most`` so many."""
        points = self._marked[self.marks[self._marked[:, 1], self._marked[:, 0]] == kind]
        if most is None or len(points) <= most:
            return points
        return points[((np.arange(most) + 0.5) * len(points) / most).astype(int)]

    @cached_property
    def _marked(self) -> np.ndarray:
        found = cv2.findNonZero(self.marks)
        return np.empty((0, 2), int) if found is None else found.reshape(-1, 2).astype(int)


def _inside(box: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...]:
    if box.shape == (4,) and np.isfinite(box).all():
        if (box[2:] < box[:2]).any():
            raise InputError(
                f"expected a box x0, y0, x1, y1 whose second corner is the lower right, got {box.tolist()}"
            )
        corners = np.rint(box).clip(0, np.tile(shape[1::-1], 2)).astype(int)
        if (corners[2:] > corners[:2]).all():
            return tuple(corners.tolist())
    raise InputError(f"expected a box x0, y0, x1, y1 with some of the {size_text(shape)} image, got {box.tolist()}")
