"""A whole comparison, from detectors and folders to the report."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crispflow.comparison import statistics
from crispflow.comparison.cases import Case
from crispflow.comparison.charts import charts, drawn_chart
from crispflow.comparison.contenders import Contender, enlist, line_ups
from crispflow.comparison.gallery import exhibits
from crispflow.comparison.gathering import Folders, gather
from crispflow.comparison.measuring import SAMPLE, Profile, measure, profile, task_settings
from crispflow.comparison.overlap import cautions
from crispflow.comparison.pooling import sections
from crispflow.comparison.report import Report
from crispflow.comparison.tasks import TASKS
from crispflow.edges.detector import Detector
from crispflow.eval.scores import plain
from crispflow.io.cache import Cache
from crispflow.io.files import PathLike
from crispflow.ops.executors import Progress, spread
from crispflow.types import InputError, IntensityRange, choose
from crispflow.types.errors import printable
from crispflow.types.intensities import as_intensity_range
from crispflow.types.label_coding import Void

LineUps = Mapping[Case, Sequence[Contender]]

_CALIBRATION = (
    f"Each detector runs at the automatic edge scale, which is the uncalibrated figure, and at a few fixed ones that "
    f"suit the strength of its first {SAMPLE} maps. The items are dealt into {statistics.FOLDS} folds, a sequence "
    "staying whole, and each is scored at the scale that is best on the other folds."
)
_INTERVALS = (
    f"An interval is the difference, give or take Student's t times its standard error over {statistics.RESAMPLES} "
    "paired resamples of whole sequences or images. Of twenty true ties, about one will be called better or worse."
)


def compare(
    detectors: Mapping[str, Any] | Sequence[str],
    *,
    bsds: Folders = None,
    sintel: Folders = None,
    middlebury: Folders = None,
    kitti: Folders = None,
    voc: Folders = None,
    sbd: Folders = None,
    own: Folders = None,
    output: PathLike | None = None,
    baseline: str | None = None,
    tasks: Sequence[str] | None = None,
    split: str | None = None,
    limit: int | None = None,
    void: Void = "auto",
    intensity_range: IntensityRange = None,
    device: str = "auto",
    precision: str = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Report:
    """Score detectors on every task that the data can judge, with all else the same for each.

    Args:
        detectors: by name: detectors, functions, torch modules, or anything that ``--detector`` takes.
        bsds: a data set in its official layout, or a list of them; the next five likewise.
        own: a folder with ``images``, and truth in any of ``boundaries``, ``regions``, ``objects`` and ``flow``.
        output: a folder for the report's files and for the cache, from which a later run goes on.
        baseline: the name that the others are set against; by default the first.
        tasks: some of boundaries, crispness, regions, flow, proposals, refinement and semantic.
        split: of VOC and SBD; by default ``val``.
        limit: only the first so many items of each data set.
        void: the label that object masks ignore; by default 255, unless a set's masks are black and white.
        intensity_range: the values of deep images that become black and white, or ``"auto"`` for each item's own.
        executor: runs the items in place of this machine's threads. Its workers must see the same files.
        progress: called with the number of items done and in all.
    """
    intensity_range = as_intensity_range(intensity_range)
    folders = {"bsds": bsds, "sintel": sintel, "middlebury": middlebury, "kitti": kitti, "voc": voc, "sbd": sbd}
    cases = _of_tasks(gather(folders | {"own": own}, split, limit, void), tasks)
    cases = [replace(case, intensity_range=intensity_range) for case in cases]
    contenders = enlist(detectors, device=device, precision=precision)
    identities = {contender.name: contender.identity for contender in contenders}
    choose(identities, baseline := baseline or contenders[0].name, "baseline")
    cache = Cache(None if output is None else Path(output) / "cache")
    if cache.folder:
        cache.folder.mkdir(parents=True, exist_ok=True)
    entrants = dict(zip(cases, line_ups(contenders, cases), strict=True))

    profiles = _profiles(contenders, entrants, cache, executor)
    jobs = [(case, entrants[case], _scales(case, entrants[case], profiles), cache) for case in cases]
    outcomes = dict(zip(cases, spread(lambda job: measure(*job), jobs, executor, progress), strict=True))
    failures = [{"dataset": c.dataset, "name": c.name, "cause": o.failure} for c, o in outcomes.items() if o.failure]
    if len(failures) == len(cases):
        raise InputError(f"every item failed, the first being {failures[0]['name']}: {failures[0]['cause']}")
    tables = plain(list(sections([pair for pair in outcomes.items() if not pair[1].failure], profiles, baseline)))

    wanted = printable(list(charts(tables, list(identities))))
    plots = {chart["title"]: cache.json(chart, partial(drawn_chart, chart)) for chart in wanted}
    gallery = spread(lambda exhibit: exhibit.draw(cache), list(exhibits(tables, entrants)), executor)
    timings = {
        "seconds_an_image": _speeds(contenders, cases, profiles),
        "work": sum(o.seconds for o in outcomes.values()),
    }
    warned = list(cautions(contenders, cases))
    protocol = _protocol(tables, {"limit": limit, "void": void, "intensity_range": intensity_range})
    parts = [plain(identities), tables, protocol, warned, failures, timings, plots, gallery]
    report = Report(*printable(parts))
    if output is not None:
        report.write(output)
    return report


def _of_tasks(cases: Sequence[Case], tasks: Sequence[str] | None) -> list[Case]:
    for task in tasks or ():
        choose(TASKS, task, "task")
        if not any(task in case.tasks for case in cases):
            raise InputError(f"none of the data sets has truth for the task {task!r}")
    chosen = (replace(case, tasks=tuple(task for task in case.tasks if task in (tasks or TASKS))) for case in cases)
    return [case for case in chosen if case.tasks]


def _profiles(
    contenders: Sequence[Contender], entrants: LineUps, cache: Cache, executor: Executor | None
) -> dict[tuple[str, str], Profile]:
    """By kind of item and name. They are made one after another, so that the timings are quiet ones."""
    samples: dict[tuple[str, str], list[tuple[Contender, Case]]] = {}
    for name in (contender.name for contender in contenders):
        for case, line_up in entrants.items():
            for contender in (each for each in line_up if each.name == name):
                samples.setdefault((case.kind, name), []).append((contender, case))
    look = partial(profile, cache=cache)
    return {key: spread(look, [sample[: 4 * SAMPLE]], executor)[0] for key, sample in samples.items()}


def _scales(
    case: Case, line_up: Sequence[Contender], profiles: Mapping[tuple[str, str], Profile]
) -> dict[tuple[str, str], list[float | None]]:
    """What to run on an item. Edges by category are for those who have them, and then for the controls too."""
    own = {contender.name: profiles[case.kind, contender.name] for contender in line_up}
    semantic = [name for name, each in own.items() if each.has_classes]
    semantic += [contender.name for contender in line_up if semantic and contender.source is None]
    return {(task, n): own[n].scales(task) for task in case.tasks for n in (semantic if task == "semantic" else own)}


def _speeds(
    contenders: Sequence[Contender], cases: Sequence[Case], profiles: Mapping[tuple[str, str], Profile]
) -> dict[str, dict[str, float]]:
    firsts = {kind: next(case.dataset for case in cases if case.kind == kind) for kind, _ in profiles}
    names = [contender.name for contender in contenders if isinstance(contender.source, Detector)]
    return {name: {dataset: profiles[kind, name].seconds for kind, dataset in firsts.items()} for name in names}


def _protocol(tables: Sequence[dict[str, Any]], options: dict[str, Any]) -> dict[str, Any]:
    tasks = {
        task: {"method": TASKS[task].method, "calibrated": bool(TASKS[task].factors), "pipeline": task_settings(task)}
        for task in (section["task"] for section in tables)
    }
    return plain({"calibration": _CALIBRATION, "intervals": _INTERVALS, **options, "tasks": tasks})
