"""Reading a clip's masks and its ground truth so that one number is one object in every frame of both."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from crispflow.io.colour_meanings import TABLE_OPTION
from crispflow.io.files import PathLike
from crispflow.io.label_colours import Colour, find_colour_table
from crispflow.io.label_files import LabelFiles
from crispflow.types import InputError
from crispflow.types.label_coding import Void
from crispflow.types.labels import distinct_labels


def read_clip(
    masks: Sequence[Path | None], truths: Sequence[Path], void: Void, soft: bool | None, colours: PathLike | None
) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
    """The ``(H, W)`` labels of both sides, a frame at a time. A frame with no mask gets an empty one."""
    colours = colours or find_colour_table(truths[0])
    own, true = (LabelFiles.of(filter(None, paths), "objects", colours) for paths in (masks, truths))
    drawn = _frames(own, void, soft)
    if any(files.read.table and files.read.table.is_made_up for files in (own, true)):
        drawn = _numbered_by_colour(drawn, _colours_of(own), _colours_of(true))
    filled = (next(drawn) if path else np.zeros(true[index].shape, np.uint8) for index, path in enumerate(masks))
    return filled, _frames(true, void, soft)


def _frames(files: LabelFiles, void: Void, soft: bool | None) -> Iterator[np.ndarray]:
    """The numbers as they are stored, unless the masks are soft or have void, which becomes background."""
    coding = files.coding(void, soft)
    frames = map(files.read, files.paths)
    return map(coding.objects, frames) if coding.kind == "soft" or coding.void is not None else frames


def _colours_of(files: LabelFiles) -> dict[int, Colour | None]:
    """Each object's colour; None in files of plain numbers."""
    colours = {}
    for values, palette in map(files.read.load, files.paths):
        for label in distinct_labels(values).tolist():
            colours[label] = None if palette is None else tuple(palette[label].tolist())
    return {label: colour for label, colour in colours.items() if label != 0}


def _numbered_by_colour(
    masks: Iterator[np.ndarray], own: dict[int, Colour | None], true: dict[int, Colour | None]
) -> Iterator[np.ndarray]:
    """The masks in the truth's numbers. Those made up for colours mean nothing on the other side."""
    if len(own) == len(true) == 1:
        (only,) = true
        return (np.where(mask != 0, only, 0) for mask in masks)
    numbers = {colour: label for label, colour in true.items() if colour}
    lookup = np.zeros(max(own, default=0) + 1, np.int32)
    for label, colour in own.items():
        if colour not in numbers:
            raise InputError(f"nothing says which true object is the masks' {colour or label}; {TABLE_OPTION}")
        lookup[label] = numbers[colour]
    return (lookup[mask] for mask in masks)
