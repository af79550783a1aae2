"""A report's figures as CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crispflow.comparison.detectors import CONTROLS
from crispflow.comparison.pooling import Section
from crispflow.comparison.statistics import BETTER, WORSE
from crispflow.io.tables import csv_text

MARKS_NOTE = (
    "(+) better and (-) worse than the baseline, after Holm's correction; no mark: not distinguishable on this data."
)
_FIELDS = ("value", "uncalibrated", "difference", "low", "high", "wins", "losses", "verdict", "p", "p_holm")
_MARKS = {BETTER: " (+)", WORSE: " (-)"}
_LATEX_MARKS = {BETTER: r"\rlap{$^{+}$}", WORSE: r"\rlap{$^{-}$}"}
_LATEX_NOTE = (
    r"In brackets, the paired 95\,\% interval of the difference from the baseline. $^{+}$Better and $^{-}$worse than "
    "it after Holm's correction. The best detector is in bold, and controls are in italics."
)
_LATEX_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
_LATEX_HEADING_WIDTH = 16


def number(value: float | None) -> str:
    """Three decimals; a dash where there is nothing to measure."""
    return "-" if value is None else f"{value:.3f}"


def milliseconds(timings: Mapping[str, Any], detector: str, section: Section) -> float | None:
    """A detector's mean time an image over a section's items; None for a control or a folder of maps."""
    by_dataset = timings["seconds_an_image"].get(detector, {})
    seconds = [by_dataset.get(item["dataset"]) for item in section["items"]]
    return None if None in seconds else 1000 * sum(seconds) / len(seconds)


def time_text(value: float | None) -> str:
    """Milliseconds, with a decimal below 10."""
    return "-" if value is None else f"{value:.{int(value < 10)}f}"


@dataclass(frozen=True)
class Table:
    """A section of a report, with what the protocol says of its task, and the report's timings."""

    section: Section
    task: Mapping[str, Any]
    timings: Mapping[str, Any]

    @property
    def title(self) -> str:
        """What is compared on what."""
        dataset, items, baseline = (self.section[key] for key in ("dataset", "items", "baseline"))
        return f"{self.task['title']} on {dataset}, {len(items)} items, against {baseline}"

    @property
    def header(self) -> list[str]:
        """The columns' titles."""
        return ["detector", *(metric["title"] for metric in self.task["metrics"].values()), "ms an image"]

    @property
    def cells(self) -> list[list[str]]:
        """A row of text for each detector."""
        return [
            [row["detector"], *map(marked, row["figures"].values()), time_text(self.time(row))]
            for row in self.section["rows"]
        ]

    def time(self, row: Mapping[str, Any]) -> float | None:
        """The `milliseconds` of a row's detector."""
        return milliseconds(self.timings, row["detector"], self.section)


def marked(figure: Mapping[str, Any]) -> str:
    """A figure's value, with the sign of its verdict."""
    return number(figure["value"]) + _MARKS.get(figure.get("verdict", ""), "")


def as_csv(tables: Sequence[Table]) -> str:
    """One row for each task, data set, detector and metric."""
    header = ["task", "dataset", "detector", "metric", "baseline", "edge_scale", *_FIELDS, "milliseconds"]
    lines = []
    for table in tables:
        section = table.section
        for row in section["rows"]:
            for key, figure in row["figures"].items():
                names = [section["task"], section["dataset"], row["detector"], key, section["baseline"]]
                lines.append([*names, row["edge_scale"], *map(figure.get, _FIELDS), table.time(row)])
    return csv_text(header, lines)


def as_markdown(tables: Sequence[Table]) -> str:
    """A table per section."""
    parts = [MARKS_NOTE]
    for table in tables:
        header, *rows = (map(_markdown_text, row) for row in (table.header, *table.cells))
        lines = [header, ["---"] + ["--:"] * (len(table.header) - 1), *rows]
        parts += [f"### {_markdown_text(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(parts) + "\n"


def _markdown_text(cell: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#!])", r"\\\1", " ".join(cell.splitlines()))
    return re.sub(r"[&<>~$]", lambda sign: f"&#{ord(sign[0])};", escaped)


def as_latex(tables: Sequence[Table]) -> str:
    """A ``table`` a section, for the package booktabs."""
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *map(_latex_table, tables)]) + "\n"


def _latex_table(table: Table) -> str:
    section, metrics, title = table.section, table.task["metrics"], table.title
    detectors = [row for row in section["rows"] if row["detector"] not in CONTROLS]
    controls = [row for row in section["rows"] if row["detector"] in CONTROLS]
    best = {key: _best(detectors, key, metric["higher_is_better"]) for key, metric in metrics.items()}
    headings = [
        _latex_heading(metric["title"], r" $\uparrow$" if metric["higher_is_better"] else r" $\downarrow$")
        for metric in metrics.values()
    ]
    lines = [
        r"\begin{table}\centering\small\setlength{\tabcolsep}{2.5pt}",
        rf"\caption{{{_latex_text(title[0].upper() + title[1:])}. {_LATEX_NOTE}}}\smallskip",
        rf"\begin{{tabular}}{{@{{}}l{'c' * len(metrics)}r@{{}}}}",
        r"\toprule",
        _latex_line(["Detector", *headings, "ms"]),
    ]
    for rows in filter(None, (detectors, controls)):
        lines.append(r"\midrule")
        for row in rows:
            lines += _latex_row(row, best if rows is detectors else {}, table.time(row))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def _best(rows: list[dict[str, Any]], key: str, higher_is_better: bool) -> str | None:
    """The best figure as it is printed, so that ties to three decimals are all bold. One detector has no best."""
    values = [value for row in rows if (value := row["figures"][key]["value"]) is not None]
    return number((max if higher_is_better else min)(values)) if len(values) > 1 else None


def _latex_row(row: dict[str, Any], best: Mapping[str, str | None], time: float | None) -> list[str]:
    """A line of figures, and under it one of intervals unless the row is the baseline."""
    name = _latex_text(row["detector"])
    values, intervals = [rf"\textit{{{name}}}" if row["detector"] in CONTROLS else name], [""]
    for key, figure in row["figures"].items():
        text = number(figure["value"])
        values.append(
            (rf"\textbf{{{text}}}" if text == best.get(key) else text) + _LATEX_MARKS.get(figure.get("verdict"), "")
        )
        has_interval = figure.get("low") is not None
        intervals.append(rf"\scriptsize$[{figure['low']:+.3f}, {figure['high']:+.3f}]$" if has_interval else "")
    lines = [_latex_line([*values, time_text(time)])]
    return [*lines, _latex_line([*intervals, ""])] if any(intervals) else lines


def _latex_heading(title: str, arrow: str) -> str:
    lines = r"\\".join(map(_latex_text, textwrap.wrap(title, _LATEX_HEADING_WIDTH)))
    return rf"\shortstack{{{lines}{arrow}}}"


def _latex_line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_text(cell: str) -> str:
    return "".join(_LATEX_ESCAPES.get(sign, sign) for sign in " ".join(cell.splitlines()))
