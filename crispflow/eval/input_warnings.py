"""Warnings about maps that are valid but were probably not meant to be scored this way."""

import warnings
from collections.abc import Sequence

import numpy as np

from crispflow.types.edge_map import edge_warnings


def edge_map_warnings(strength: np.ndarray, lines: Sequence[np.ndarray], nms: bool) -> list[str]:
    """What looks wrong with an ``(H, W)`` map in [0, 1] and its ground truth."""
    found = edge_warnings(strength)
    if any(np.count_nonzero(line) > line.size / 2 for line in lines):
        found.append("the ground truth looks inverted; lines must be bright on dark")
    if nms and _looks_thinned(strength):
        found.append("the map looks thinned already, and NMS would weaken it; pass nms=False or --no-nms")
    return found


def warn_once_each(names: Sequence[str], found: Sequence[Sequence[str]]) -> None:
    """One warning for each distinct message, naming the first item that it applies to."""
    for message in dict.fromkeys(message for messages in found for message in messages):
        items = [name for name, messages in zip(names, found, strict=True) if message in messages]
        others = f" (and {len(items) - 1} more)" if len(items) > 1 else ""
        warnings.warn(f"{items[0]}{others}: {message}", stacklevel=3)


def _looks_thinned(strength: np.ndarray) -> bool:
    """Whether the map looks non-maximum suppressed already: nearly all its mass lies next to an exact zero."""
    zero = strength == 0
    next_to_zero = zero[:-2, 1:-1] | zero[2:, 1:-1] | zero[1:-1, :-2] | zero[1:-1, 2:]
    inner = strength[1:-1, 1:-1]
    return bool(inner[next_to_zero].sum() > 0.8 * inner.sum())
