"""The result of a comparison, and its files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crispflow.comparison import tables
from crispflow.comparison.contenders import NO_EDGES, TRUE_EDGES
from crispflow.comparison.metrics import METRICS
from crispflow.comparison.statistics import BETTER, UNDECIDED, WORSE
from crispflow.eval.scores import table
from crispflow.io.files import PathLike, write_text
from crispflow.types import choose
from crispflow.types.errors import printable
from crispflow.version import __version__

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Report:
    """All in plain Python types. Only ``timings`` differs between two runs on the same inputs.

    Attributes:
        detectors: each one's identity by name.
        sections: for each task and data set, a row a detector: figures, verdicts and per-item values.
        protocol: every rule and setting.
        cautions: where a detector was, or may have been, trained on the items.
        failures: the items that were left out for all, each with its cause.
        timings: each detector's seconds an image by kind of data, and the seconds of work that this run took.
        charts: plots as data URIs, by title.
        gallery: the items on which the detectors differ most.
    """

    detectors: dict[str, Any]
    sections: list[dict[str, Any]]
    protocol: dict[str, Any]
    cautions: list[str]
    failures: list[dict[str, str]]
    timings: dict[str, Any]
    charts: dict[str, str]
    gallery: list[dict[str, Any]]

    def figure(self, detector: str, metric: str, dataset: str | None = None) -> dict[str, Any]:
        """A metric's ``value``, and its ``difference``, ``low``, ``high`` and ``verdict`` against the baseline.

        By default it is that of all data sets together.
        """
        task = choose({key: task for task, metrics in METRICS.items() for key in metrics}, metric, "metric")
        sections = {section["dataset"]: section for section in self.sections if section["task"] == task}
        rows = choose(sections, printable(dataset) or next(iter(sections), ""), f"data set for {task}")["rows"]
        return choose({row["detector"]: row for row in rows}, printable(detector), "detector")["figures"][metric]

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        """For each section, by its first metric: the detectors under each verdict."""
        found = []
        for section in self.sections:
            key, metric = next(iter(METRICS[section["task"]].items()))
            rows = [row for row in section["rows"] if row["detector"] not in (NO_EDGES, TRUE_EDGES)]
            rows = rows if len(rows) > 1 else section["rows"]
            groups = {
                verdict: [row["detector"] for row in rows if row["figures"][key].get("verdict") == verdict]
                for verdict in (BETTER, WORSE, UNDECIDED)
            }
            found.append(
                {name: section[name] for name in ("task", "dataset", "baseline")} | {"metric": metric.title} | groups
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """What ``report.json`` holds: all but the pictures."""
        fields = {name: value for name, value in vars(self).items() if name not in ("charts", "gallery")}
        return {"format_version": FORMAT_VERSION, "crispflow": __version__, "verdicts": self.verdicts, **fields}

    def to_html(self) -> str:
        """One page that needs no other file."""
        pages = Environment(
            loader=PackageLoader("crispflow.comparison", ""), autoescape=True, undefined=StrictUndefined
        )
        pages.filters["number"] = tables.number
        names = {"metrics": METRICS, "controls": (NO_EDGES, TRUE_EDGES), "kinds": (BETTER, WORSE, UNDECIDED)}
        return pages.get_template("report.html").render(report=self, version=__version__, **names)

    def write(self, folder: PathLike) -> None:
        """Write ``report.html``, ``report.json``, ``tables.csv``, ``tables.md`` and ``tables.tex``."""
        texts = {
            "report.html": self.to_html(),
            "report.json": json.dumps(self.to_dict(), indent=1),
            "tables.csv": tables.as_csv(self.sections),
            "tables.md": tables.as_markdown(self.sections),
            "tables.tex": tables.as_latex(self.sections),
        }
        for name, text in texts.items():
            write_text(Path(folder) / name, text)

    def __repr__(self) -> str:
        parts = [
            f"{title}\n{table([dict(zip(header, row, strict=True)) for row in rows])}"
            for title, (header, *rows) in tables.titled_tables(self.sections)
        ]
        return "\n\n".join([*parts, "\n".join([tables.MARKS_NOTE, *self.cautions])])
