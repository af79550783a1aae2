"""A report's figures as CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from crispflow.comparison.metrics import METRICS
from crispflow.comparison.statistics import BETTER, WORSE
from crispflow.io.tables import csv_text

Section = dict[str, Any]

MARKS_NOTE = "(+) better and (-) worse than the baseline; no mark: not distinguishable on this data."
_FIELDS = ("value", "uncalibrated", "difference", "low", "high", "wins", "losses", "verdict")
_MARKS = {BETTER: " (+)", WORSE: " (-)"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"} | {
    sign: f"\\{sign}" for sign in "&%$#_{}"
}


def number(value: float | None) -> str:
    """Three decimals; a dash where there is nothing to measure."""
    return "-" if value is None else f"{value:.3f}"


def titled_tables(sections: Sequence[Section]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each section's title and cells, the header first."""
    for section in sections:
        metrics, count = METRICS[section["task"]], len(section["items"])
        cells = [["detector", *(metric.title for metric in metrics.values())]]
        for row in section["rows"]:
            figures = [number(each["value"]) + _MARKS.get(each.get("verdict"), "") for each in row["figures"].values()]
            cells.append([row["detector"], *figures])
        yield f"{section['task']} on {section['dataset']}, {count} items, against {section['baseline']}", cells


def as_csv(sections: Sequence[Section]) -> str:
    """One row for each task, data set, detector and metric."""
    rows = (
        [section["task"], section["dataset"], row["detector"], key, section["baseline"], row["edge_scale"]]
        + [figure.get(field) for field in _FIELDS]
        for section in sections
        for row in section["rows"]
        for key, figure in row["figures"].items()
    )
    return csv_text(["task", "dataset", "detector", "metric", "baseline", "edge_scale", *_FIELDS], rows)


def as_markdown(sections: Sequence[Section]) -> str:
    """A table a section."""

    def text(cell: str) -> str:
        plain = re.sub(r"([\\`*_\[\]|#!])", r"\\\1", " ".join(cell.splitlines()))
        return re.sub(r"[&<>~$]", lambda sign: f"&#{ord(sign[0])};", plain)

    parts = [MARKS_NOTE]
    for title, (header, *rows) in titled_tables(sections):
        lines = [map(text, header), ["---"] + ["--:"] * (len(header) - 1), *(map(text, row) for row in rows)]
        parts += [f"### {text(title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(parts) + "\n"


def as_latex(sections: Sequence[Section]) -> str:
    """A ``table`` a section, which needs no package."""

    def text(cell: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in " ".join(cell.splitlines()))

    lines = []
    for title, cells in titled_tables(sections):
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in cells)
        lines += [r"\begin{table}\centering", rf"\caption{{{text(title)}. {MARKS_NOTE}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}\hline", header + r" \hline", *rows]
        lines += [r"\hline\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
