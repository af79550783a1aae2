"""The CSV table of many images' objects."""

import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.files import reading, write_text
from crispflow.io.marks import Marks
from crispflow.io.tables import csv_text


def add_measurements(path: Path, by_image: Mapping[Path, Mapping[str, np.ndarray]], pixel_size: float) -> None:
    """Write each image's columns as rows that begin with its path. A table of ours keeps the other images' rows."""
    tables = {
        _seen_from(path, image): {**table, "pixel_size": np.full(len(table["label"]), pixel_size, object)}
        for image, table in by_image.items()
    }
    rows: list[dict[str, Any]] = []
    for image, table in tables.items():
        columns = [
            column.round(6).tolist() if column.dtype.kind == "f" else column.tolist() for column in table.values()
        ]
        rows += [{"image": image, **dict(zip(table, row, strict=True))} for row in zip(*columns, strict=True)]
    kept = []
    if path.is_file() and Marks(path.parent).series(path) is not None:
        # The names as they would be written, where one may have gained an apostrophe.
        replaced = {row["image"] for row in _rows(csv_text(["image"], ([image] for image in tables)))}
        with reading(path, "a table of objects"):
            kept = [_as_written(row) for row in _rows(path.read_text("utf-8-sig")) if row["image"] not in replaced]
    shown: list[Mapping[str, Any]] = [*kept[:1], *tables.values()]
    header = list(dict.fromkeys(["image", *(name for table in shown for name in table)]))
    write_text(path, csv_text(header, ([row.get(name, "") for name in header] for row in (*kept, *rows))))


def _seen_from(table: Path, image: Path) -> str:
    """One name for an image, however it was typed and wherever the run began."""
    folder, image = table.resolve().parent, image.parent.resolve() / image.name
    return Path(os.path.relpath(image, folder) if image.drive == folder.drive else image).as_posix()


def _as_written(row: dict[str, str]) -> dict[str, str | float]:
    """As text, a negative number would be taken for a formula."""
    return {
        name: float(cell) if name not in ("image", "class") and cell.startswith("-") else cell
        for name, cell in row.items()
    }


def _rows(text: str) -> "csv.DictReader[str]":
    return csv.DictReader(io.StringIO(text, newline=""))
