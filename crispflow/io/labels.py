"""One label image in a file: palette, grey and colour pictures, ``.npy`` and ``.mat``."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.arrays import png_record, write_npy
from crispflow.io.colour_meanings import UNKNOWN_COLOURS
from crispflow.io.files import PathLike, atomic, list_files, require_suffix
from crispflow.io.label_colours import VOC_PALETTE as VOC_PALETTE
from crispflow.io.label_files import LabelFiles
from crispflow.io.stored_labels import JPEG_SUFFIXES
from crispflow.io.stored_labels import LABEL_SUFFIXES as LABEL_SUFFIXES
from crispflow.types import InputError, as_labels, naming

WRITABLE_LABEL_SUFFIXES = (".png", ".npy")


def read_labels(path: PathLike, *, colours: PathLike | None = None) -> np.ndarray:
    """Read ``(H, W)`` integer labels.

    A palette picture gives its indices, and a grey one its values. Colours give the labels that a table, VOC
    or Cityscapes has for them. Of any others the black or white canvas is 0, and the rest count from 1 in the order
    of their RGB values, with a warning.

    Args:
        colours: a file with lines of ``name:R,G,B``; by default a ``labelmap.txt`` beside or above ``path``. For a
            palette of greys that differ from their indices, ``"greys"`` or ``"indices"``.
    """
    files = LabelFiles.of([path], "regions", colours)
    files.require_jpeg_masks()
    with naming(path):
        labels = as_labels(files[0])
    if files.read.table and files.read.table.is_made_up:
        message = f"{UNKNOWN_COLOURS}, so their numbers hold for this file only; colours= names such a table"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    return labels


def write_labels(
    path: PathLike, labels: Any, palette: np.ndarray | None = None, *, record: Mapping[str, Any] | None = None
) -> None:
    """Write labels as ``.npy``, or as a PNG: with ``palette`` or grey up to 255, and 16-bit grey above."""
    values = as_labels(labels)
    if require_suffix(path, WRITABLE_LABEL_SUFFIXES, "a label file") == ".npy":
        write_npy(path, values)
        return
    if values.min() < 0 or values.max() > 65535:
        raise InputError(f"{path}: a PNG holds labels 0 to 65535, got {values.min()} to {values.max()}; use .npy")
    picture = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16))
    if palette is not None and values.max() < min(256, len(palette)):
        picture.putpalette(palette[:256].astype(np.uint8).tobytes())
    with atomic(path) as partial:
        picture.save(partial, pnginfo=png_record(record))


def mask_suffixes(folder: Path | None) -> tuple[str, ...]:
    """The suffixes of the masks in a folder. JPEG counts only if there are no others, as it may be the images."""
    has_lossless = folder is not None and folder.is_dir() and list_files(folder, LABEL_SUFFIXES, recursive=True)
    return LABEL_SUFFIXES if has_lossless else LABEL_SUFFIXES + JPEG_SUFFIXES
