"""Label images that were drawn on a photograph's stored pixels, without regard to its EXIF orientation."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from crispflow.io.files import PathLike
from crispflow.io.pages import open_picture
from crispflow.io.stored_labels import UNREADABLE, StoredLabels
from crispflow.types import InputError
from crispflow.types.images import upright

_QUARTER_TURNS = (5, 6, 7, 8)


def are_on_stored_pixels(paths: Iterable[PathLike], photographs: Iterable[PathLike | None]) -> bool:
    """Whether a set's labels are, by the first photograph whose turn changes its proportions."""
    for path, photograph in zip(paths, photographs, strict=False):
        orientation, stored = _orientation(photograph)
        if orientation in _QUARTER_TURNS:
            with suppress(InputError):
                if (answer := _fits(StoredLabels.load(path).values.shape, stored)) is not None:
                    return answer
    return False


def upright_on(photograph: PathLike | None, values: np.ndarray, on_stored_pixels: bool) -> np.ndarray:
    """``(H, W)`` labels as their photograph is shown. Where proportions do not tell, ``on_stored_pixels`` does."""
    orientation, stored = _orientation(photograph)
    own = _fits(values.shape, stored) if orientation in _QUARTER_TURNS else None
    is_turned = values.ndim == 2 and (on_stored_pixels if own is None else own)
    return np.ascontiguousarray(upright(values, orientation)) if is_turned else values


def _orientation(photograph: PathLike | None) -> tuple[int, tuple[int, int]]:
    """The tag's value, and the ``(H, W)`` of the stored pixels."""
    if photograph is not None:
        with suppress(*UNREADABLE), open_picture(Path(photograph)) as picture:
            # PNG's own method would decode all pixels.
            orientation, shape = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1), picture.size[::-1]
            # Of a TIFF, Pillow gives the size as it is shown.
            return orientation, shape[::-1] if picture.format == "TIFF" and orientation in _QUARTER_TURNS else shape
    return 1, (1, 1)


def _fits(shape: tuple[int, ...], stored: tuple[int, int]) -> bool | None:
    """Whether labels have the stored proportions or the turned ones, to within a cell; None for both or neither."""
    if len(shape) != 2:
        return None
    as_stored, as_shown = (abs(shape[0] * width - shape[1] * height) for height, width in (stored, stored[::-1]))
    return as_stored < as_shown if as_stored != as_shown and min(as_stored, as_shown) <= max(stored) else None
