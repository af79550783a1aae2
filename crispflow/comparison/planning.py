"""Planning from each detector's first few maps: its run time, its tasks, and the edge scales to try."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from crispflow.comparison.detectors import CONTROLS, NO_EDGES, TRUE_EDGES, EdgeSource
from crispflow.comparison.items import Item
from crispflow.comparison.running import Scales
from crispflow.comparison.task import PipelineTask, Task
from crispflow.io.cache import Cache
from crispflow.ops.executors import spread
from crispflow.pipelines.flow.cost import automatic_edge_scale
from crispflow.types import InputError

SAMPLE = 3
# Items that fail are passed over here, and reported when their turn comes.
_MAX_TRIED = 4 * SAMPLE

Sample = Sequence[tuple[Item, EdgeSource]]


@dataclass(frozen=True)
class MapStatistics:
    """Medians over a detector's first maps. No ground truth is used, except by the control made of it.

    Attributes:
        units: the edge scale that suits their mean (``cost``), and the one that brings their peaks to 1 (``peak``).
    """

    units: dict[str, float]
    has_classes: bool


def plan_scales(
    tasks: Mapping[Item, Sequence[Task]], sources: Mapping[Item, Sequence[EdgeSource]], executor: Executor | None
) -> Scales:
    """The edge scales to try by task and detector, the automatic one first. A pair with no entry is not run."""
    scales = {}
    known: dict[Any, MapStatistics] = {}
    for task in {task.name: task for own in tasks.values() for task in own}.values():
        items = [item for item, own in tasks.items() if any(each is task for each in own)]
        samples = _samples(items, sources)
        if not task.has_true_boundaries:
            del samples[TRUE_EDGES]
        statistics = dict.fromkeys(samples, MapStatistics({}, False))
        for name, sample in samples.items():
            if name != NO_EDGES and (isinstance(task, PipelineTask) or task.needs_classes):
                # Tasks that run on the same items share a detector's statistics.
                key = (name, task.name if name == TRUE_EDGES else "", *(item for item, _ in sample))
                if key not in known:
                    (known[key],) = spread(partial(_map_statistics, task), [sample], executor)
                statistics[name] = known[key]
        for name in _eligible_detectors(task, statistics):
            scales[task.name, name] = _scales_to_try(task, statistics[name])
    return scales


def time_detectors(
    tasks: Mapping[Item, Sequence[Task]], sources: Mapping[Item, Sequence[EdgeSource]], executor: Executor | None
) -> dict[str, dict[str, float | None]]:
    """Each detector's median seconds an image, by data set. They are timed one at a time."""
    seconds: dict[str, dict[str, float | None]] = {}
    for dataset in dict.fromkeys(item.dataset for item in tasks):
        items = [item for item in tasks if item.dataset == dataset]
        for name, sample in _samples(items, sources).items():
            if sample[0][1].detector is not None:
                (median,) = spread(partial(_median_seconds, tasks[items[0]][0]), [sample], executor)
                seconds.setdefault(name, {})[dataset] = median
    return seconds


def _samples(items: Sequence[Item], sources: Mapping[Item, Sequence[EdgeSource]]) -> dict[str, Sample]:
    samples: dict[str, list[tuple[Item, EdgeSource]]] = {}
    for item in items:
        for source in sources[item]:
            samples.setdefault(source.name, []).append((item, source))
    return {name: sample[:_MAX_TRIED] for name, sample in samples.items()}


def _eligible_detectors(task: Task, statistics: Mapping[str, MapStatistics]) -> list[str]:
    if not task.needs_classes:
        return list(statistics)
    with_classes = [name for name, each in statistics.items() if each.has_classes]
    return with_classes + [name for name in CONTROLS if with_classes and name in statistics]


def _scales_to_try(task: Task, statistics: MapStatistics) -> list[float | None]:
    if not (isinstance(task, PipelineTask) and statistics.units):
        return [None]
    unit = statistics.units[task.scale_unit]
    # Two digits, so that the report's advice can be typed as --edge-scale.
    return [None, *(float(f"{unit * factor:.2g}") for factor in task.scale_factors)]


def _map_statistics(task: Task, sample: Sample) -> MapStatistics:
    def measure(item: Item, source: EdgeSource) -> list[float]:
        edges = source.edges(item, task)
        # The strongest pixels, as many as make half a line across the image.
        peak = np.quantile(edges.strength, max(0.5, 1 - 0.5 / min(edges.shape)))
        return [automatic_edge_scale(edges), 1 / max(float(peak), 1e-4), edges.classes is not None]

    measured = list(islice(_measured(measure, task, sample), SAMPLE))
    if not measured:
        return MapStatistics({}, False)
    cost, peak, has_classes = np.median(measured, axis=0).tolist()
    return MapStatistics({"cost": cost, "peak": peak}, bool(has_classes))


def _median_seconds(task: Task, sample: Sample) -> float | None:
    def seconds(item: Item, source: EdgeSource) -> float:
        _ = item.frames
        start = time.perf_counter()
        source.edges(item, task)
        return time.perf_counter() - start

    # A small set is repeated, so that the median is never a first call, which loads and compiles.
    repeated = list(islice(cycle(sample), _MAX_TRIED))
    measured = list(islice(_measured(seconds, task, repeated), SAMPLE))
    return float(np.median(measured)) if measured else None


def _measured(measure: Any, task: Task, sample: Sample) -> Iterator[Any]:
    """``measure(item, source)`` for each item that works, from the cache if it is there."""
    for position, (item, source) in enumerate(sample):
        item = replace(item)
        try:
            key = source.cache_key(item, task)
            yield Cache(item.cache).json(key and [measure.__name__, position, key], partial(measure, item, source))
        except InputError:
            continue
