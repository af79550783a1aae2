"""From the items' sums to the sections of a report: one table for each task and data set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.comparison.cases import Case
from crispflow.comparison.contenders import NO_EDGES
from crispflow.comparison.measuring import Outcome, Profile
from crispflow.comparison.metrics import METRICS, Sums
from crispflow.comparison.statistics import Sample, calibrate, whole
from crispflow.eval.curves import rates
from crispflow.eval.scores import ratio

Done = Sequence[tuple[Case, Outcome]]
ALL_SETS = "all sets"


@dataclass(frozen=True)
class Calibrated:
    """One contender on one task.

    Attributes:
        by_case: each item's sums and edge scale, chosen without its fold.
        advice: the edge scale that is best on all items; None for the automatic one.
    """

    by_case: dict[Case, tuple[Sums, float | None]]
    advice: float | None


def sections(done: Done, profiles: Mapping[tuple[str, str], Profile], baseline: str) -> Iterator[dict[str, Any]]:
    """In the order of the tasks. Several data sets of one task are also pooled."""
    for task in METRICS:
        own = [(case, outcome) for case, outcome in done if any(key[0] == task for key in outcome.sums)]
        names = dict.fromkeys(name for _, name in profiles if any((task, name) in outcome.sums for _, outcome in own))
        results = {name: _calibrated(task, name, own, profiles[own[0][0].kind, name]) for name in names}
        sets: dict[str, list[tuple[Case, Outcome]]] = {}
        for pair in own:
            sets.setdefault(pair[0].dataset, []).append(pair)
        for dataset, part in ({ALL_SETS: own} | sets if len(sets) > 1 else sets).items():
            present = {name: each for name, each in results.items() if all(case in each.by_case for case, _ in part)}
            yield {"task": task, "dataset": dataset, **_section(task, part, present, baseline)}


def _calibrated(task: str, name: str, done: Done, profile: Profile) -> Calibrated:
    tried = {case: outcome.sums[task, name] for case, outcome in done if (task, name) in outcome.sums}
    metric, scales = next(iter(METRICS[task].values())), profile.scales(task)
    by_scale = [metric.stack(records) for records in zip(*tried.values(), strict=True)]
    chosen, best = calibrate(metric, by_scale, [case.group for case in tried])
    by_case = {case: (tried[case][index], scales[index]) for case, index in zip(tried, chosen, strict=True)}
    return Calibrated(by_case, scales[best])


def _section(task: str, done: Done, results: Mapping[str, Calibrated], baseline: str) -> dict[str, Any]:
    metrics, groups = METRICS[task], [case.group for case, _ in done]
    records = {name: [each.by_case[case][0] for case, _ in done] for name, each in results.items()}
    samples = {
        name: {key: Sample(metric, metric.stack(own), groups) for key, metric in metrics.items()}
        for name, own in records.items()
    }
    baseline = baseline if baseline in samples else NO_EDGES
    rows = []
    for name, own in samples.items():
        automatic = [outcome.sums[task, name][0] for _, outcome in done]
        figures = {
            key: {"value": own[key].value, "uncalibrated": whole(metric, metric.stack(automatic))}
            | ({} if name == baseline else own[key].against(samples[baseline][key]))
            for key, metric in metrics.items()
        }
        per_item = {"edge_scale": [results[name].by_case[case][1] for case, _ in done]}
        per_item |= {key: sample.per_item.tolist() for key, sample in own.items()}
        curve = _curve(task, records[name])
        rows.append(
            {"detector": name, "edge_scale": results[name].advice, "figures": figures, "per_item": per_item, **curve}
        )
    items = [{"dataset": case.dataset, "name": case.name} for case, _ in done]
    return {"baseline": baseline, "groups": len(set(groups)), "items": items, "rows": rows}


def _curve(task: str, records: Sequence[Sums]) -> dict[str, Any]:
    if task == "boundaries":
        recall, precision, _ = rates(np.sum([record["counts"][""] for record in records], axis=0).reshape(-1, 4))
        return {"recall": recall.tolist(), "precision": precision.tolist()}
    if task == "proposals":
        totals = np.sum([record["overlaps"][""] for record in records], axis=0)
        return {"ji_by_count": ratio(totals[:-1], totals[-1]).tolist()}
    return {}
