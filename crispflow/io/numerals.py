"""Numbers as programs and spreadsheets spell them: ``1234.5``, ``1,234.5``, ``1.234,5`` and ``1 234,5``."""

import re
from collections.abc import Sequence


def _spelling(mark: str, between_thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d?\d?([{between_thousands}]\d\d\d)+"
    decimal = rf"({whole})([{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+]?(({decimal})(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


_SPELLINGS = {".": _spelling(".", ", "), ",": _spelling(",", ". ")}
_TO_PYTHON = {".": str.maketrans("", "", ", "), ",": str.maketrans(",", ".", ". ")}


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return bool(_SPELLINGS["."].fullmatch(cell) or _SPELLINGS[","].fullmatch(cell))


def readings(cell: str) -> dict[str, float]:
    """The cell's value with each decimal mark that makes it a number. The values differ only for the like of 1.200."""
    return {mark: float(cell.translate(_TO_PYTHON[mark])) for mark in ".," if _SPELLINGS[mark].fullmatch(cell)}


def decimal_mark(cells: Sequence[str], separator: str) -> str | None:
    """The decimal mark of a table's numbers, or None if they do not show it."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    shown = {mark for found in map(readings, marked) if len(found) == 1 for mark in found}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Each marked number now has three digits after its mark, which may be decimals or thousands.
    marks, all_marked = {cell[-4] for cell in marked}, len(marked) == len(cells)
    # Where a point groups thousands, spreadsheets write semicolons or tabs. The rest is what %.3f and %g print.
    if separator in ", " and marks == {"."} and (all_marked or not any(cell.endswith("0") for cell in marked)):
        return "."
    # As thousands, these would all lie beyond 1000 px, and some beyond 10,000 px.
    if all_marked and len(marks) == 1 and any(len(cell.lstrip("+-")) > len("9.999") for cell in marked):
        return marks.pop()
    return None
