"""The report's plots: each task's own, accuracy against time, and one task against another."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from crispflow.comparison.detectors import CONTROLS, NO_EDGES
from crispflow.comparison.pooling import Section
from crispflow.comparison.tables import milliseconds
from crispflow.comparison.task import Plot, Task

# Two dots say no more than the table does.
_LEAST_DOTS = 3


def report_plots(tasks: Sequence[Task], sections: Sequence[Section], timings: Mapping[str, Any]) -> Iterator[Plot]:
    """The plots across detectors use each task's headline metric in its first section."""
    rows = {(each["task"], each["dataset"]): {row["detector"]: row for row in each["rows"]} for each in sections}
    first = None
    for task in tasks:
        own = [section for section in sections if section["task"] == task.name]
        for section in own:
            yield from (plot for plot in task.plots(section["dataset"], rows) if plot.lines)
        if not own:
            continue
        key, metric = next(iter(task.metrics.items()))
        title = f"{metric.title}, {own[0]['dataset']}"
        values = {row["detector"]: row["figures"][key]["value"] for row in own[0]["rows"]}
        values = {name: value for name, value in values.items() if name not in CONTROLS and value is not None}

        times = {name: milliseconds(timings, name, own[0]) for name in values}
        points = _points({name: time for name, time in times.items() if time}, values)
        if len(points) >= _LEAST_DOTS:
            time_title = "detector's milliseconds an image"
            yield Plot(f"Accuracy against time, {task.title}", time_title, title, points, markers=True, log_x=True)
        if first is None:
            first = metric.title, title, values
        elif len(points := _points(first[2], values)) >= _LEAST_DOTS:
            yield Plot(f"{first[0]} against {task.title}", first[1], title, points, markers=True)


def _points(x: Mapping[str, float], y: Mapping[str, float]) -> dict[str, Any]:
    return {name: ([x[name]], [y[name]]) for name in x if name in y}


def draw_plot(plot: Plot, detectors: Sequence[str]) -> str:
    """A PNG as a data URI. A detector's place in ``detectors`` gives it the same colour in every plot."""
    from crispflow.viz import plots

    figure, axes = plots.new_axes(plot.x_title, plot.y_title)
    if plot.iso_f:
        plots.draw_iso_f(axes)
    else:
        axes.grid(color="0.9")
    handles: dict[str, Any] = {}
    for name, (x, y) in plot.lines.items():
        # Ten colours, and then the same ones with another marker.
        marker, colour = divmod(detectors.index(name) if name in detectors else len(handles), 10)
        style = {"color": f"C{colour}", "linestyle": "-" if len(x) > 1 else ""}
        if name in CONTROLS:
            style = {"color": "0.6" if name == NO_EDGES else "black", "linestyle": "--"}
        if plot.markers or len(x) == 1:
            style["marker"] = "osD^"[marker % 4]
        (handles[name],) = axes.plot(x, y, **style)
    if plot.log_x:
        axes.set_xscale("log")
    plots.add_legend(axes, handles, "best")
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
