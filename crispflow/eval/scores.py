"""The base class of all scores, with their text tables and JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crispflow.version import __version__

FORMAT_VERSION = 1

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """A metric's result on a set. An undefined figure is NaN, ``null`` in JSON and ``-`` in a table.

    Attributes:
        protocol: every rule and setting behind the figures.
        names: the items, in the order of the records.
    """

    task: ClassVar[str]

    protocol: dict[str, Any]
    names: tuple[str, ...]

    @property
    def summary(self) -> Row:
        """The headline figures by name."""
        raise NotImplementedError

    @property
    def per_image(self) -> list[Row]:
        """One row per item."""
        raise NotImplementedError

    @property
    def tables(self) -> dict[str, list[Row]]:
        """Every table of the result by name."""
        return {"per_image": self.per_image}

    def to_dict(self) -> Row:
        """The whole result in plain Python types."""
        header = {"format_version": FORMAT_VERSION, "crispflow": __version__, "task": self.task}
        return plain({**header, "items": len(self.names), **self.summary, "protocol": self.protocol, **self.tables})

    def to_json(self) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=1, ensure_ascii=False)

    def __repr__(self) -> str:
        return table([{"figure": name, "value": value} for name, value in self.summary.items()])


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Rows with the same keys as aligned text: the first column to the left, the others to the right."""
    if not rows:
        return "(no rows)"
    lines = [list(rows[0]), *([_cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for first, *rest in lines)


def ratio(numerator: Any, denominator: Any, empty: float = math.nan) -> Any:
    """Element-wise quotient, with ``empty`` where the denominator is zero."""
    defined = np.asarray(denominator) != 0
    return np.where(defined, numerator / np.where(defined, denominator, 1), empty)[()]


def mean(values: Any) -> float:
    """The mean of the values that are not NaN, or NaN if there are none."""
    array = np.asarray(values, np.float64)
    return float(ratio(np.nansum(array), np.count_nonzero(~np.isnan(array))))


def _cell(value: Any) -> str:
    shown = plain(value)
    if shown is None:
        return "-"
    return f"{shown:.4f}" if isinstance(shown, float) else str(shown)


def plain(value: Any) -> Any:
    """Convert numpy values and tuples to JSON's types, with None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return None if isinstance(value, float) and math.isnan(value) else value
