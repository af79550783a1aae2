"""Batching our results in a `torch.utils.data.DataLoader`, whose default knows no dataclasses."""

import sys
from abc import ABC
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from crispflow.types.errors import InputError

# Their arrays have another length for every image.
_RAGGED = ("ClassScores", "Contours", "Hierarchy", "Matches", "Objects", "Proposals")


class Batch(dict[str, Any]):
    """The fields of several results, by key or as attributes. A dictionary is what ``pin_memory`` looks into."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class _Result(ABC):  # noqa: B024
    """To `isinstance`, the base of all our dataclasses, so that one entry in torch's table serves them all."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return is_dataclass(other) and other.__module__.startswith("crispflow.")


def register_collation() -> None:
    """Extend torch's ``default_collate`` as its manual says, if torch is loaded. It is too slow to import for this."""
    table = getattr(sys.modules.get("torch.utils.data._utils.collate"), "default_collate_fn_map", None)
    if table is not None:
        table.setdefault(_Result, lambda results, **_: _collate(results, type(results[0]).__name__))


def _collate(values: Sequence[Any], name: str) -> Any:
    """Arrays are stacked into tensors, and results become a `Batch`. All else stays a list, or None if all are."""
    from torch.utils.data import default_collate

    first = values[0]
    if any(type(value) is not type(first) for value in values) or type(first).__name__ in _RAGGED:
        return list(values)
    if isinstance(first, _Result):
        by_field = {field.name: [getattr(value, field.name) for value in values] for field in fields(first)}  # type: ignore[arg-type]
        return Batch({key: _collate(column, f"{name}.{key}") for key, column in by_field.items()})
    if isinstance(first, tuple) and first and isinstance(first[0], np.ndarray):
        return tuple(_collate(column, name) for column in zip(*values, strict=True))
    if isinstance(first, np.ndarray):
        for index, value in enumerate(values):
            if value.shape != first.shape:
                shapes = f"{first.shape} in item 0 but {value.shape} in item {index}"
                raise InputError(f"sizes differ: {name} is {shapes}; resize the images, or pass collate_fn=list")
        return default_collate(list(values))
    return None if first is None else list(values)


register_collation()
