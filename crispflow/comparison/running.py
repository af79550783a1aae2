"""Running the tasks on one item, which is the unit of work that a worker is sent."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from crispflow.comparison.detectors import CONTROLS, TRUE_EDGES, EdgeSource, ThinEdgeMap
from crispflow.comparison.items import Item
from crispflow.comparison.plugins import calling
from crispflow.comparison.task import Sums, Task, as_sums, at_scale
from crispflow.io.cache import Cache, digest
from crispflow.types import EdgeMap, InputError, naming
from crispflow.types.edge_map import checked_already, edge_warnings
from crispflow.types.stages import declares

# The edge scales to try, by task and detector. None is the automatic scale.
Scales = Mapping[tuple[str, str], Sequence[float | None]]


class ItemEdges:
    """One source's edge maps of one item, computed lazily: at most once, and only after a cache miss.

    Attributes:
        seconds: spent so far on what was not in the cache.
    """

    def __init__(self, source: EdgeSource, item: Item) -> None:
        self.source, self.item, self.cache, self.seconds = source, item, Cache(item.cache), 0.0
        self._maps: dict[tuple[str, int], EdgeMap] = {}

    def maps(self, task: Task) -> list[EdgeMap]:
        """The edge maps of the frames that the task needs."""
        # Only the true boundaries depend on the task.
        owner = task.name if self.source.name == TRUE_EDGES else ""
        frames = range(len(self.item.images) if task.every_frame else 1)
        for frame in frames:
            if (owner, frame) not in self._maps:
                # The report warns of odd maps, so the pipelines need not.
                self._maps[owner, frame] = checked_already(self.source.edges(self.item, task, frame))
        return [self._maps[owner, frame] for frame in frames]

    def summary(self, task: Task) -> dict[str, Any]:
        """The maps' ``digest``, which keys the cache of later stages, and any ``warnings`` about them."""

        def compute() -> dict[str, Any]:
            maps = self.maps(task)
            contents = [(isinstance(each, ThinEdgeMap), each.strength, each.classes, each.class_names) for each in maps]
            warnings = {message for each in maps for message in edge_warnings(each.strength)}
            return {"digest": digest(contents), "warnings": sorted(warnings)}

        key = self.source.cache_key(self.item, task)
        return self._cached(key and ["edges", task.every_frame, key], compute)

    def apply(self, function: Callable[[Task, Item, Any], Any], task: Task, scale: float | None, maps: str) -> Any:
        """``function(task, item, edges)`` at an edge scale, as JSON would return it. ``maps`` is their digest."""

        def compute() -> Any:
            edges = self.maps(task) if task.every_frame else self.maps(task)[0]
            with calling(task):
                return function(at_scale(task, scale), self.item, edges)

        key = task_key(task, self.item)
        return self._cached(key and [function.__name__, key, maps, scale], compute)

    def _cached(self, key: Any, compute: Callable[[], Any]) -> Any:
        def timed() -> Any:
            start = time.perf_counter()
            result = compute()
            self.seconds += time.perf_counter() - start
            return result

        return self.cache.json(key, timed)


def task_key(task: Task, item: Item) -> list[Any] | None:
    """The cache key of a task on an item, without the edges. None unless it is declared ``cacheable``."""
    if not declares(task, "cacheable"):
        return None
    with calling(task):
        return [task.name, task.cache_key(item), item.images_key, item.ground_truth_key]


@dataclass
class ItemResult:
    """The statistics and the failures of all tasks on one item.

    Attributes:
        sums: by task and detector, one for each edge scale tried.
        failures: by task, why the item is left out of it.
        warnings: pairs of a detector and what looks wrong with its map.
        seconds: spent on what was not in the cache.
    """

    sums: dict[tuple[str, str], list[Sums]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    warnings: set[tuple[str, str]] = field(default_factory=set)
    seconds: float = 0.0


def run_item(item: Item, tasks: Sequence[Task], sources: Sequence[EdgeSource], scales: Scales) -> ItemResult:
    """Run each task on each source's edges, at the ``scales`` listed for the two."""
    # A copy, so that the pixels are freed when the item is done.
    item, result = replace(item), ItemResult()
    for source in sources:
        edges = ItemEdges(source, item)
        for task in tasks:
            if (task.name, source.name) not in scales or task.name in result.failures:
                continue
            try:
                _run_task(task, edges, scales[task.name, source.name], result)
            except InputError as error:
                result.failures[task.name] = str(error)
        result.seconds += edges.seconds
    # Comparisons are paired, so an item that fails for one detector is dropped for all.
    result.sums = {key: sums for key, sums in result.sums.items() if key[0] not in result.failures}
    return result


def _run_task(task: Task, edges: ItemEdges, scales: Sequence[float | None], result: ItemResult) -> None:
    detector = edges.source.name
    # A missing file is the item's fault, and is not put under the detector's name.
    task_key(task, edges.item)
    with naming(detector):
        summary = edges.summary(task)
        stored = [edges.apply(_statistics, task, scale, summary["digest"]) for scale in scales]
    result.sums[task.name, detector] = [_with_arrays(sums) for sums in stored]
    if detector not in CONTROLS:
        result.warnings |= {(detector, message) for message in summary["warnings"]}


def _statistics(task: Task, item: Item, edges: Any) -> Sums:
    return as_sums(task, task.run(item, edges))


def _with_arrays(stored: dict[str, dict[str, list[float]]]) -> Sums:
    return {name: {label: np.array(values) for label, values in parts.items()} for name, parts in stored.items()}
