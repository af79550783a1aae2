"""What each task needs from edges: its score as one detector's maps are spoiled by known amounts."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.comparison.detectors import EdgeSource
from crispflow.comparison.faults import FAULTS
from crispflow.comparison.items import Item
from crispflow.comparison.pooling import Section, sections
from crispflow.comparison.running import ItemResult, run_item
from crispflow.comparison.statistics import WORSE
from crispflow.comparison.task import Task
from crispflow.comparison.tasks.diagnosis import Diagnosis
from crispflow.ops.executors import Progress, spread
from crispflow.types import EdgeMap

UNSPOILED = "as it is"
# By name, in the order of the report: each spoiled map's fault and amount.
LEVELS = {fault.wording.format(amount): (key, amount) for key, fault in FAULTS.items() for amount in fault.amounts}


@dataclass(frozen=True, kw_only=True)
class SpoiledSource(EdgeSource):
    """The ``original``'s maps, at the level of `LEVELS` that is its ``name``; under any other name, as they are."""

    original: EdgeSource

    def cache_key(self, item: Item, task: Task) -> Any:
        key = self.original.cache_key(item, task)
        return key and [key, self.name]

    def edges(self, item: Item, task: Task, frame: int = 0) -> EdgeMap:
        edges = item.once(("unspoiled edges", frame), lambda: self.original.edges(item, task, frame))
        if self.name not in LEVELS:
            return edges
        fault, amount = LEVELS[self.name]
        # Each map has patches of its own, which grow with the amount.
        rng = np.random.default_rng(zlib.crc32(edges.strength.tobytes()))
        return EdgeMap(FAULTS[fault].spoil(edges.strength, amount, rng))


def run_spoiled(
    tasks: Mapping[Item, Sequence[Task]],
    originals: Mapping[Item, EdgeSource],
    executor: Executor | None,
    progress: Progress | None,
) -> dict[Item, ItemResult]:
    """Each item's tasks on its original's maps at every level, all at the automatic edge scale."""
    scales = _scales([task for own in tasks.values() for task in own])
    jobs = [
        (item, tasks[item], [SpoiledSource(name, original=original) for name in (UNSPOILED, *LEVELS)], scales)
        for item, original in originals.items()
    ]
    return dict(zip(originals, spread(lambda job: run_item(*job), jobs, executor, progress), strict=True))


def sensitivity_curves(tasks: Sequence[Task], results: Mapping[Item, ItemResult]) -> Iterator[dict[str, Any]]:
    """For each task over all its data sets, the headline metric at each level, tested against the unspoiled maps.

    A level's ``measured`` fault is None unless the diagnosis is among the tasks.
    """
    tables = {
        task.name: table
        for task in tasks
        if (table := next(sections(task, results, [UNSPOILED, *LEVELS], _scales(tasks), UNSPOILED), None))
    }
    diagnosed = figures_by_row(tables.pop(Diagnosis.name, None))
    for task in (task for task in tasks if task.name in tables):
        key, table = next(iter(task.metrics)), tables[task.name]
        figures = figures_by_row(table)
        names = {fault: [UNSPOILED, *(name for name in LEVELS if LEVELS[name][0] == fault)] for fault in FAULTS}
        faults = {
            fault: [
                {
                    "level": name,
                    "amount": LEVELS.get(name, (fault, 0))[1],
                    "measured": diagnosed[name][fault]["value"] if diagnosed else None,
                    **figures[name][key],
                }
                for name in own
            ]
            for fault, own in names.items()
        }
        described = {"task": task.name, "dataset": table["dataset"], "items": len(table["items"]), "metric": key}
        yield described | {"faults": faults, "sentence": _sentence(faults)}


def figures_by_row(section: Section | None) -> dict[str, dict[str, Any]]:
    """By a row's name and a metric's key, the figure."""
    return {row["detector"]: row["figures"] for row in section["rows"]} if section else {}


def _scales(tasks: Sequence[Task]) -> dict[tuple[str, str], list[float | None]]:
    return {(task.name, name): [None] for task in tasks if not task.needs_classes for name in (UNSPOILED, *LEVELS)}


def _sentence(faults: Mapping[str, Sequence[dict[str, Any]]]) -> str:
    first_harm = {
        fault: next((level["level"] for level in levels if level.get("verdict") == WORSE), None)
        for fault, levels in faults.items()
    }
    harms = [f"{fault} ({level})" for fault, level in first_harm.items() if level]
    others = [fault for fault, level in first_harm.items() if not level]
    harmed = f"It is harmed by {', '.join(harms)}. " if harms else ""
    return (harmed + (f"For {', '.join(others)}, no harm is significant on these items." if others else "")).strip()
