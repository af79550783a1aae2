"""Scoring a set one item at a time, on all cores, with errors that name the item."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from crispflow.io.label_files import LabelFiles
from crispflow.ops.executors import Progress, spread
from crispflow.types import Annotation, InputError, as_array, naming
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.label_coding import LabelCoding, Void, as_label_values

R = TypeVar("R")


@dataclass(frozen=True)
class Lazy(Sequence[Any]):
    """``[load(source) for source in sources]``, loaded at each use, so that a set need not fit in memory."""

    load: Callable[[Any], Any]
    sources: Sequence[Any]

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Lazy(self.load, self.sources[index])
        return self.load(self.sources[index])


def score_items(
    score: Callable[..., R],
    predictions: Any,
    *truths: Any,
    item_ndim: int,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> tuple[tuple[str, ...], list[R]]:
    """Apply ``score(prediction, *truths)`` to every item. Returns the items' names and the results.

    The columns are whatever `as_columns` takes.
    """
    labels, columns = as_columns(predictions, *truths, item_ndim=item_ndim, names=names)
    return labels, score_columns(score, labels, columns, progress, executor)


def score_columns(
    score: Callable[..., R],
    labels: Sequence[str],
    columns: Sequence[Sequence[Any]],
    progress: Progress | None,
    executor: Executor | None,
) -> list[R]:
    """Apply ``score`` to each row of the columns from `as_columns`, in parallel."""

    def run(job: tuple[str, list[Any]]) -> R:
        inputs = [part[0] for part in job[1]]
        with naming(job[0]):
            return score(*inputs)

    def job(index: int) -> tuple[str, list[Any]]:
        # A lazy column stays lazy, so that the worker that scores an item reads its file.
        return labels[index], [
            c[index : index + 1] if isinstance(c, Lazy | LabelFiles) else [c[index]] for c in columns
        ]

    return spread(run, Lazy(job, range(len(labels))), executor, progress)


def as_columns(
    predictions: Any, *truths: Any, item_ndim: int, names: Sequence[str] | None
) -> tuple[tuple[str, ...], list[Sequence[Any]]]:
    """Normalise a metric's arguments to the items' names and one sequence, or column, per argument.

    The columns are sequences of one length, or mappings with the same keys, or else one item: ``predictions``
    is then an array of up to ``item_ndim`` axes besides unit ones, or a single object such as an `EdgeMap`.
    """
    columns = [predictions, *truths]
    if isinstance(predictions, Mapping):
        names, columns = list(predictions), [_by_key(column, predictions) for column in columns]
    elif _is_one_item(predictions, truths[0] if truths else None, item_ndim):
        columns = [[column] for column in columns]
    columns = [column if hasattr(column, "__getitem__") else list(column) for column in columns]
    count = len(columns[0])
    labels = tuple(f"item {index}" for index in range(count)) if names is None else tuple(map(str, names))
    for what, column in (*(("ground-truth items", column) for column in columns[1:]), ("names", labels)):
        if len(column) != count:
            raise InputError(f"got {count} predictions but {len(column)} {what}")
    if count == 0:
        raise InputError("expected at least one item to score, got none")
    return labels, columns


def coding_of(
    names: Sequence[str], images: Sequence[Any], void: Void = "auto", soft: bool | None = None
) -> LabelCoding:
    """The `LabelCoding` of a column of label images. Errors name the item."""
    if isinstance(images, LabelFiles):
        return images.coding(void, soft)

    def planes() -> Iterator[Any]:
        for index, name in enumerate(names):
            image = images[index]
            with naming(name):
                yield image if isinstance(image, Annotation) else as_label_values(image)

    return LabelCoding.of(planes(), void, soft)


def _is_one_item(predictions: Any, truths: Any, item_ndim: int) -> bool:
    if not hasattr(predictions, "ndim"):
        return not isinstance(predictions, Iterable)
    shape = tuple(predictions.shape)
    if len(shape) <= item_ndim or getattr(truths, "ndim", None) == 2 or isinstance(truths, Annotation):
        return True
    # A picture with its channels last is not a batch of very narrow ones.
    has_channels = item_ndim == 2 and len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4
    return has_channels or (shape[0] == 1 and isinstance(truths, Sized) and len(truths) != 1)


def annotators(truths: Any) -> list[np.ndarray]:
    """One image's ground truth as an ``(H, W)`` array per annotator, from one array, a list or a stack."""
    if isinstance(truths, list | tuple) and truths and np.ndim(truths[0]) >= 2:
        planes = [drop_unit_axes(as_array(plane, "an annotator's ground truth"), 2) for plane in truths]
    else:
        stack = drop_unit_axes(drop_unit_axes(as_array(truths, "the ground truth"), 2), 3)
        planes = list(stack) if stack.ndim == 3 else [stack]
    shapes = [plane.shape for plane in planes]
    if len(set(shapes)) != 1 or len(shapes[0]) != 2:
        raise InputError(f"expected one or more ground-truth maps of one shape (H, W), got {shapes}")
    return planes


def _by_key(column: Any, predictions: Mapping[Any, Any]) -> list[Any]:
    if not isinstance(column, Mapping):
        raise InputError(f"predictions by name need ground truth by name, got {type(column).__name__}")
    for key in (*column, *predictions):
        if key not in predictions or key not in column:
            raise InputError(f"{key}: no {'ground truth' if key in predictions else 'prediction'}")
    return [column[key] for key in predictions]
