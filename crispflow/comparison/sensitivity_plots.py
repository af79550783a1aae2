"""Plots of a sensitivity study: a row for each task, and a panel for each fault."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from crispflow.comparison.detectors import CONTROLS
from crispflow.comparison.faults import FAULTS
from crispflow.comparison.plots import marker_style
from crispflow.comparison.pooling import Section
from crispflow.comparison.sensitivity import figures_by_row
from crispflow.comparison.task import interval_of
from crispflow.comparison.tasks.diagnosis import Diagnosis

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_sensitivity(
    curves: Sequence[dict[str, Any]], sections: Sequence[Section], tasks: Mapping[str, Any]
) -> "Figure":
    """From a `Report`'s ``sensitivity``, its ``sections``, and the ``tasks`` of its protocol.

    With a diagnosis, the faults are as it measured them, and each detector is a dot at its own fault and score.
    """
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 0.5 + 2.3 * len(curves)), layout="constrained")
    diagnosed = figures_by_row(next((each for each in sections if each["task"] == Diagnosis.name), None))
    detectors, handles = [name for name in diagnosed if name not in CONTROLS], {}
    for curve, row in zip(curves, figure.subplots(len(curves), len(FAULTS), sharey="row", squeeze=False), strict=True):
        same = (each for each in sections if (each["task"], each["dataset"]) == (curve["task"], curve["dataset"]))
        scores, task = figures_by_row(next(same, None)), tasks[curve["task"]]
        metric = task["metrics"][curve["metric"]]
        direction = "" if metric["higher_is_better"] else ", lower is better"
        row[0].set_ylabel(f"{curve['task']}\n{metric['title'].split(',')[0]}{direction}", parse_math=False)
        for axes, (fault, levels) in zip(row, curve["faults"].items(), strict=True):
            is_measured = all(level["measured"] is not None for level in levels)
            x = [level["measured" if is_measured else "amount"] for level in levels]
            axes.fill_between(x, *np.array([interval_of(level) for level in levels], float).T, color="0.85")
            (handles["spoiled"],) = axes.plot(x, [level["value"] for level in levels], ".-", color="0.2")
            for number, name in enumerate(detectors if is_measured else ()):
                if name in scores:
                    point = diagnosed[name][fault]["value"], scores[name][curve["metric"]]["uncalibrated"]
                    (handles[f" {name}"],) = axes.plot(*np.array(point, float), linestyle="", **marker_style(number))
            axes.set_xlabel(Diagnosis.metrics[fault].title if is_measured else f"{fault}: the amount")
            axes.grid(color="0.93")
            axes.set_axisbelow(True)
    legend = figure.legend(handles.values(), handles, loc="outside upper center", ncols=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
