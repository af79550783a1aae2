"""Class scores that are stored only where each class occurs, so that their size follows the scene."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.types import InputError, size_text

Window = tuple[slice, slice]
_MOST_SCORES = 2**31


@dataclass(frozen=True, eq=False)
class Patch:
    """One class's float32 or bool ``scores`` within a ``window`` of an image. They are zero elsewhere."""

    window: Window
    scores: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray) -> "Patch":
        """The part of ``(H, W)`` scores that is not as good as zero."""
        is_kept = plane
        if plane.dtype != bool:
            is_kept = plane > 1e-6 * plane.max() if plane.min() >= 0 else np.ones(plane.shape, bool)
        left, top, width, height = cv2.boundingRect(is_kept.view(np.uint8))
        window = slice(top, top + height), slice(left, left + width)
        return cls(window, plane[window].copy())

    @classmethod
    def enlarged(cls, plane: np.ndarray, shape: tuple[int, ...], margin: int = 0) -> "Patch":
        """``(h, w)`` probabilities, resized bilinearly to ``(H, W)``, and ``margin`` px round where they matter."""
        left, top, width, height = cv2.boundingRect((plane > min(0.004, plane.max() / 10)).view(np.uint8))
        spans = []
        for first, length, cells, side in zip((top, left), (height, width), plane.shape, shape, strict=False):
            start, stop = (first - 0.5) * side / cells - margin, (first + length + 0.5) * side / cells + margin
            spans.append(slice(max(0, math.floor(start)), min(side, math.ceil(stop))))
        window = spans[0], spans[1]
        return cls(window, resize_scores(plane, shape)[window].copy())

    def dense(self, shape: tuple[int, ...]) -> np.ndarray:
        """``(H, W)``."""
        plane = np.zeros(shape[:2], self.scores.dtype)
        plane[self.window] = self.scores
        return plane


def resize_scores(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear enlargement, or the mean over each pixel's area if the plane is finer than ``shape``."""
    is_finer = plane.shape[0] > shape[0] and plane.shape[1] > shape[1]
    return cv2.resize(plane, shape[1::-1], interpolation=cv2.INTER_AREA if is_finer else cv2.INTER_LINEAR)


@dataclass(frozen=True, eq=False)
class ClassScores:
    """The scores of an image's classes, at the size at which it was worked on.

    Attributes:
        classes: ``(K,)`` sorted labels.
        patches: by index into ``classes``, for those that occur.
        shape: ``(h, w)`` of the image that the patches lie in.
    """

    classes: np.ndarray
    patches: dict[int, Patch]
    shape: tuple[int, ...]

    def labels(self) -> np.ndarray:
        """``(h, w)``: the class with the highest score; the first of equals."""
        best, winner = np.full(self.shape, -np.inf, np.float32), np.full(self.shape, self.classes[min(self.patches)])
        for index, patch in sorted(self.patches.items()):
            np.copyto(winner[patch.window], self.classes[index], where=patch.scores > best[patch.window])
            np.maximum(best[patch.window], patch.scores, out=best[patch.window])
        return winner

    def margins(self) -> np.ndarray:
        """``(h, w)`` float32: how far the highest score leads the second, as a share of all scores."""
        best, second, total = np.zeros((3, *self.shape), np.float32)
        for patch in self.patches.values():
            window, scores = patch.window, patch.scores
            np.maximum(second[window], np.minimum(best[window], scores), out=second[window])
            np.maximum(best[window], scores, out=best[window])
            total[window] += scores
        return (best - second) / (total + 1e-6)

    def dense(self, labels: np.ndarray) -> np.ndarray:
        """``(K, H, W)`` float32 probabilities at the size of the final ``labels``, whose class is each pixel's best."""
        if len(self.classes) * labels.size > _MOST_SCORES:
            raise InputError(
                f"the scores of {len(self.classes)} classes at {size_text(labels.shape)} need over 8 GB; use the labels"
            )
        scores = np.zeros((len(self.classes), *labels.shape), np.float32)
        for index, patch in self.patches.items():
            scores[index] = resize_scores(patch.dense(self.shape), labels.shape).clip(0)
        # Outlines are placed again at full size, and a user's marks are obeyed, so the labels have the last word.
        chosen = self.classes.searchsorted(labels)[None]
        np.put_along_axis(scores, chosen, scores.max(axis=0, keepdims=True) * 1.0001 + 1e-12, axis=0)
        scores /= scores.sum(axis=0)
        return scores


def intersection(first: Window, second: Window) -> Window:
    """The part of both windows, which may be empty."""
    starts = [max(a.start, b.start) for a, b in zip(first, second, strict=True)]
    stops = [max(start, min(a.stop, b.stop)) for start, a, b in zip(starts, first, second, strict=True)]
    return slice(starts[0], stops[0]), slice(starts[1], stops[1])


def relative(part: Window, window: Window) -> Window:
    """A part of a window, counted from that window's corner."""
    top, left = window[0].start, window[1].start
    return slice(part[0].start - top, part[0].stop - top), slice(part[1].start - left, part[1].stop - left)
