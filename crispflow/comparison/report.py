"""The result of a comparison, and its files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from crispflow.comparison import tables
from crispflow.comparison.detectors import CONTROLS
from crispflow.comparison.plots import as_data_uri
from crispflow.comparison.sensitivity_plots import plot_sensitivity
from crispflow.comparison.statistics import BETTER, UNDECIDED, WORSE
from crispflow.comparison.tasks.diagnosis import Diagnosis
from crispflow.eval.scores import table
from crispflow.io.files import PathLike, write_text
from crispflow.io.outputs import claiming
from crispflow.types import InputError, choose
from crispflow.types.errors import printable
from crispflow.version import __version__

FORMAT_VERSION = 1
REPORT_FILES = ("report.html", "report.json", "tables.csv", "tables.md", "tables.tex")


@dataclass(frozen=True, repr=False)
class Report:
    """All in plain Python types. Only the times differ between two runs on the same inputs.

    Attributes:
        detectors: each one's identity by name.
        sections: for each task and data set, a row a detector: figures, verdicts and per-item values.
        protocol: every rule and setting.
        cautions: where a detector may have been trained on the items, or its maps look wrong.
        failures: the items that were left out for all detectors, each with its tasks and its cause.
        timings: each detector's seconds an image by data set, and the seconds of work that this run took.
        charts: plots as data URIs, by title.
        gallery: the items on which the detectors differ most.
        sensitivity: if it was asked for, each task's headline figure as the baseline's maps are spoiled: under
            ``faults``, the levels of each of the four, from none.
    """

    detectors: dict[str, Any]
    sections: list[dict[str, Any]]
    protocol: dict[str, Any]
    cautions: list[str]
    failures: list[dict[str, str]]
    timings: dict[str, Any]
    charts: dict[str, str]
    gallery: list[dict[str, Any]]
    sensitivity: list[dict[str, Any]] = field(default_factory=list)

    def figure(
        self, detector: str, metric: str, dataset: str | None = None, *, task: str | None = None
    ) -> dict[str, Any]:
        """A metric's ``value``, and against the baseline its ``difference``, ``low``, ``high`` and ``verdict``.

        By default it is that of all data sets together. ``task`` is needed only if two have a metric of that key.
        """
        tasks = self.protocol["tasks"]
        tasks = tasks if task is None else {task: choose(tasks, task, "task")}
        choose({key: None for each in tasks.values() for key in each["metrics"]}, metric, "metric")
        task, *others = (name for name, each in tasks.items() if metric in each["metrics"])
        if others:
            raise InputError(f"the tasks {task} and {others[0]} both have the metric {metric!r}; pass task=")
        sections = {section["dataset"]: section for section in self.sections if section["task"] == task}
        rows = choose(sections, printable(dataset) or next(iter(sections)), f"data set for {task}")["rows"]
        return choose({row["detector"]: row for row in rows}, printable(detector), "detector")["figures"][metric]

    def metrics(self, section: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The ``title`` and ``higher_is_better`` of each of a section's metrics, by key."""
        return self.protocol["tasks"][section["task"]]["metrics"]

    @property
    def verdicts(self) -> list[dict[str, Any]]:
        """For each section, by its first metric: the detectors under each verdict."""
        found = []
        for section in self.sections:
            key, metric = next(iter(self.metrics(section).items()))
            detectors = [row for row in section["rows"] if row["detector"] not in CONTROLS]
            # A single detector can only be compared with the controls.
            rows = detectors if len(detectors) > 1 else section["rows"]
            entry = {name: section[name] for name in ("task", "dataset", "baseline")} | {"metric": metric["title"]}
            for verdict in (BETTER, WORSE, UNDECIDED):
                entry[verdict] = [row["detector"] for row in rows if row["figures"][key].get("verdict") == verdict]
            found.append(entry)
        return found

    @property
    def overview(self) -> list[dict[str, Any]]:
        """For each task, over all its data sets: its headline ``metric``, each detector's figure, and a sentence."""
        first: dict[str, dict[str, Any]] = {}
        for section, verdicts in zip(self.sections, self.verdicts, strict=True):
            key, title = next(iter(self.metrics(section))), self.protocol["tasks"][section["task"]]["title"]
            figures = {row["detector"]: row["figures"][key] for row in section["rows"]}
            entry = {"title": title, "metric": self.metrics(section)[key], "figures": figures}
            sentence = _faults_sentence(section) if section["task"] == Diagnosis.name else _sentence(verdicts)
            first.setdefault(section["task"], entry | {"sentence": sentence})
        return list(first.values())

    def to_dict(self) -> dict[str, Any]:
        """What ``report.json`` holds: all but the pictures."""
        fields = {name: value for name, value in vars(self).items() if name not in ("charts", "gallery")}
        return {"format_version": FORMAT_VERSION, "crispflow": __version__, "verdicts": self.verdicts, **fields}

    def to_html(self) -> str:
        """One page that needs no other file."""
        pages = Environment(
            loader=PackageLoader("crispflow.comparison", ""), autoescape=True, undefined=StrictUndefined
        )
        pages.filters |= {"number": tables.number, "time": tables.time_text}
        names = {"controls": CONTROLS, "kinds": (BETTER, WORSE, UNDECIDED), "milliseconds": tables.milliseconds}
        if self.sensitivity:
            figure = plot_sensitivity(self.sensitivity, self.sections, self.protocol["tasks"])
            names["sensitivity_plot"] = as_data_uri(figure)
        return pages.get_template("report.html").render(report=self, version=__version__, **names)

    def write(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write ``report.html``, ``report.json``, ``tables.csv``, ``tables.md`` and ``tables.tex``.

        Files of these names that we did not write are replaced only with ``overwrite``.
        """
        paths, own = [Path(folder, name) for name in REPORT_FILES], self._tables()
        texts = [self.to_html(), json.dumps(self.to_dict(), indent=1)]
        texts += [tables.as_csv(own), tables.as_markdown(own), tables.as_latex(own)]
        with claiming(paths, overwrite=overwrite):
            for path, text in zip(paths, texts, strict=True):
                write_text(path, text)

    def __repr__(self) -> str:
        parts = [
            f"{each.title}\n{table([dict(zip(each.header, row, strict=True)) for row in each.cells])}"
            for each in self._tables()
        ]
        parts += [f"Sensitivity of {curve['task']}: {curve['sentence']}" for curve in self.sensitivity]
        return "\n\n".join([*parts, "\n".join([tables.MARKS_NOTE, *self.cautions])])

    def _tables(self) -> list[tables.Table]:
        return [tables.Table(each, self.protocol["tasks"][each["task"]], self.timings) for each in self.sections]


def _sentence(verdicts: dict[str, Any]) -> str:
    relations = {BETTER: "better than", WORSE: "worse than", UNDECIDED: "not distinguishable from"}
    clauses = [
        f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} {relation} {verdicts['baseline']}"
        for verdict, relation in relations.items()
        if (names := verdicts[verdict])
    ]
    return f"By {verdicts['metric']}, {'; '.join(clauses)}." if clauses else "There is nothing to compare."


def _faults_sentence(section: dict[str, Any]) -> str:
    """No one fault stands for the diagnosis, so it names each in which a detector differs from the baseline."""
    clauses = []
    for row in (row for row in section["rows"] if row["detector"] not in CONTROLS):
        differences = [
            f"{word} {fault}"
            for verdict, word in ((WORSE, "more"), (BETTER, "less"))
            for fault, figure in row["figures"].items()
            if figure.get("verdict") == verdict
        ]
        if differences:
            clauses.append(f"{row['detector']} has {', '.join(differences).replace('less gaps', 'fewer gaps')}")
    return f"Beside {section['baseline']}, {'; '.join(clauses) or 'no detector can be shown to differ in any fault'}."
