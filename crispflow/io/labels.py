"""Label image files: palette, grey and colour pictures, ``.npy`` and ``.mat``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.arrays import grey_values, load_mat, load_npy, load_picture, only_array, png_record, write_npy
from crispflow.io.files import PathLike, atomic, reading, require_suffix
from crispflow.types import InputError, as_labels
from crispflow.types.labels import number_labels

LABEL_SUFFIXES = (".png", ".bmp", ".gif", ".pgm", ".tif", ".tiff", ".npy", ".mat")
WRITABLE_LABEL_SUFFIXES = (".png", ".npy")


def _voc_palette() -> np.ndarray:
    """A label's bits are dealt out to red, green and blue in turn, from their highest bit down."""
    bits = np.arange(256)[:, None] >> np.arange(9) & 1
    return (bits.reshape(256, 3, 3) << np.array([[7], [6], [5]])).sum(axis=1).astype(np.uint8)


VOC_PALETTE = _voc_palette()


def read_labels(path: PathLike) -> np.ndarray:
    """Read ``(H, W)`` integer labels.

    A palette picture gives its indices, a grey one its values, and one in VOC's colours VOC's labels. Any
    other colours are numbered from 0 in the order of their RGB values.
    """
    return read_labels_and_palette(path)[0]


def read_classes(path: PathLike) -> np.ndarray:
    """As `read_labels`, for labels that must mean the same from file to file.

    A black and white mask gives 0 and 1, since its 255 is the object rather than void. Colours other than
    VOC's are an error, because their numbers would depend on which of them a file happens to hold.
    """
    labels, palette = read_labels_and_palette(path)
    if palette is not None and labels.dtype != np.uint8:
        raise InputError(f"{path}: these colours are not VOC's; save the labels as a palette or grey picture")
    return _binary_as_one(labels, palette)


def read_instances(path: PathLike) -> np.ndarray:
    """As `read_labels`, but a black and white mask is one object."""
    return _binary_as_one(*read_labels_and_palette(path))


def _binary_as_one(labels: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    is_white = palette is None or (len(palette) == 256 and (palette[255] == 255).all())
    is_binary = is_white and labels.dtype == np.uint8 and np.isin(labels, (0, 255)).all()
    return labels // 255 if is_binary else labels


def read_labels_and_palette(path: PathLike) -> tuple[np.ndarray, np.ndarray | None]:
    """As `read_labels`, and the ``(N, 3)`` uint8 colours of the labels if the file has any."""
    require_suffix(path, LABEL_SUFFIXES, "a label image")
    with reading(path, "a label image") as file:
        values, palette = load_labels(file)
        return as_labels(values), palette


def load_labels(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A file's values, unchecked, and its palette."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return load_npy(path), None
    if suffix == ".mat":
        variables = load_mat(path)
        for name in ("GTcls", "GTinst"):
            if name in variables:
                return variables[name]["Segmentation"][0, 0], None
        return only_array(variables), None
    picture = load_picture(path)
    if picture.mode == "P":
        return np.array(picture), np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
    grey = grey_values(picture)
    return (grey, None) if grey is not None else _from_colours(np.asarray(picture.convert("RGB")))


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


def _from_colours(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = np.array([1 << 16, 1 << 8, 1])
    colours, indices = number_labels(pixels @ weights)
    voc = {colour: label for label, colour in enumerate((VOC_PALETTE @ weights).tolist())}
    if voc.keys() >= set(colours.tolist()):
        return np.array([voc[colour] for colour in colours.tolist()], np.uint8)[indices], VOC_PALETTE
    return indices, (colours[:, None] // weights % 256).astype(np.uint8)
