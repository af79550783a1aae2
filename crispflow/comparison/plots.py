"""The report's plots: each task's own, accuracy against time, and one task against another."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from crispflow.comparison.detectors import CONTROLS, NO_EDGES
from crispflow.comparison.pooling import Section
from crispflow.comparison.tables import milliseconds
from crispflow.comparison.task import Plot, Task, interval_of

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
        bars: Any = {row["detector"]: [interval_of(row["figures"][key])] for row in own[0]["rows"]}

        times = {name: milliseconds(timings, name, own[0]) for name in values}
        points = _points({name: time for name, time in times.items() if time}, values)
        if len(points) >= _LEAST_DOTS:
            titles = f"Accuracy against time, {task.title}", "detector's milliseconds an image", title
            yield Plot(*titles, points, markers=True, log_x=True, intervals=bars)
        if first is None:
            first = metric.title, title, values
        elif len(points := _points(first[2], values)) >= _LEAST_DOTS:
            yield Plot(f"{first[0]} against {task.title}", first[1], title, points, markers=True, intervals=bars)


def _points(x: Mapping[str, float], y: Mapping[str, float]) -> dict[str, Any]:
    return {name: ([x[name]], [y[name]]) for name in x if name in y}


def draw_plot(plot: Plot, detectors: Sequence[str]) -> str:
    """A PNG as a data URI. A detector's place in ``detectors`` gives it the same colour in every plot."""
    from matplotlib.ticker import LogLocator, NullFormatter

    from crispflow.viz import plots

    figure, axes = plots.new_axes(plot.x_title, plot.y_title)
    if plot.iso_f:
        plots.draw_iso_f(axes)
    else:
        axes.grid(color="0.9")
    handles: dict[str, Any] = {}
    for name, (x, y) in plot.lines.items():
        style = marker_style(detectors.index(name) if name in detectors else len(handles))
        style["linestyle"] = "-" if len(x) > 1 else ""
        if name in CONTROLS:
            style |= {"color": "0.6" if name == NO_EDGES else "black", "linestyle": "--"}
        if not plot.markers and len(x) > 1:
            del style["marker"]
        (handles[name],) = axes.plot(x, y, **style)
        if name in plot.intervals:
            axes.vlines(x, *np.array(plot.intervals[name], float).T, color=style["color"], alpha=0.6)
    if plot.log_x:
        axes.set_xscale("log")
        decades = np.ptp(np.log10(axes.get_xlim()))
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if decades > 3 else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    plots.add_legend(axes, handles, "best")
    return as_data_uri(figure)


def marker_style(number: int) -> dict[str, str]:
    """Ten colours, and then the same ones with another marker."""
    marker, colour = divmod(number, 10)
    return {"color": f"C{colour}", "marker": "osD^"[marker % 4]}


def as_data_uri(figure: Any) -> str:
    """A matplotlib figure as a PNG for an ``img``."""
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
