"""A whole comparison, from detectors, data sets and tasks to the report."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from crispflow.comparison import statistics
from crispflow.comparison.datasets import DatasetSpec, ReadOptions, open_datasets
from crispflow.comparison.detectors import CONTROLS, EdgeSource, find_maps, open_detectors, sources_of
from crispflow.comparison.gallery import Example, examples
from crispflow.comparison.items import Dataset, Item
from crispflow.comparison.planning import SAMPLE, plan_scales, time_detectors
from crispflow.comparison.plots import draw_plot, report_plots
from crispflow.comparison.pooling import Section, sections
from crispflow.comparison.report import REPORT_FILES, Report
from crispflow.comparison.running import ItemResult, Scales, run_item
from crispflow.comparison.sensitivity import LEVELS, run_spoiled, sensitivity_curves
from crispflow.comparison.task import Plot, Task, describe_task
from crispflow.comparison.tasks import TaskSpec, open_tasks
from crispflow.comparison.tasks.diagnosis import shift_cautions
from crispflow.comparison.training_overlap import training_cautions
from crispflow.eval.scores import plain
from crispflow.io.cache import Cache
from crispflow.io.files import PathLike
from crispflow.io.outputs import require_folder, require_writable
from crispflow.ops.executors import Progress, spread
from crispflow.types import InputError, IntensityRange, choose
from crispflow.types.errors import printable
from crispflow.types.intensities import as_intensity_range
from crispflow.types.label_coding import Void

Folders = PathLike | Sequence[PathLike] | None

_RULES = {
    "calibration": "Each detector runs at the automatic edge scale, which is the uncalibrated figure, and at a few "
    f"fixed ones that suit the strength of its first {SAMPLE} maps. The items are split into {statistics.FOLDS} folds, "
    "a sequence staying whole, and each is scored at the scale that is best on the other folds.",
    "intervals": "An interval is the difference, give or take Student's t times its standard error over "
    f"{statistics.RESAMPLES} paired bootstrap resamples of whole sequences or images. Intervals are not corrected.",
    "correction": "Verdicts use Holm's correction at 5 %. The family is one column of one table: all detectors against "
    "the baseline, on one metric and data set. Each control is tested alone. Nothing is corrected across columns.",
    "timing": f"A time is the detector's median over a data set's first {SAMPLE} images, with no other part of the "
    "comparison running. It is cached like any result.",
}
_SENSITIVITY = (
    "The maps of {} are spoiled by known amounts, and each task runs on them at the automatic edge scale. Bands and "
    "verdicts are against the unspoiled maps, with Holm's correction over a task's twelve levels. Where the diagnosis "
    "ran, a fault is plotted as it measured it, and each detector is a dot at its own fault and uncalibrated score."
)


def compare(
    detectors: Mapping[str, Any] | Sequence[str],
    *,
    datasets: Sequence[DatasetSpec] | None = None,
    tasks: Sequence[TaskSpec] | None = None,
    bsds: Folders = None,
    sintel: Folders = None,
    middlebury: Folders = None,
    kitti: Folders = None,
    voc: Folders = None,
    sbd: Folders = None,
    own: Folders = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    baseline: str | None = None,
    sensitivity: bool = False,
    tolerance: float | None = None,
    coarse: PathLike | None = None,
    split: str | None = None,
    limit: int | None = None,
    void: Void = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    intensity_range: IntensityRange = None,
    device: str = "auto",
    precision: str = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Report:
    """Score detectors on every task that the data has ground truth for, with all else the same for each.

    Args:
        detectors: by display name: detectors, functions, torch modules, or anything that ``--detector`` takes.
        datasets: each a `Dataset`, ``"module:object"``, ``"name=folder"``, ``(name, folder)``, or a name alone for
            its usual folder under ``$CRISPFLOW_DATA``. The names are the keywords below, ``pairs`` and ``coco``.
        tasks: each a `Task`, ``"module:object"``, or a built-in one's name. By default, all built-in ones that apply.
        bsds: a data set in its official layout, or a list of them; the next five likewise.
        own: a folder with ``images``, beside any of ``boundaries``, ``regions``, ``objects`` and ``flow``.
        output: a folder for the report's files and for the cache, from which a later run goes on.
        overwrite: replace files of the report's names that we did not write.
        baseline: the name that the others are set against; by default the first.
        sensitivity: also spoil the baseline's maps in four ways, by three amounts each, and score every task on those.
        tolerance: the matching distance of ``boundaries`` and ``crispness``, as a share of the diagonal (0.0075).
        coarse: a folder of a network's masks for ``refinement``, which otherwise refines shrunken ground truth.
        split: of VOC and SBD; by default ``val``.
        limit: only the first so many items of each data set.
        void: the label that object masks ignore; by default 255, unless a set's masks are black and white.
        soft: whether grey masks are soft, or hold labels; by default decided once for each set.
        colours: what the colours of masks mean, as in `read_labels`.
        intensity_range: the values of deep images that become black and white, or ``"auto"`` for each item's own.
        executor: runs the items in place of this machine's threads. Its workers must see the same files.
        progress: called with the number of items done and in all.
    """
    intensity_range = as_intensity_range(intensity_range)
    if output is not None:
        require_folder(Path(output))
        require_writable([Path(output, name) for name in REPORT_FILES], overwrite=overwrite)
    cache = Cache(None if output is None else Path(output) / "cache")
    options = {name: value for name, value in {"tolerance": tolerance, "coarse": coarse}.items() if value is not None}
    folders = {"bsds": bsds, "sintel": sintel, "middlebury": middlebury, "kitti": kitti, "voc": voc, "sbd": sbd}
    specs = [*_folder_specs(folders | {"own": own}), *_as_list(datasets, str | Dataset)]

    # What to run.
    all_tasks = open_tasks(tasks, options | {"void": void, "soft": soft, "colours": colours})
    all_sets = open_datasets(specs, ReadOptions(split, void, soft, colours), limit)
    items = [
        replace(item, dataset=dataset.name, intensity_range=intensity_range, cache=cache.folder)
        for dataset in all_sets
        for item in dataset.items
    ]
    own_items = [[item for item in items if task.applies_to(item)] for task in all_tasks]
    all_tasks = [task.for_items(own) if own else task for task, own in zip(all_tasks, own_items, strict=True)]
    item_tasks = _tasks_by_item(items, all_tasks, are_named=bool(tasks))
    used_tasks = [task for task in all_tasks if any(map(task.applies_to, items))]
    _require_used(options, used_tasks)
    is_remote = not (executor is None or isinstance(executor, ThreadPoolExecutor))
    sources = open_detectors(detectors, device=device, precision=precision, remote=is_remote)
    # Workers resolve the device and the precision, so they are the ones to say what runs.
    identities = dict(spread(lambda source: (source.name, source.identity), sources, executor))
    choose(identities, baseline := baseline or sources[0].name, "baseline")
    if sensitivity and baseline in CONTROLS:
        raise InputError(f"a sensitivity study spoils the baseline's maps, so expected a detector, got {baseline!r}")
    if sensitivity and all(task.needs_classes or task.name == "diagnosis" for task in used_tasks):
        raise InputError("a sensitivity study needs a task besides diagnosis and those on edges by category")
    maps = find_maps(sources, item_tasks)
    item_sources = {item: sources_of(item, sources, maps) for item in item_tasks}
    if cache.folder:
        cache.folder.mkdir(parents=True, exist_ok=True)

    # Run it.
    seconds = time_detectors(item_tasks, item_sources, executor)
    scales = plan_scales(item_tasks, item_sources, executor)
    jobs = [(item, item_tasks[item], item_sources[item], scales) for item in item_tasks]
    results = dict(zip(item_tasks, spread(lambda job: run_item(*job), jobs, executor, progress), strict=True))
    failures = list(_failures(results))
    tables = plain(
        [each for task in used_tasks for each in sections(task, results, list(identities), scales, baseline)]
    )
    if failures and not tables:
        first = failures[0]
        raise InputError(f"every item failed, the first being {first['name']} in {first['tasks'][0]}: {first['cause']}")
    curves = []
    if sensitivity:
        originals = {item: source for item, own in item_sources.items() for source in own if source.name == baseline}
        spoiled = run_spoiled(item_tasks, originals, executor, progress)
        curves = plain(list(sensitivity_curves(used_tasks, spoiled)))
        failures += [failure for failure in _failures(spoiled) if failure["cause"].startswith(tuple(LEVELS))]

    # Report it.
    scored = [task for task in used_tasks if any(section["task"] == task.name for section in tables)]
    timings = {"seconds_an_image": seconds, "work": sum(result.seconds for result in results.values())}
    charts = _drawn(list(report_plots(scored, tables, timings)), list(identities), cache)
    gallery = spread(Example.draw, list(_examples(scored, tables, item_sources)), executor)
    used_sets = [dataset for dataset in all_sets if any(item.dataset == dataset.name for item in item_tasks)]
    cautions = [
        *training_cautions(sources, used_sets),
        *(caution for task in scored for caution in task.cautions(used_sets)),
        *(caution for dataset in used_sets for caution in dataset.cautions),
        *(caution for each in maps.values() for caution in each.cautions(is_limited=limit is not None)),
        *_map_warnings(results),
        *shift_cautions(tables),
        *_left_out(used_tasks if tasks else [], scales, [] if tasks else all_sets, used_sets),
        *(f"No pictures of {each['task']} on {each['item']}: {each['error']}" for each in gallery if "error" in each),
    ]
    gallery = [example for example in gallery if "error" not in example]
    settings: dict[str, Any] = {"limit": limit, "void": void, "soft": soft, "intensity_range": intensity_range}
    settings |= {"sensitivity": _SENSITIVITY.format(baseline)} if sensitivity else {}
    protocol = plain({**_RULES, **settings, "tasks": {task.name: describe_task(task) for task in scored}})
    parts = [plain(identities), tables, protocol, cautions, failures, timings, charts, gallery, curves]
    report = Report(*printable(parts))
    if output is not None:
        report.write(output, overwrite=overwrite)
    return report


def _as_list(value: Any, single: Any) -> list[Any]:
    return [value] if isinstance(value, single) else list(value or ())


def _folder_specs(folders: Mapping[str, Folders]) -> list[DatasetSpec]:
    return [(name, Path(folder)) for name, given in folders.items() for folder in _as_list(given, str | os.PathLike)]


def _tasks_by_item(items: Sequence[Item], tasks: Sequence[Task], are_named: bool) -> dict[Item, list[Task]]:
    """The tasks that apply to each item that has any. A task that the user named must apply to some item."""
    for task in tasks if are_named else ():
        if not any(map(task.applies_to, items)):
            needs = f", which needs {' and '.join(task.needs)}" if task.needs else ""
            raise InputError(f"none of the data sets has ground truth for the task {task.name!r}{needs}")
    by_item = {item: [task for task in tasks if task.applies_to(item)] for item in items}
    if not any(by_item.values()):
        raise InputError(f"no built-in task uses the ground truth {list(items[0].ground_truth)}; pass one of your own")
    return {item: own for item, own in by_item.items() if own}


def _require_used(options: Mapping[str, Any], tasks: Sequence[Task]) -> None:
    for name in options:
        if not any(hasattr(task, name) for task in tasks):
            raise InputError(f"{name} is an option of none of the tasks: {', '.join(task.name for task in tasks)}")


def _failures(results: Mapping[Item, ItemResult]) -> Iterator[dict[str, Any]]:
    """One entry for each item and cause."""
    for item, result in results.items():
        for cause in dict.fromkeys(result.failures.values()):
            tasks = [task for task, own in result.failures.items() if own == cause]
            yield {"dataset": item.dataset, "name": item.name, "tasks": tasks, "cause": cause}


def _map_warnings(results: Mapping[Item, ItemResult]) -> Iterator[str]:
    """One sentence for each detector and fault, with the first item that shows it."""
    for detector, message in sorted(set().union(*(result.warnings for result in results.values()))):
        first, *others = (item for item, result in results.items() if (detector, message) in result.warnings)
        more = f" and {len(others)} more" if others else ""
        yield f"{detector}, on {first.name} of {first.dataset}{more}: {message}"


def _left_out(
    tasks: Sequence[Task], scales: Scales, datasets: Sequence[Dataset], used: Sequence[Dataset]
) -> Iterator[str]:
    """Cautions about the tasks and data sets that were asked for but could not be used."""
    for task in tasks:
        if not any(name == task.name for name, _ in scales):
            yield f"The task {task.name} was left out, since no detector gives edges by category."
    for name in sorted({dataset.name for dataset in datasets} - {dataset.name for dataset in used}):
        yield f"The data set {name} was left out, since no task uses its ground truth."


def _drawn(plots: Sequence[Plot], detectors: Sequence[str], cache: Cache) -> dict[str, str]:
    names = printable(list(detectors))
    drawable = [Plot(**printable(vars(plot))) for plot in plots]
    return {plot.title: cache.json([plot, names], partial(draw_plot, plot, names)) for plot in drawable}


def _examples(
    tasks: Sequence[Task], tables: Sequence[Section], sources: Mapping[Item, Sequence[EdgeSource]]
) -> Iterator[Example]:
    for task in tasks:
        yield from examples(task, next(section for section in tables if section["task"] == task.name), sources)
