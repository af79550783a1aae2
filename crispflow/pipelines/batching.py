"""Keeping a GPU busy: edges are detected in batches, ahead of the stages that run on the CPU."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from crispflow.ops.streaming import batches, prefetch
from crispflow.types import EdgeMap, InputError
from crispflow.types.edge_map import checked_already
from crispflow.types.stages import declares

T = TypeVar("T")

# Tiny images would otherwise be held back by the thousand.
_LARGEST_BATCH = 64


def runs_on_gpu(detector: Any) -> bool:
    """Whether any thread may call this detector, and it gains from batches."""
    return declares(detector, "thread_safe") and getattr(detector, "batch_pixels", 0) > 0


def with_batched_edges(
    detector: Any, items: Iterable[T], image_of: Callable[[T], np.ndarray | None]
) -> Iterator[tuple[T, EdgeMap | None]]:
    """Pair each item with its image's edges, detected in batches; or with None if the caller must run the detector.

    It is None unless the detector `runs_on_gpu`: on the CPU, a network in another thread would only compete for the
    cores. It is also None for the items of a batch that fails, so that each error is raised for its own item.
    """
    if not runs_on_gpu(detector):
        return ((item, None) for item in items)

    def shape(item: T) -> tuple[int, ...] | None:
        image = image_of(item)
        return None if image is None else image.shape

    def batch_size(item: T) -> int:
        size = shape(item)
        return 1 if size is None else min(detector.batch_pixels // (size[0] * size[1]), _LARGEST_BATCH)

    def detect(batch: list[T]) -> list[tuple[T, EdgeMap | None]]:
        try:
            maps = detector.detect_all([image_of(item) for item in batch]) if shape(batch[0]) else []
        except InputError:
            maps = []
        if not maps:
            return [(item, None) for item in batch]
        return list(zip(batch, map(checked_already, maps), strict=True))

    # One thread gathers the next batch while another runs the network on this one.
    gathered = prefetch(batches(items, shape, batch_size), 1)
    return chain.from_iterable(prefetch(map(detect, gathered), 1))
