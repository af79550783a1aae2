"""Progress reporting."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
# Gets the steps done, the steps in all, and a remark.
Report = Callable[[int, int, str], None]


def map_with_progress(function: Callable[[T], R], items: Sequence[T], report: Report, remark: str) -> list[R]:
    """``[function(item) for item in items]``, with progress."""
    results = []
    for item in items:
        results.append(function(item))
        report(len(results), len(items), remark)
    return results
