"""Morphological thinning, equal to MATLAB's ``bwmorph(..., 'thin', Inf)``."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numba.extending import register_jitable

from crispflow.ops.kernels import filled, kernel
from crispflow.types import InputError


def _deletion_tables() -> np.ndarray:
    """``(2, 256)`` bool: whether each sub-iteration deletes a pixel, by its neighbours' bits.

    Guo and Hall 1989, as given by Lam, Lee and Suen 1992. Bit 0 is east; bits run anticlockwise.
    """
    tables = np.zeros((2, 256), np.bool_)
    for code in range(256):
        x = [bool(code >> (bit % 8) & 1) for bit in range(9)]
        crossings = sum(not x[i] and (x[i + 1] or x[i + 2]) for i in (0, 2, 4, 6))
        pairs = min(sum(x[i] or x[i + 1] for i in range(start, 8, 2)) for start in (0, 1))
        if crossings == 1 and 2 <= pairs <= 3:
            tables[0, code] = not ((x[1] or x[2] or not x[7]) and x[0])
            tables[1, code] = not ((x[5] or x[6] or not x[3]) and x[4])
    return tables


# Bit 0: the first sub-iteration deletes a pixel with these neighbours. Bit 1: the second does.
_DELETES = (_deletion_tables() * np.array([[1], [2]])).sum(axis=0).astype(np.uint8)
_DELETED, _ALIVE, _QUEUED = 0, 1, 2


@dataclass(frozen=True)
class MaskSequence:
    """Masks of one shape, each stored as its difference from the one before; the first follows an empty one.

    Attributes:
        pixels: flat indices of the pixels that are on in any mask.
        changes: indices into ``pixels``. Step ``k`` flips those of ``changes[starts[k]:starts[k + 1]]``.
        sizes: how many pixels are on after each step.
    """

    shape: tuple[int, ...]
    pixels: np.ndarray
    changes: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    def sizes_within(self, region: np.ndarray) -> np.ndarray:
        """How many pixels of an ``(H, W)`` bool region are on after each step."""
        inside = region.ravel()[self.pixels]
        on, sizes = np.zeros(len(self.pixels), bool), np.empty_like(self.sizes)
        for step, (start, stop) in enumerate(pairwise(self.starts)):
            on[self.changes[start:stop]] ^= True
            sizes[step] = np.count_nonzero(on & inside)
        return sizes

    def last(self) -> np.ndarray:
        """The final mask, ``(H, W)`` bool."""
        mask = np.zeros(self.shape, bool)
        mask.flat[self.pixels] = np.bincount(self.changes, minlength=len(self.pixels)) % 2
        return mask


def thin(mask: np.ndarray) -> np.ndarray:
    """Thin an ``(H, W)`` mask to lines one pixel wide; returns ``(H, W)`` bool."""
    if mask.ndim != 2:
        raise InputError(f"expected a map of shape (H, W), got {mask.shape}")
    padded = np.pad(mask != 0, 1).view(np.uint8)
    pixels, width = np.flatnonzero(padded), padded.shape[1]
    codes, state = np.zeros(padded.size, np.uint8), np.zeros(padded.size, np.uint8)
    for bit, offset in enumerate(_offsets(width)):
        codes[pixels - offset] |= 1 << bit
    is_deletable, queue = _DELETES[codes[pixels]] != 0, np.empty_like(pixels)
    state[pixels], queue[: is_deletable.sum()] = _ALIVE + is_deletable, pixels[is_deletable]
    _thin_until_stable(queue, is_deletable.sum(), np.empty_like(pixels), state, codes, width, _DELETES)
    return state.reshape(padded.shape)[1:-1, 1:-1] != _DELETED


def threshold_sequence(values: np.ndarray, thresholds: np.ndarray, *, thinned: bool) -> MaskSequence:
    """Threshold a map at each of ascending ``thresholds``, the highest first, and thin each mask if ``thinned``."""
    if values.ndim != 2:
        raise InputError(f"expected a map of shape (H, W), got {values.shape}")
    pixels = np.flatnonzero(values >= thresholds[0])
    steps = len(thresholds) - np.searchsorted(thresholds, values.ravel()[pixels], side="right")
    # Narrow integers get numpy's radix sort.
    pixels = pixels[np.argsort(steps.astype(np.min_scalar_type(len(thresholds))), kind="stable")]
    sizes = np.bincount(steps, minlength=len(thresholds)).cumsum()
    if not thinned:
        return MaskSequence(values.shape, pixels, np.arange(len(pixels)), np.append(0, sizes), sizes)
    height, width = values.shape
    padded = pixels + 2 * (pixels // width) + width + 3
    work = np.zeros((3, (height + 2) * (width + 2)), np.uint8)
    changes, starts, sizes = _thin_growing(padded, sizes, work, width + 2, _DELETES)
    used = np.bincount(changes, minlength=len(pixels)) > 0
    return MaskSequence(values.shape, pixels[used], (used.cumsum() - 1)[changes], starts, sizes)


@register_jitable
def _offsets(width: int) -> tuple[int, ...]:
    return 1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1


@kernel
def _thin_until_stable(
    queue: np.ndarray,
    queued: int | np.int64,
    to_delete: np.ndarray,
    state: np.ndarray,
    codes: np.ndarray,
    width: int,
    deletes: np.ndarray,
) -> None:
    """Thin until nothing changes, visiting only pixels that are deletable or whose neighbours have just changed."""
    offsets, side = _offsets(width), 1
    while queued:
        kept = deleted = 0
        for index in range(queued):
            pixel = queue[index]
            deletable_in = deletes[codes[pixel]]
            if deletable_in & side:
                to_delete[deleted], state[pixel] = pixel, _DELETED
                deleted += 1
            elif deletable_in:
                queue[kept] = pixel
                kept += 1
            else:
                state[pixel] = _ALIVE
        for index in range(deleted):
            for bit in range(8):
                neighbour = to_delete[index] - offsets[bit]
                codes[neighbour] &= ~(1 << bit)
                if state[neighbour] == _ALIVE:
                    queue[kept], state[neighbour] = neighbour, _QUEUED
                    kept += 1
        queued, side = kept, 3 - side


@kernel
def _thin_growing(
    pixels: np.ndarray, counts: np.ndarray, work: np.ndarray, width: int, deletes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Thin ``pixels[:count]`` for each count, keeping the unthinned mask's neighbour codes from step to step."""
    offsets = _offsets(width)
    whole, codes, state = work[0], work[1], work[2]
    queue, to_delete = np.empty(len(pixels), np.int64), np.empty(len(pixels), np.int64)
    was_on = filled(len(pixels), 0, np.uint8)
    changes, starts, sizes = (
        np.empty(len(pixels), np.int64),
        filled(len(counts) + 1, 0, np.int64),
        np.empty(len(counts), np.int64),
    )
    added = changed = size = 0
    for step, count in enumerate(counts):
        if count > added:
            for index in range(added, count):
                for bit in range(8):
                    whole[pixels[index] - offsets[bit]] |= 1 << bit
            added, queued = count, np.int64(0)
            for index in range(count):
                pixel = pixels[index]
                codes[pixel] = whole[pixel]
                is_deletable = deletes[whole[pixel]] != 0
                queue[queued], state[pixel] = pixel, _ALIVE + is_deletable
                queued += is_deletable
            _thin_until_stable(queue, queued, to_delete, state, codes, width, deletes)
            if changed + count > len(changes):
                shorter, changes = changes, np.empty(2 * len(changes), np.int64)
                for index in range(changed):
                    changes[index] = shorter[index]
            size = 0
            for index in range(count):
                on = state[pixels[index]]
                size += on
                if on != was_on[index]:
                    changes[changed], was_on[index] = index, on
                    changed += 1
        starts[step + 1], sizes[step] = changed, size
    return changes[:changed], starts, sizes
