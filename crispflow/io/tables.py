"""Text tables of numbers, as programs and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.types import InputError

_STARTS_WITH_NUMBER = re.compile(r"[-+]?(\.?\d|nan$|inf$)", re.IGNORECASE)
_SPACED_DECIMALS = re.compile(r"\s*[-+]?\d+(,\d+)? +[-+]?\d")
_FORMULA_SIGNS = tuple("=+-@\t\r")


def load_table(path: Path, columns: Sequence[str]) -> np.ndarray:
    """``(N, len(columns))`` float64 from the first columns of each line; further ones are ignored.

    Fields are separated by spaces, tabs, commas or semicolons (beside the other three, a comma is a
    decimal mark). Blank lines, ``#`` and ``%`` comments and a header are skipped. A header that names all
    of ``columns`` gives their order.
    """
    rows: list[list[float]] = []
    named: list[int] | None = None
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        fields = _fields(line, len(columns))
        filled = [field for field in fields if field]
        if not filled:
            continue
        if not rows and not _STARTS_WITH_NUMBER.match(filled[0]):
            names = [field.lower() for field in fields]
            if set(columns) <= set(names):
                named = [names.index(column) for column in columns]
            continue
        try:
            first = fields.index(filled[0]) if "\t" in line else 0
            rows.append([float(fields[column]) for column in named or range(first, first + len(columns))])
        except (ValueError, IndexError):
            raise InputError(f"line {number}: expected {' '.join(columns)}, got {line.strip()[:60]!r}") from None
    return np.array(rows).reshape(-1, len(columns))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_SIGNS) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def _fields(line: str, count: int) -> list[str]:
    content = re.split("[#%]", line, maxsplit=1)[0].replace('"', "")
    for separator in ";\t" if _SPACED_DECIMALS.match(content) else ";\t,":
        if content.count(separator) >= count - 1:
            return [field.strip().replace(",", ".") for field in content.split(separator)]
    return [field.replace(",", ".") for field in content.split()]
