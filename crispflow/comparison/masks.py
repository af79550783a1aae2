"""The label images of a user's own data set, which are read by one coding whether they are files or arrays."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from crispflow.comparison.items import Dataset
from crispflow.comparison.plugins import calling
from crispflow.io.colour_meanings import Holds
from crispflow.io.files import PathLike
from crispflow.io.label_files import LabelFiles
from crispflow.types import Annotation, InputError, naming
from crispflow.types.label_coding import LabelCoding, Void, as_label_values

_HOLDS: dict[str, Holds] = {"objects": "regions", "classes": "classes"}


def with_annotations(dataset: Dataset, void: Void, soft: bool | None, colours: PathLike | None) -> Dataset:
    """The data set, with what its ``objects`` and its ``classes`` mean decided once for each kind."""
    truths = {item: dict(item.ground_truth) for item in dataset.items}
    for kind, holds in _HOLDS.items():
        # The records of `crispflow.datasets` read their own masks.
        given = {item: item.ground_truth[kind] for item in truths if kind in item and item.source is None}
        paths = {item: value for item, value in given.items() if isinstance(value, str | os.PathLike)}
        files = LabelFiles.of(paths.values(), holds, colours, [item.photograph for item in paths])
        given |= {item: partial(files.read, path, item.photograph) for item, path in paths.items()}
        with naming(dataset.name):
            if len(paths) == len(given):
                coding = files.coding(void, soft)
            else:
                coding = LabelCoding.of(_planes(given.values()), void, soft)
        for item, value in given.items():
            truths[item][kind] = partial(_annotation, value, coding)
    return replace(dataset, items=[replace(item, ground_truth=own) for item, own in truths.items()])


def _loaded(value: Any | Callable[[], Any]) -> Any:
    with calling(value):
        value = value() if callable(value) else value
    return LabelFiles.of([value], "regions")[0] if isinstance(value, str | os.PathLike) else value


def _planes(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        # One that cannot be read is reported when its turn comes.
        with suppress(InputError):
            if not isinstance(labels := _loaded(value), Annotation):
                yield as_label_values(labels)


def _annotation(value: Any, coding: LabelCoding) -> Annotation:
    if isinstance(loaded := _loaded(value), Annotation):
        return loaded
    labels = coding.with_standard_void(loaded)
    return Annotation(labels, labels)
