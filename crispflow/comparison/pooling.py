"""From the items' statistics to the sections of a report: one table for each task and data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crispflow.comparison.datasets import ALL_SETS
from crispflow.comparison.detectors import CONTROLS, NO_EDGES
from crispflow.comparison.items import Item
from crispflow.comparison.running import ItemResult, Scales
from crispflow.comparison.statistics import Sample, calibrate, holm, overall, verdict
from crispflow.comparison.task import Metric, Sums, Task, stack

Section = dict[str, Any]


@dataclass(frozen=True)
class Calibrated:
    """One detector's statistics on one task, with its edge scale chosen by cross-validation.

    Attributes:
        sums: each item's, at the edge scale chosen without its fold.
        scales: that scale for each item.
        uncalibrated: each item's sums at the automatic scale.
        best_scale: the one that is best on all items; None for the automatic one.
    """

    sums: dict[Item, Sums]
    scales: dict[Item, float | None]
    uncalibrated: dict[Item, Sums]
    best_scale: float | None


def sections(
    task: Task, results: Mapping[Item, ItemResult], detectors: Sequence[str], scales: Scales, baseline: str
) -> Iterator[Section]:
    """A task's section for each data set, after one for all of them together if there are several."""
    calibrated = {}
    for name in detectors:
        tried = {
            item: result.sums[task.name, name] for item, result in results.items() if (task.name, name) in result.sums
        }
        if tried:
            calibrated[name] = _calibrated(task, tried, scales[task.name, name])
    scored = [item for item in results if any(item in each.sums for each in calibrated.values())]
    by_dataset: dict[str, list[Item]] = {}
    for item in scored:
        by_dataset.setdefault(item.dataset, []).append(item)
    if len(by_dataset) > 1:
        by_dataset = {ALL_SETS: scored, **by_dataset}
    for dataset, items in by_dataset.items():
        complete = {name: each for name, each in calibrated.items() if all(item in each.sums for item in items)}
        section = _section(task, items, complete, baseline if baseline in complete else NO_EDGES)
        yield {"task": task.name, "dataset": dataset, **section}


def _groups(items: Sequence[Item]) -> list[str]:
    """The resampling group of each item. Groups span data sets, since Sintel's two passes show the same scenes."""
    return [str(item.group or item.name) for item in items]


def _calibrated(task: Task, tried: Mapping[Item, Sequence[Sums]], scales: Sequence[float | None]) -> Calibrated:
    key, metric = next(iter(task.metrics.items()))
    by_scale = [stack(task, key, records) for records in zip(*tried.values(), strict=True)]
    indices, best = calibrate(metric, by_scale, _groups(list(tried)))
    chosen = dict(zip(tried, indices, strict=True))
    return Calibrated(
        sums={item: tried[item][index] for item, index in chosen.items()},
        scales={item: scales[index] for item, index in chosen.items()},
        uncalibrated={item: by_scale[0] for item, by_scale in tried.items()},
        best_scale=scales[best],
    )


def _section(task: Task, items: Sequence[Item], results: Mapping[str, Calibrated], baseline: str) -> Section:
    groups = _groups(items)
    records = {name: [result.sums[item] for item in items] for name, result in results.items()}
    rows: dict[str, dict[str, Any]] = {
        name: {
            "detector": name,
            "edge_scale": result.best_scale,
            "figures": {},
            "per_item": {"edge_scale": [result.scales[item] for item in items]},
            **task.curves(records[name]),
        }
        for name, result in results.items()
    }
    for key, metric in task.metrics.items():
        samples = {name: Sample(metric, stack(task, key, records[name]), groups) for name in results}
        differences = _differences(metric, samples, baseline)
        for name, sample in samples.items():
            uncalibrated = overall(metric, stack(task, key, [results[name].uncalibrated[item] for item in items]))
            rows[name]["figures"][key] = {"value": sample.value, "uncalibrated": uncalibrated, **differences[name]}
            rows[name]["per_item"][key] = sample.per_item.tolist()
    return {
        "baseline": baseline,
        "groups": len(set(groups)),
        "items": [{"dataset": item.dataset, "name": item.name} for item in items],
        "rows": list(rows.values()),
    }


def _differences(metric: Metric, samples: Mapping[str, Sample], baseline: str) -> dict[str, dict[str, Any]]:
    """Test each row against the baseline. Holm's correction covers the detectors; each control is tested alone."""
    found = {name: sample.against(samples[baseline]) for name, sample in samples.items() if name != baseline}
    family = [name for name in found if name not in CONTROLS]
    adjusted = dict(zip(family, holm([found[name]["p"] for name in family]).tolist(), strict=True))
    for name, figure in found.items():
        figure["p_holm"] = adjusted.get(name, figure["p"])
        figure["verdict"] = verdict(metric, figure["difference"], figure["p_holm"])
    return {baseline: {}, **found}
