"""Keeping a GPU busy: edges are detected in batches, ahead of the stages that run on the CPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from crispflow.ops.resizing import shrink
from crispflow.ops.streaming import batches, prefetch
from crispflow.pipelines.working_size import longer_side
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError, as_images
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


def map_calls(
    pipeline: Any, inputs: Iterable[Any], options: dict[str, Any], names: tuple[str, ...] = ("image",)
) -> Iterator[Any]:
    """Call a pipeline on each input in turn, while a detector on a GPU runs ahead on the first image of each.

    An input is the image or images that the call ``names``, or a mapping of one call's arguments.
    """
    shape = getattr(inputs, "shape", None)
    if shape is not None and (len(shape) < 3 or (len(shape) == 3 and shape[2] in (3, 4))):
        raise InputError(f"expected several inputs, got one image of shape {tuple(shape)}")
    calls = (options | _arguments(each, names) for each in inputs)
    # Running ahead would detect the edges that a cache already holds.
    if pipeline.cache is not None or not runs_on_gpu(pipeline.detector):
        return (pipeline(**call) for call in calls)

    def with_working_image(call: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray | None]:
        # Copies, since a camera may write each image into the same buffer.
        converted = as_images([call[name] for name in names], intensity_range=call.pop("intensity_range", None))
        call |= zip(names, map(np.array, converted), strict=True)
        image = call[names[0]]
        return call, shrink(image, longer_side(pipeline.max_size, image.shape)) if call.get("edges") is None else None

    return (
        replace(pipeline, detector=_DetectedAhead(pipeline.detector, image, edges))(**call)
        for (call, image), edges in with_batched_edges(pipeline.detector, map(with_working_image, calls), itemgetter(1))
    )


def _arguments(item: Any, names: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return dict(item)
    images = [item] if len(names) == 1 else item
    if not hasattr(images, "__len__") or len(images) != len(names):
        raise InputError(f"expected each input to be ({', '.join(names)}); stream takes the frames of a clip")
    return dict(zip(names, images, strict=True))


@dataclass(frozen=True, eq=False)
class _DetectedAhead:
    """A detector that may know one image's edges already. Passing them as ``edges=`` would skip its other scales."""

    detector: EdgeDetector
    image: np.ndarray | None
    edges: EdgeMap | None

    @property
    def cacheable(self) -> bool:
        return declares(self.detector, "cacheable")

    def __call__(self, image: np.ndarray) -> EdgesLike:
        if self.edges is not None and self.image is not None and np.array_equal(image, self.image):
            return self.edges
        return self.detector(image)
