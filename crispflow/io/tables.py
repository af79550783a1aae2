"""Text tables of coordinates: which line is the header, which lines are rows, and which columns count.

A file has one separator. Titles may stand above a header with known names. Below it, every line that is not blank,
a rule, a comment or the header again is a row, and is read or refused.
"""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crispflow.io.cells import COMMENT_MARKS, SEPARATORS, Row, split_line, split_rows
from crispflow.io.numerals import decimal_mark, is_number, readings
from crispflow.types import InputError

SCORE_NAMES = ("score", "scores", "confidence", "conf", "probability", "prob")
_ROW_NUMBER_NAMES = ("", "id", "idx", "index", "n", "no", "nr", "rank", "unnamed0")
_TOTAL_NAMES = ("total", "totals", "grandtotal", "subtotal", "sum", "mean", "average")
_EMPTY_CELLS = ("", "px", "pixel", "pixels")
# Rules, a code fence, and the line that tells Excel the separator.
_DECORATIONS = ("---", "===", "___", "+--", ":--", "```", "sep=")
_FORMULA_SIGNS = tuple("=+-@\t\r")
# The like of #N/A, #DIV/0! and #NAME?, in any language.
_SPREADSHEET_ERROR = re.compile(r"#N/?[A-Z]|#\S+[!?]")
# The like of " (px)" or "[mm]" after a name.
_BRACKETED_UNIT = re.compile(r"(?<=\w) *[(\[][^\d,()\[\]]*[)\]]")
# The header is looked for, and the separator chosen, in this many lines.
_FIRST_LINES = 200


class _Header(NamedTuple):
    line: int
    names: list[str]
    separator: str


@dataclass(frozen=True)
class Table:
    """The rows of a text file, and its columns' names in lower case, without units or punctuation; or no names."""

    path: Path
    separator: str
    names: list[str]
    rows: list[Row]

    def coordinates(self, layouts: Collection[str]) -> tuple[np.ndarray, str]:
        """``(N, K)`` float64 from the first of ``layouts`` that the header names in full, and that layout.

        With no header, or with a warning for one of unknown names, the numbers are taken for the first layout.
        """
        if layout := _named_layout(self.names, layouts):
            return self.numbers(layout.split()), layout
        layout = next(iter(layouts))
        columns = self._unknown_columns(layouts) if self.names else self._first_columns(layout)
        return self._parse(columns, layout), layout

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """``(N, len(names))`` float64 from the columns of these names."""
        for name in names:
            if self.names.count(name) > 1:
                raise InputError(f"the header names the column {name} twice")
        return self._parse([[self.names.index(name) for name in names]] * len(self.rows), " ".join(names))

    def texts(self, name: str) -> list[str]:
        """The cells of one column."""
        return [_cell(row, self.names.index(name)) for row in self.rows]

    def _first_columns(self, layout: str) -> list[Sequence[int]]:
        """Each row's columns from its first number on, past any label."""
        width, places = len(layout.split()), [_number_places(row.fields) for row in self.rows]
        most = max(map(len, places), default=width)
        for row, own in zip(self.rows, places, strict=True):
            # With a number fewer than other rows, any of them may be the missing one.
            if len(own) < max(most, width):
                remedy = "put # before a title, or add a header that names the columns"
                raise InputError(
                    f"line {row.line}: expected {max(most, width)} numbers, got {self._text(row)}; {remedy}"
                )
        if most > width and len(self.rows) > 2 and _counts_rows(self.rows):
            raise InputError(f"the first column seems to count the rows; add a header, such as: id {layout}")
        return [range(own[0], own[0] + width) for own in places]

    def _unknown_columns(self, layouts: Collection[str]) -> list[Sequence[int]]:
        """The columns of numbers, if neither their count nor their names suggest another reading."""
        layout, known = next(iter(layouts)), {name for layout in layouts for name in layout.split()}
        places = _number_places(self.rows[0].fields)
        columns = [place for place in places if self.names[place] not in (*_ROW_NUMBER_NAMES, *SCORE_NAMES)]
        taken = [self.names[column] for column in columns]
        if len(taken) != len(layout.split()) or known.intersection(taken):
            raise InputError(f"expected a header that names the columns {layout}, got {', '.join(self.names)}")
        message = f"the columns {', '.join(taken)} are taken for {layout}; if that is wrong, name them so in the header"
        warnings.warn(f"{self.path}: {message}", stacklevel=2)
        return [columns] * len(self.rows)

    def _parse(self, columns: Sequence[Sequence[int]], expected: str) -> np.ndarray:
        cells = [(row, _cell(row, column)) for row, own in zip(self.rows, columns, strict=True) for column in own]
        for row, cell in cells:
            if not is_number(cell):
                raise InputError(f"line {row.line}: expected {expected}, got {self._text(row)}")
        mark, values = decimal_mark([cell for _, cell in cells], self.separator), []
        for row, cell in cells:
            found = readings(cell)
            if mark is None and len(found) == 2 and abs(found["."] - found[","]) > 0:
                whole = re.sub("[.,]", "", cell)
                raise InputError(f"line {row.line}: {cell} may be a fraction or {whole}; write {cell}0 or {whole}")
            values.append(found[mark] if mark in found else found.popitem()[1])
        return np.array(values).reshape(-1, len(expected.split()))

    def _text(self, row: Row) -> str:
        return repr(self.separator.join(row.fields)[:60])


def load_table(path: Path, layouts: Collection[str]) -> Table:
    """Split a UTF-8 file into its header and rows. ``layouts`` are the known sets of names, such as ``x y w h``."""
    width = len(next(iter(layouts)).split())
    lines = path.read_text(encoding="utf-8-sig").split("\n")
    header = _known_header(lines[:_FIRST_LINES], layouts)
    separator = _separator(lines[header.line :][:_FIRST_LINES], width, header.separator)
    _require_titles(lines[: header.line], header, width)
    rows = [row for row in split_rows(lines, separator, header.line) if _has_data(row, header.names)]
    rows = _without_totals(_without_comments(rows, header.names, layouts, separator), path)
    names, rows = (header.names, rows) if header.names else _unknown_header(rows, width, separator)
    # R and pandas may leave the column of row numbers out of the header.
    if names and len(rows) > 1 and len(rows[0].fields) == len(names) + 1 and _counts_rows(rows):
        names = ["", *names]
    if names:
        _require_even_rows(rows, len(names), separator)
    return Table(path, separator, names, rows)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_SIGNS) else cell for cell in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def _known_header(lines: Sequence[str], layouts: Collection[str]) -> _Header:
    """The line that names a layout's columns; line 0 if none does. It may be a comment, as `numpy.savetxt` has it."""
    found = []
    for number, line in enumerate(lines, 1):
        without_units = _BRACKETED_UNIT.sub("", line.strip(" ").lstrip("#%"))
        for separator in SEPARATORS:
            names = [_name(cell) for cell in split_line(without_units, separator)]
            if _named_layout(names, layouts):
                found.append(_Header(number, names, separator))
                break
    # A title or a comment may speak of x and y too.
    found = [header for header in found if not lines[header.line - 1].lstrip().startswith(COMMENT_MARKS)] or found
    return next((header for header in found if header.names == found[-1].names), _Header(0, [], SEPARATORS[0]))


def _separator(lines: Sequence[str], width: int, preferred: str) -> str:
    """The one that gives most lines ``width`` numbers side by side."""

    def fits(line: str, separator: str) -> bool:
        # Split at its commas, 10,5 200,5 would seem to hold the number 5 200.
        places = _number_places(split_line(line.replace(" ", "  ") if separator == "," else line, separator))
        return any(last - first == width - 1 for first, last in zip(places, places[width - 1 :], strict=False))

    return max((preferred, *SEPARATORS), key=lambda separator: sum(fits(line, separator) for line in lines))


def _require_titles(lines: Sequence[str], header: _Header, width: int) -> None:
    for number, line in enumerate(lines, 1):
        cells = split_line(line, header.separator)
        if (
            len(cells) == len(header.names)
            and len(_number_places(cells)) >= width
            and cells[0][:1] not in COMMENT_MARKS
        ):
            raise InputError(f"line {number} is a row, but the header is line {header.line}; put # before a title")


def _has_data(row: Row, names: list[str]) -> bool:
    """False for a blank row, a rule, a row of units, and the header again."""
    if any(map(is_number, row.fields)):
        return True
    filled = [cell for cell in row.fields if cell.strip("[](),;").lower() not in _EMPTY_CELLS]
    return bool(filled) and not filled[0].startswith(_DECORATIONS) and list(map(_name, row.fields)) != names


def _without_comments(rows: list[Row], names: list[str], layouts: Collection[str], separator: str) -> list[Row]:
    """Where the first column is no coordinate, a row may start with a comment's mark too, as ``#1,10,20`` does."""
    if names:
        columns, has_labels = len(names), names[0] not in _named_layout(names, layouts).split()
    else:
        # An unmarked row of numbers, if there is one, shows what rows look like.
        example = next((row.fields for row in sorted(rows, key=_is_marked) if _number_places(row.fields)), [""])
        columns, has_labels = len(example), not is_number(example[0])

    def is_row(cells: list[str]) -> bool:
        is_full, has_numbers = len(cells) == columns and all(cells), any(map(is_number, cells))
        # Spaces split any sentence into cells.
        return is_full and has_numbers and cells[0] not in COMMENT_MARKS if separator == " " else is_full or has_numbers

    return [row for row in rows if not _is_marked(row) or (has_labels and len(row.fields) > 1 and is_row(row.fields))]


def _is_marked(row: Row) -> bool:
    return row.fields[0].startswith(COMMENT_MARKS) and not _SPREADSHEET_ERROR.fullmatch(row.fields[0])


def _without_totals(rows: list[Row], path: Path) -> list[Row]:
    while len(rows) > 1 and any(_name(cell) in _TOTAL_NAMES for cell in rows[-1].fields[:2]):
        warnings.warn(f"{path}: line {rows.pop().line} sums up the others, and is left out", stacklevel=2)
    return rows


def _unknown_header(rows: list[Row], width: int, separator: str) -> tuple[list[str], list[Row]]:
    """The names in the first row, if it has a different one for each column, and the rows that remain."""
    if len(rows) < 2:
        return [], rows
    first, second = rows[0].fields, rows[1].fields
    names = list(map(_name, first))
    # pandas numbers the columns of an array. Without its index, only the decimals below tell that from a row.
    numbering = [str(column) for column in range(len(first))]
    if first == ["", *numbering[:-1]]:
        return [], [Row(row.line, row.fields[1:]) for row in rows[1:]]
    is_numbered = first == numbering and separator != " " and all("." in cell for cell in second)
    is_named = not _number_places(first) and len(set(names) - {""}) >= width and len(_number_places(second)) >= width
    return (names, rows[1:]) if is_numbered or is_named else ([], rows)


def _require_even_rows(rows: list[Row], count: int, separator: str) -> None:
    """A separator inside a cell shifts the columns after it, and so does an empty cell between spaces."""
    least = min(count, max((len(row.fields) for row in rows), default=0)) if separator == " " else 0
    for row in rows:
        surplus = "".join(row.fields[count:])
        is_long = surplus and not surplus.startswith(COMMENT_MARKS)
        if is_long or len(row.fields) < least:
            remedy = "; put quotes round a cell that holds the separator" if is_long else ""
            raise InputError(f"line {row.line} has {len(row.fields)} fields, but the header has {count}{remedy}")


def _named_layout(names: list[str], layouts: Collection[str]) -> str:
    present = set(names)
    return next((layout for layout in layouts if present.issuperset(layout.split())), "")


def _name(cell: str) -> str:
    return re.sub(r"[ _](px|pixels?)$|[\W_]", "", _BRACKETED_UNIT.sub("", cell.lower()))


def _cell(row: Row, column: int) -> str:
    return row.fields[column] if column < len(row.fields) else ""


def _number_places(cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if is_number(cell)]


def _counts_rows(rows: list[Row]) -> bool:
    """Whether the rows' first cells count up from 0 or 1."""
    firsts = [row.fields[0] for row in rows]
    return any(firsts == [str(start + index) for index in range(len(rows))] for start in (0, 1))
