"""Text tables of numbers, as programs and spreadsheets write them, and as people type them."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crispflow.types import InputError

_NUMBER = re.compile(r"[-+]?(([.,]?\d[\d.,]*)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
# A spreadsheet's errors, such as #N/A and #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r'((?<!\S)(?!#N/?[AV]|#[A-Z/0]+[!?])[#%]|(?<=\d)#)(?=[^"]*("[^"]*"[^"]*)*$).*')
_SPACED_DECIMALS = re.compile(r"\s*[-+]?\d+(,\d+)? +[-+]?\d")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_UNIT = re.compile(r"[(\[]\D*[)\]]|[ _](px|pixels?)$")
_ROW_NUMBER_NAMES = ("", "id", "idx", "index", "n", "no", "nr", "rank", "unnamed0")
_TOTAL_NAMES = ("total", "totals", "grandtotal", "subtotal", "sum", "mean", "average")
_FORMULA_SIGNS = tuple("=+-@\t\r")


class _Line(NamedTuple):
    number: int
    text: str
    fields: list[str]


@dataclass(frozen=True)
class Table:
    """The rows of a text file, and its columns' names in lower case, without units or punctuation.

    ``width`` is the number of coordinates in a row: four for boxes and matches, and two for points.
    """

    path: Path
    width: int
    names: list[str]
    rows: list[_Line]

    def coordinates(self, layouts: Collection[str]) -> tuple[np.ndarray, str]:
        """``(N, width)`` float64 from the first of ``layouts`` that the header names in full, and that layout.

        With no header, or with a warning for one that fits none, the first columns of numbers are taken
        for the first layout.
        """
        for layout in layouts:
            if _has_columns(self.names, layout):
                return self.numbers(layout.split()), layout
        default = next(iter(layouts))
        return self._parse([self._first_columns(row, default) for row in self.rows], default), default

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """``(N, len(names))`` float64 from the columns of these names."""
        for name in names:
            if self.names.count(name) > 1:
                raise InputError(f"the header names the column {name} twice")
        return self._parse([[self.names.index(name) for name in names]] * len(self.rows), " ".join(names))

    def texts(self, name: str) -> list[str]:
        """The cells of one column."""
        return [_cell(row, self.names.index(name)) for row in self.rows]

    def has_further_coordinates(self) -> bool:
        """Whether there is no header, and a fifth number is too large for a score, so any four might be meant."""
        numbers = ([field for field in row.fields if _NUMBER.fullmatch(field)] for row in self.rows)
        fifths = [own[self.width] for own in numbers if len(own) > self.width]
        return not self.names and any(re.match(r"([2-9]|\d\d)[\d.,]*(e\+?\d+)?$", fifth) for fifth in fifths)

    def _first_columns(self, row: _Line, layout: str) -> range:
        """Where a row's coordinates are, past an indentation, a label or a column of row numbers."""
        first = 0
        while len(row.fields) - first > self.width and self._is_no_coordinate(row, first):
            first += 1
        if row is self.rows[0] and self.names:
            taken = ", ".join(self.names[first : first + self.width])
            message = f"the columns {taken} are taken for {layout}; if that is wrong, name them so in the header"
            warnings.warn(f"{self.path}: {message}", stacklevel=2)
        has_more = len(row.fields) - first > self.width
        if row is self.rows[0] and not self.names and has_more and _counts_rows(self.rows, 3):
            raise InputError(f"the first column seems to count the rows; add a header, such as: id {layout}")
        return range(first, first + self.width)

    def _is_no_coordinate(self, row: _Line, column: int) -> bool:
        if column < len(self.names) and self.names[column] in _ROW_NUMBER_NAMES:
            return True
        # A single row with an empty or mistyped first cell must fail, and not be read one column along.
        deciding = (self.rows[0], self.rows[-1], row) if row.fields[column] or "\t" not in row.text else (row,)
        return not any(_NUMBER.fullmatch(_cell(each, column)) for each in deciding)

    def _parse(self, columns: Sequence[Sequence[int]], expected: str) -> np.ndarray:
        cells = [[_cell(row, column) for column in own] for row, own in zip(self.rows, columns, strict=True)]
        mark = _decimal_mark([cell for own in cells for cell in own])
        values = []
        for row, own in zip(self.rows, cells, strict=True):
            try:
                values.append([_to_float(cell, mark, row) for cell in own])
            except InputError:
                raise
            except ValueError:
                raise InputError(f"line {row.number}: expected {expected}, got {row.text.strip()[:60]!r}") from None
        return np.array(values).reshape(-1, len(expected.split()))


def load_table(path: Path, layouts: Collection[str]) -> Table:
    """Split a UTF-8 file into its header and rows. ``layouts`` are the known sets of names, such as ``x y w h``.

    Fields are separated by spaces, tabs, commas, semicolons or bars. Titles, blank lines, rules, ``#`` and ``%``
    comments and repeats of the header are skipped. A header with known names may be a comment.
    """
    width = len(next(iter(layouts)).split())
    known: list[str] = []
    unknown: list[str] = []
    rows: list[_Line] = []
    skipped: list[_Line] = []
    for number, text in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
        line = _Line(number, text, _fields(_COMMENT.sub("", text), width))
        # Above the header, a single number may be part of a title.
        if _is_row(line.fields, width if known else max(width, 3)):
            rows.append(line)
            continue
        names = [_name(field) for field in _fields(_UNIT.sub("", text.strip(" ").lstrip("#%")), width)]
        has_content = any(character.isalnum() for field in line.fields for character in field)
        if not rows and any(_has_columns(names, layout) for layout in layouts):
            known = names
        elif has_content and rows and names not in (known, unknown):
            rows.append(line)
        elif has_content and not rows:
            skipped.append(line)
            unknown = names if sum(map(bool, names)) >= width else unknown
    while rows and any(_name(field) in _TOTAL_NAMES for field in rows[-1].fields[:2]):
        warnings.warn(f"{path}: line {rows.pop().number} sums up the others, and is left out", stacklevel=2)
    # A row that is too short is no title.
    rows = [line for line in skipped if all(_NUMBER.fullmatch(field) for field in line.fields if field)] + rows
    if skipped and not (rows or known or unknown):
        raise InputError(f"line {skipped[0].number}: expected rows of numbers, got {skipped[0].text.strip()[:60]!r}")
    names = known or unknown
    if not names and rows and _numbers_columns(rows):
        offset = int(not rows[0].fields[0])
        rows = [row._replace(fields=row.fields[offset:]) for row in rows[1:]]
    # R and pandas may leave the column of row numbers out of the header.
    if names and rows and len(rows[0].fields) == len(names) + 1 and _counts_rows(rows, 2):
        names = ["", *names]
    _require_even_rows(rows, names)
    return Table(path, width, names, rows)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_SIGNS) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def _fields(content: str, width: int) -> list[str]:
    """Split at the first separator that gives enough fields. Beside any other, a comma is a decimal mark."""
    for separator in ";\t| " if _SPACED_DECIMALS.match(content) else ";\t|, ":
        if separator == " ":
            content = content.replace("\t", " ").strip()
        elif content.count(separator) < width - 1:
            continue
        fields = next(csv.reader([content], delimiter=separator, skipinitialspace=True), [])
        # A row of two coordinates has enough fields when it is split at a tab inside its name.
        is_tab_in_text = separator == "\t" and not _is_row(fields, 2) and _is_row(content.split(","), width + 1)
        if len(fields) >= width and not is_tab_in_text:
            break
    fields = [field.replace(" ", "") if _SPACED_THOUSANDS.fullmatch(field) else field for field in fields]
    return [field.strip(" \t'\"[](),;") if field[:1] != "," else field for field in fields]


def _is_row(fields: list[str], width: int) -> bool:
    """Whether at most one coordinate is missing or mistyped, so that such a row is reported and not skipped."""
    return sum(_NUMBER.fullmatch(field) is not None for field in fields) >= width - 1


def _name(field: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", field.lower()))


def _has_columns(names: list[str], layout: str) -> bool:
    return set(layout.split()) <= set(names)


def _cell(row: _Line, column: int) -> str:
    return row.fields[column] if column < len(row.fields) else ""


def _counts_rows(rows: list[_Line], least: int) -> bool:
    """Whether there are at least this many rows, and their first fields count up from 0 or 1."""
    firsts = [row.fields[0] for row in rows]
    return len(rows) >= least and any(firsts == [str(start + i) for i in range(len(rows))] for start in (0, 1))


def _numbers_columns(rows: list[_Line]) -> bool:
    """Whether the first row is the header 0, 1, 2, ... that pandas gives an array, and cannot be coordinates."""
    first = rows[0].fields
    numbered = first[1:] if first[0] == "" else first
    above_decimals = len(rows) > 1 and all("." in field for field in rows[1].fields)
    return numbered == [str(column) for column in range(len(numbered))] and (first[0] == "" or above_decimals)


def _require_even_rows(rows: list[_Line], names: list[str]) -> None:
    """A row longer than its header and than other rows has a separator inside a cell, which shifts its columns."""
    lengths = [max((place for place, field in enumerate(row.fields, 1) if field), default=0) for row in rows]
    most = max(len(names), min(lengths, default=0))
    for row, length in zip(rows, lengths, strict=True):
        if names and length > most:
            raise InputError(
                f"line {row.number} has {length} fields, but the header has {len(names)}; "
                "put quotes round a cell that holds the separator"
            )


def _decimal_mark(cells: list[str]) -> str:
    """Infer whether the decimal mark is the point or the comma; empty if the numbers do not show."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    clear = [cell for cell in marked if not _MAYBE_THOUSANDS.fullmatch(cell)]
    # Coordinates are not all in the thousands.
    deciding = clear or (marked if len(marked) == len(cells) else [])
    marks = {max(".,", key=cell.rfind) for cell in deciding}
    return marks.pop() if len(marks) == 1 else ""


def _to_float(cell: str, mark: str, row: _Line) -> float:
    if _MAYBE_THOUSANDS.fullmatch(cell):
        # Semicolons come from locales in which the point groups thousands.
        if not mark and ("," in cell or ";" in row.text):
            whole = re.sub("[.,]", "", cell)
            raise InputError(f"line {row.number}: {cell} may be a fraction or {whole}; write {cell}0 or {whole}")
        if mark and mark not in cell:
            return float(re.sub("[.,]", "", cell))
    elif "." in cell and "," in cell:
        cell = cell.replace(min(".,", key=cell.rfind), "")
    return float(cell.replace(",", "."))
