"""The report's plots. What to draw is plain data, so that a plot can be cached by it."""

import base64
import io
from collections.abc import Iterator, Sequence
from typing import Any

from crispflow.comparison.contenders import NO_EDGES, TRUE_EDGES
from crispflow.comparison.metrics import METRICS, PROPOSAL_COUNTS
from crispflow.comparison.tasks import TOLERANCE

Chart = dict[str, Any]


def charts(sections: Sequence[dict[str, Any]], names: Sequence[str]) -> Iterator[Chart]:
    """Each has a title, axis titles and, by detector, its colour's number and its points."""
    rows = {(s["task"], s["dataset"]): {row["detector"]: row for row in s["rows"]} for s in sections}

    def chart(title: str, x: str, y: str, lines: dict[str, Any], **options: Any) -> Chart:
        numbered = {name: [names.index(name), *points] for name, points in lines.items()}
        return {"title": title, "x": x, "y": y, "lines": numbered, **options}

    def value(task: str, dataset: str, name: str, key: str) -> float:
        return rows[task, dataset][name]["figures"][key]["value"]

    drawn = next((dataset for task, dataset in rows if task == "boundaries"), None)
    for (task, dataset), own in rows.items():
        detectors = [name for name in own if name not in (NO_EDGES, TRUE_EDGES)]
        if task == "boundaries":
            found = {
                n: [p for p in zip(own[n]["recall"], own[n]["precision"], strict=True) if any(p)] for n in detectors
            }
            curves = {name: list(zip(*points, strict=True)) for name, points in found.items() if points}
            yield chart(f"Precision and recall, {dataset}", "recall", "precision", curves, iso_f=True)
        elif task == "crispness" and ("boundaries", dataset) in rows:
            keys = (("crispness", "ods_quarter"), ("crispness", "ods_half"), ("boundaries", "ods"))
            tolerances = [TOLERANCE / 4, TOLERANCE / 2, TOLERANCE]
            lines = {n: (tolerances, [value(t, dataset, n, key) for t, key in keys]) for n in detectors}
            yield chart(f"Score against tolerance, {dataset}", "tolerance", "ODS", lines, dots=True)
        elif task == "proposals":
            lines = {name: (list(PROPOSAL_COUNTS), row["ji_by_count"]) for name, row in own.items()}
            yield chart(f"Jaccard against count, {dataset}", "proposals an image", "Ji", lines, log=True)
        is_first = dataset == next(each for other, each in rows if other == task)
        if drawn and is_first and task in ("regions", "flow", "proposals", "refinement"):
            (key, metric), both = next(iter(METRICS[task].items())), rows["boundaries", drawn]
            shared = [name for name in detectors if name in both]
            points = {n: ([value("boundaries", drawn, n, "ods")], [value(task, dataset, n, key)]) for n in shared}
            if len(points) > 1:
                yield chart(f"ODS against {task}", f"ODS, {drawn}", f"{metric.title}, {dataset}", points, dots=True)


def drawn_chart(chart: Chart) -> str:
    """A PNG as a data URI."""
    from crispflow.viz import plots

    figure, axes = plots.new_axes(chart["x"], chart["y"])
    if chart.get("iso_f"):
        plots.draw_equal_f(axes)
    else:
        axes.grid(color="0.9")
    handles = {}
    for name, (number, x, y) in chart["lines"].items():
        is_control = name in (NO_EDGES, TRUE_EDGES)
        style = "osD^"[number // 10 % 4] * bool(chart.get("dots")) + ("--" if is_control else "-") * (len(x) > 1)
        colour = ("0.6" if name == NO_EDGES else "black") if is_control else f"C{number % 10}"
        handles[name] = axes.plot(x, y, style or "o", color=colour)[0]
    if chart.get("log"):
        axes.set_xscale("log")
    plots.add_legend(axes, handles, "best")
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=100)
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
