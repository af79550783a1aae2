"""The work on one item, which is what a worker is sent."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from crispflow.comparison.cases import Case, MotionCase
from crispflow.comparison.contenders import NO_EDGES, Contender
from crispflow.comparison.metrics import Sums
from crispflow.comparison.tasks import TASKS
from crispflow.io.cache import Cache, describe, digest
from crispflow.pipelines.flow.cost import automatic_edge_scale
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeMap, InputError, naming

R = TypeVar("R")

# So many items of each kind show a detector's speed and the strength of its maps.
SAMPLE = 3


@dataclass(frozen=True)
class Entry:
    """A contender's edges on one item, made only if something needs them."""

    contender: Contender
    case: Case
    cache: Cache

    @cached_property
    def edges(self) -> tuple[EdgeMap, bool]:
        """The map, and whether it is thin already."""
        return self.contender.edges(self.case)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the item and of the map, which is all that later stages are keyed by."""

        def compute() -> str:
            edges, is_thin = self.edges
            return digest([self.case.digest, is_thin, edges.strength, edges.classes, edges.class_names])

        key = self.contender.key(self.case)
        return self.cache.json(key and ["digest", key], compute)

    def pipeline(self, task: str, scale: float | None) -> Any:
        """The task's. Flow's matches are found once an item, whoever needs them first."""
        pipeline, case = TASKS[task].at(scale), self.case
        if not isinstance(case, MotionCase):
            return pipeline
        if "matches" not in vars(case):
            vars(case)["matches"] = StageRunner(self.cache.folder)("match", pipeline.match, *case.frames)
        return replace(pipeline, match=lambda *_: vars(case)["matches"])


@dataclass(frozen=True)
class Profile:
    """What a few items show of a contender's maps. No truth is used, except by the control made of it.

    Attributes:
        units: the edge scale that suits their mean (``cost``), and the one that brings their peaks to 1 (``peak``).
        seconds: the median an image, with nothing else running.
    """

    units: dict[str, float]
    has_classes: bool
    seconds: float

    def scales(self, task: str) -> list[float | None]:
        """Those to try, the automatic one first."""
        unit = self.units.get(TASKS[task].unit)
        return [None, *(float(f"{unit * factor:.2g}") for factor in TASKS[task].factors if unit)]


def profile(sample: Sequence[tuple[Contender, Case]], cache: Cache) -> Profile:
    """From the first few items that work. Those that do not are reported when their turn comes."""

    def look(contender: Contender, case: Case) -> list[float]:
        shape, start = case.image.shape, time.perf_counter()
        edges = contender.edges(case)[0]
        seconds = time.perf_counter() - start
        peak = np.quantile(edges.strength, max(0.5, 1 - 0.5 / min(shape[:2])))
        return [automatic_edge_scale(edges), 1 / max(float(peak), 1e-4), edges.classes is not None, seconds]

    looks: list[list[float]] = []
    for contender, case in sample:
        try:
            key = contender.key(case := replace(case))
            looks.append(cache.json(key and ["look", key], partial(look, contender, case)))
        except InputError:
            continue
        if len(looks) == SAMPLE:
            break
    if not looks or sample[0][0].name == NO_EDGES:
        return Profile({}, False, 0.0)
    cost, peak, has_classes, seconds = np.median(looks, axis=0).tolist()
    return Profile({"cost": cost, "peak": peak}, bool(has_classes), seconds)


@dataclass
class Outcome:
    """One item's result.

    Attributes:
        sums: by task and contender, one for each scale tried.
        failure: why it is left out, if it is.
        seconds: spent on what was not in the cache.
    """

    sums: dict[tuple[str, str], list[Sums]] = field(default_factory=dict)
    failure: str | None = None
    seconds: float = 0.0

    def timed(self, compute: Callable[[], R]) -> R:
        start = time.perf_counter()
        result = compute()
        self.seconds += time.perf_counter() - start
        return result


def task_settings(task: str) -> Any:
    """Every option and weights checksum of a task's pipeline."""
    return describe(TASKS[task].pipeline)


def measure(
    case: Case,
    contenders: Sequence[Contender],
    scales: Mapping[tuple[str, str], Sequence[float | None]],
    cache: Cache,
) -> Outcome:
    """Run each contender at the ``scales`` listed by task and name."""
    # A copy, so that the pixels are freed when the item is done.
    case, outcome = replace(case), Outcome()

    def run(entry: Entry, task: str, scale: float | None) -> Sums:
        return TASKS[task].measure(case, *entry.edges, entry.pipeline(task, scale))

    try:
        settings = {
            task: [task, case.kind, getattr(case.item, "dataset", ""), task_settings(task)] for task in case.tasks
        }
        _ = case.digest
        for contender in contenders:
            entry = Entry(contender, case, cache)
            with naming(contender.name):
                for task in (task for task in case.tasks if (task, contender.name) in scales):
                    edges_digest = outcome.timed(partial(getattr, entry, "digest"))
                    outcome.sums[task, contender.name] = []
                    for scale in scales[task, contender.name]:
                        compute = partial(outcome.timed, partial(run, entry, task, scale))
                        sums = cache.json([settings[task], edges_digest, scale], compute)
                        outcome.sums[task, contender.name].append(_arrays(sums))
    except InputError as error:
        return Outcome(failure=str(error))
    return outcome


def _arrays(stored: dict[str, dict[str, list[float]]]) -> Sums:
    return {name: {label: np.array(values) for label, values in parts.items()} for name, parts in stored.items()}
