"""What a task is: the ground truth that it needs, how it runs on an item, its metrics, and its pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass, replace
from types import NoneType
from typing import Any, ClassVar, Self

import numpy as np

from crispflow.comparison.items import Dataset, Item
from crispflow.eval.scores import ratio
from crispflow.io.cache import describe
from crispflow.types import InputError, as_array
from crispflow.types.stages import declares

# One item's statistics: for each one, for each class (or "" if it has none), a vector that is summed over items.
Sums = dict[str, dict[str, np.ndarray]]
# The rows of a report by task and data set, and then by detector.
Rows = Mapping[tuple[str, str], Mapping[str, dict[str, Any]]]


def mean(totals: np.ndarray, column: int = 0) -> np.ndarray:
    """The mean from ``(..., D)`` totals: one column divided by the last, which holds the count."""
    return ratio(totals[..., column], totals[..., -1])


@dataclass(frozen=True)
class Metric:
    """A column of the report: by default, the mean over items of the number that `Task.run` gives under its key.

    A pooled figure, such as ODS, is a function of counts summed over items. Either way a bootstrap resample is a
    weighted sum, and no item runs again.

    Attributes:
        title: its heading.
        statistic: the key of `Task.run`'s result that it is computed from; by default its own key in `Task.metrics`.
        pool: maps ``(..., D)`` totals to ``(...)`` figures. Classes, if the statistic has any, are then averaged.
        is_geometric: detectors are compared by the ratio of the figures, not by their difference.
    """

    title: str
    higher_is_better: bool = True
    _: KW_ONLY
    statistic: str = ""
    pool: Callable[[np.ndarray], np.ndarray] = mean
    is_geometric: bool = False

    def pooled(self, totals: np.ndarray) -> np.ndarray:
        """``(B,)`` figures from ``(B, classes, D)`` totals; NaN where there is nothing to measure."""
        if totals.size == 0:
            return np.full(len(totals), np.nan)
        by_class = self.pool(totals)
        return ratio(np.nansum(by_class, axis=1), np.count_nonzero(~np.isnan(by_class), axis=1))


@dataclass(frozen=True)
class Plot:
    """A plot of the report as plain data. ``lines`` has each detector's x and y values.

    ``intervals`` has, for any of those detectors, the two ends of a bar through each of its points.
    """

    title: str
    x_title: str
    y_title: str
    lines: dict[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    _: KW_ONLY
    markers: bool = False
    log_x: bool = False
    iso_f: bool = False
    intervals: dict[str, Sequence[tuple[float, float]]] = field(default_factory=dict)


def interval_of(figure: Mapping[str, Any]) -> tuple[float, float]:
    """A figure's paired interval, round its value. It holds the baseline's value if the difference may be zero."""
    if figure.get("low") is None or figure.get("high") is None:
        return figure["value"], figure["value"]
    baseline = figure["value"] - figure["difference"]
    return baseline + figure["low"], baseline + figure["high"]


class Task:
    """One job that edges are judged by. Subclass it, set ``name``, ``needs`` and ``metrics``, and write `run`.

    Attributes:
        name: unique in a comparison.
        needs: the kinds of ground truth that an `Item` must have.
        metrics: by key. The first is the headline: it decides the edge scale and which items are shown.
        every_frame: ``edges`` is then a list, with an `EdgeMap` for each of ``item.frames``.
        needs_classes: only the detectors that give edges by category take part.
    """

    name: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    metrics: ClassVar[Mapping[str, Metric]]
    every_frame: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = False

    def run(self, item: Item, edges: Any) -> Mapping[str, Any]:
        """The item's statistics by key, given the `EdgeMap` of ``item.image``.

        Each is a number, which is averaged over items; a vector, which is summed for `Metric.pool`; or a dict of
        either by class. An empty dict means that there is nothing to measure. If this raises or gives NaN, the item
        is listed under the report's failures, and left out of this task for every detector.
        """
        raise NotImplementedError(f"{type(self).__name__} has no method run")

    def pictures(self, item: Item, edges: Any) -> Mapping[str, Any]:
        """Images by title, shown beside the edges for the items on which the detectors differ most."""
        return {}

    def true_boundaries(self, item: Item, frame: int) -> np.ndarray:
        """``(H, W)`` in [0, 1]: the ground truth's own edges. Write it to get the control "true boundaries"."""
        raise NotImplementedError

    def ground_truth_picture(self, item: Item) -> np.ndarray | None:
        """What is shown beside the item's image."""
        if not self.has_true_boundaries:
            return None
        return 1 - np.asarray(self.true_boundaries(item, 0), np.float32)

    def applies_to(self, item: Item) -> bool:
        """Whether the item has what the task needs."""
        return all(kind in item for kind in self.needs)

    def for_items(self, items: Sequence[Item]) -> "Task":
        """The task as it is run on these items, once it has paired them with any files of its own."""
        return self

    def curves(self, records: Sequence[Sums]) -> dict[str, Any]:
        """Further entries for a detector's row, from its items' statistics."""
        return {}

    def plots(self, dataset: str, rows: Rows) -> Iterable[Plot]:
        """Its own plots for one data set."""
        return ()

    def cautions(self, datasets: Sequence[Dataset]) -> Iterable[str]:
        """Sentences for the top of the report, about its results on these data sets."""
        return ()

    def cache_key(self, item: Item) -> Any:
        """The task's part of the cache key. It is used only if the task's class declares ``cacheable``."""
        return self

    @property
    def title(self) -> str:
        """Its heading in the report."""
        return self.name

    @property
    def method(self) -> str:
        """A phrase for the report that says what is measured."""
        return ""

    @property
    def has_true_boundaries(self) -> bool:
        """Whether the subclass has written `true_boundaries`."""
        return type(self).true_boundaries is not Task.true_boundaries


@dataclass(frozen=True)
class PipelineTask(Task):
    """A task that runs a pipeline, whose ``edge_scale`` is calibrated for each detector by cross-validation.

    A subclass is a frozen dataclass, and `run` finds ``self.pipeline`` at the scale being tried.

    Attributes:
        pipeline: a dataclass with an ``edge_scale`` and no detector.
        scale_unit: ``peak`` is the scale that brings a detector's strongest edges to 1, and ``cost`` the flow
            pipeline's automatic one.
        scale_factors: the multiples of that unit to try, besides the automatic scale.
    """

    pipeline: Any
    scale_unit: ClassVar[str] = "peak"
    scale_factors: ClassVar[tuple[float, ...]] = (0.25, 1, 4)

    def with_edge_scale(self, scale: float | None) -> Self:
        """A copy whose pipeline has this scale; None is the automatic one."""
        return replace(self, pipeline=replace(self.pipeline, edge_scale=scale))


def at_scale(task: Task, scale: float | None) -> Task:
    """The task at an edge scale, if it has one."""
    return task.with_edge_scale(scale) if isinstance(task, PipelineTask) else task


def describe_task(task: Task) -> dict[str, Any]:
    """What the report's protocol says of it."""
    pipeline = getattr(task, "pipeline", None)
    return {
        "title": task.title,
        "method": task.method,
        "calibrated": isinstance(task, PipelineTask) and bool(task.scale_factors),
        "pipeline": _settings(pipeline),
        "metrics": {
            key: {"title": metric.title, "higher_is_better": metric.higher_is_better}
            for key, metric in task.metrics.items()
        },
    }


def _settings(value: Any) -> Any:
    """Every option and weights checksum of a pipeline. A user's stage is given by its name."""
    if callable(value) and not declares(value, "cacheable"):
        return getattr(value, "__qualname__", type(value).__qualname__)
    if is_dataclass(value) and not hasattr(value, "identity"):
        return [type(value).__qualname__, {each.name: _settings(getattr(value, each.name)) for each in fields(value)}]
    if isinstance(value, tuple | list):
        return [_settings(entry) for entry in value]
    is_described = callable(value) or isinstance(value, int | float | np.ndarray | NoneType)
    return describe(value) if is_described else str(value)


def as_sums(task: Task, result: Any) -> Sums:
    """Validate what `Task.run` returned, and keep the statistics that the task's metrics use."""
    if not isinstance(result, Mapping):
        raise InputError(f"expected the task to return a dict of statistics, got {type(result).__name__}")
    sums = {}
    for statistic in dict.fromkeys(metric.statistic or key for key, metric in task.metrics.items()):
        if statistic not in result:
            raise InputError(f"the task returned no {statistic!r}, only {list(result)}")
        value = result[statistic]
        by_class = value if isinstance(value, Mapping) else {"": value}
        sums[statistic] = {str(label): _as_vector(statistic, values) for label, values in by_class.items()}
    return sums


def _as_vector(statistic: str, values: Any) -> np.ndarray:
    array = as_array(values, repr(statistic))
    if not np.isfinite(array).all():
        raise InputError(f"the task returned NaN or an infinite value for {statistic!r}")
    return np.array([array, 1], float) if array.ndim == 0 else array.ravel()


def stack(task: Task, key: str, records: Sequence[Sums]) -> np.ndarray:
    """``(N, classes, D)``: the items' statistic for the metric ``key``, with zeros for the classes that one lacks."""
    statistic = task.metrics[key].statistic or key
    by_item = [record[statistic] for record in records]
    classes = sorted({label for by_class in by_item for label in by_class})
    lengths = {len(values) for by_class in by_item for values in by_class.values()}
    if len(lengths) > 1:
        raise InputError(f"the task {task.name!r} returned vectors of lengths {sorted(lengths)} for {statistic!r}")
    zeros = np.zeros(max(lengths, default=0))
    return np.array([[by_class.get(label, zeros) for label in classes] for by_class in by_item], float)
