"""Lines of text to rows of cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from crispflow.io.numerals import is_number
from crispflow.types import InputError

# The space stands for any run of white space.
SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT_MARKS = ("#", "%")


class Row(NamedTuple):
    """The cells of a row, and the number of its first line."""

    line: int
    fields: list[str]


def split_rows(lines: Sequence[str], separator: str, skip: int = 0) -> Iterator[Row]:
    """The rows after the first ``skip`` lines. A quoted cell may hold the separator, and line breaks."""
    reader = _reader(lines[skip:], separator)
    start = skip
    for cells in reader:
        stop = skip + reader.line_num
        # A stray quote would take the rows below it into one cell.
        if stop > start + 1:
            try:
                list(_reader(lines[start:stop], separator, strict=True))
            except csv.Error:
                raise InputError(f"line {start + 1} opens a quote that is not closed") from None
        yield Row(start + 1, _cleaned(cells, separator))
        start = stop


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line."""
    return next(split_rows([line], separator)).fields


def _reader(lines: Sequence[str], separator: str, strict: bool = False) -> Any:
    tidied = (" ".join(line.split()) if separator == " " else line for line in lines)
    return csv.reader((line + "\n" for line in tidied), delimiter=separator, skipinitialspace=True, strict=strict)


def _cleaned(cells: list[str], separator: str) -> list[str]:
    """The cells up to a comment that follows a number. Numbers lose the punctuation of a pasted list."""
    cleaned: list[str] = []
    for cell in cells:
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
        if separator == " " and cleaned and is_number(cleaned[-1]) and cell.startswith(COMMENT_MARKS):
            break
        before, *comment = re.split("#| %", cell, maxsplit=1)
        if comment and is_number(before.strip()):
            return [*cleaned, before.strip()]
        bare = cell.lstrip(" '[(").rstrip(" ']),;")
        # In a spreadsheet, (4) is minus four.
        cleaned.append(bare if is_number(bare) and cell != f"({bare})" else cell)
    return cleaned
