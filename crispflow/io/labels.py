"""Label image files: palette, grey and colour pictures, ``.npy`` and ``.mat``."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.arrays import grey_values, load_mat, load_npy, load_picture, only_array, png_record, write_npy
from crispflow.io.files import PathLike, atomic, list_files, reading, require_suffix
from crispflow.io.label_colours import (
    CITYSCAPES_COLOURS,
    VOC_COLOURS,
    Colour,
    ColourTable,
    find_colour_table,
    read_colour_table,
)
from crispflow.io.label_colours import VOC_PALETTE as VOC_PALETTE
from crispflow.types import InputError, as_labels, naming
from crispflow.types.label_coding import LabelCoding, is_black_and_white, looks_soft, share_of_thin_labels
from crispflow.types.labels import VOID, as_plane, number_labels

LABEL_SUFFIXES = (".png", ".bmp", ".gif", ".pgm", ".tif", ".tiff", ".npy", ".mat")
JPEG_SUFFIXES = (".jpg", ".jpeg")
WRITABLE_LABEL_SUFFIXES = (".png", ".npy")

_BLACK, _VOC_GREY = (0, 0, 0), (128, 128, 128)
_UNKNOWN_COLOURS = "these colours are not VOC's or Cityscapes', and no labelmap.txt beside the masks lists them all"


def read_labels(path: PathLike, *, colours: PathLike | None = None) -> np.ndarray:
    """Read ``(H, W)`` integer labels.

    A palette picture gives its indices, and a grey one its values. Colours give the labels that a table, VOC
    or Cityscapes has for them. Any others are numbered from 0 in the order of their RGB values, with a warning.

    Args:
        colours: a file with lines of ``name:R,G,B``; by default a ``labelmap.txt`` beside or above ``path``.
    """
    labels, palette = read_labels_and_palette(path, colours)
    if _is_numbered_by_file(labels, palette):
        message = f"{_UNKNOWN_COLOURS}, so their numbers hold for this file only; colours= names such a table"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    return labels


def read_class_values(path: PathLike, colours: PathLike | None = None) -> np.ndarray:
    """Read ``(H, W)`` class values that are consistent between files, for a `LabelCoding` to interpret.

    Unknown colours are an error, because their numbers would depend on which of them a file happens to hold.
    """
    values, palette = _read_plane(path, colours)
    if _is_numbered_by_file(values, palette):
        raise InputError(f"{path}: {_UNKNOWN_COLOURS}; add one with lines of name:R,G,B, or save class numbers")
    return values


def read_instance_values(path: PathLike) -> np.ndarray:
    """As `read_class_values`, but any colours will do, since an object's number means nothing."""
    values, palette = _read_plane(path, None)
    with naming(path):
        require_flat_colours(values, palette)
    return values


def read_classes(path: PathLike) -> np.ndarray:
    """Read one class image, inferring its coding from it alone. A black and white or soft mask gives 0 and 1."""
    values = read_class_values(path)
    return LabelCoding.of([values], VOID if marks_void(path) else "auto").labels(values)


def marks_void(path: PathLike) -> bool:
    """Whether the file's palette gives 255 a colour other than white, as VOC's does for void."""
    palette = _read_plane(path, None)[1]
    return palette is not None and len(palette) == 256 and palette[VOID].any() and not (palette[VOID] == 255).all()


def require_flat_colours(values: np.ndarray, palette: np.ndarray | None) -> None:
    """Refuse colours that blend into one another, since each shade would be a label."""
    if palette is None or not _is_numbered_by_file(values, palette) or len(palette) < 16:
        return
    if share_of_thin_labels(values, np.arange(len(palette))) > 0.5:
        raise InputError(
            f"expected one flat colour a label, got {len(palette)} that blend, as in a photograph, a heat map or a "
            "smoothed drawing; save class numbers, or a grey mask"
        )


def mask_suffixes(folder: Path | None) -> tuple[str, ...]:
    """The suffixes of the masks in a folder. JPEG counts only if there are no others, as it may be the images."""
    has_lossless = folder is not None and folder.is_dir() and list_files(folder, LABEL_SUFFIXES, recursive=True)
    return LABEL_SUFFIXES if has_lossless else LABEL_SUFFIXES + JPEG_SUFFIXES


def read_labels_and_palette(path: PathLike, colours: PathLike | None = None) -> tuple[np.ndarray, np.ndarray | None]:
    """As `read_labels`, and the ``(N, 3)`` uint8 colours of the labels if the file has any."""
    values, palette = _read_plane(path, colours)
    with naming(path):
        return as_labels(values), palette


def load_labels(path: Path, colours: PathLike | None = None) -> tuple[np.ndarray, np.ndarray | None]:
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
    if suffix in JPEG_SUFFIXES:
        return _from_jpeg(picture), None
    if picture.mode in ("1", "L", "F") or picture.mode.startswith("I"):
        return np.asarray(grey_values(picture)), None
    table_path = colours or find_colour_table(path)
    table = read_colour_table(table_path) if table_path else None
    if picture.mode == "P":
        return _from_palette(np.array(picture), np.array(picture.getpalette(), np.uint8).reshape(-1, 3), table)
    return _from_colours(np.asarray(picture.convert("RGBA")), table)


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


def _read_plane(path: PathLike, colours: PathLike | None) -> tuple[np.ndarray, np.ndarray | None]:
    require_suffix(path, LABEL_SUFFIXES + JPEG_SUFFIXES, "a label image")
    with reading(path, "a label image") as file:
        values, palette = load_labels(file, colours)
        return as_plane(values, "a label image"), palette


def _is_numbered_by_file(values: np.ndarray, palette: np.ndarray | None) -> bool:
    return palette is not None and values.dtype != np.uint8


def _from_jpeg(picture: Image.Image) -> np.ndarray:
    """Read a JPEG as a binary or soft mask. Class numbers do not survive its compression, and are an error."""
    grey = grey_values(picture)
    if grey is not None and (grey.max() > 127 or not grey.any()):
        # Ringing stays within a quarter of the range of black and of white.
        if np.count_nonzero((grey > 64) & (grey < 191)) <= grey.size / 1000:
            return np.where(grey > 127, np.uint8(255), np.uint8(0))
        commonest_grey = np.bincount(grey.ravel(), minlength=256)[32:224].max()
        if commonest_grey < grey.size / 50:
            return grey
    raise InputError("JPEG changes class numbers and colours, and keeps only a mask's black and white; use PNG")


def _from_palette(
    indices: np.ndarray, palette: np.ndarray, table: ColourTable | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """A palette picture's labels: its indices, unless the colours say more, since optimisers reorder palettes."""
    used, places = number_labels(indices)
    if used.max() >= len(palette):
        return indices, palette
    colours = [tuple(colour) for colour in palette[used].tolist()]
    if table and table.labels.keys() >= set(colours) and len(set(colours)) == len(colours):
        return _looked_up(colours, places, table)
    if (palette == palette[:, :1]).all():
        shown = palette[indices, 0]
        is_reordered_mask = is_black_and_white(shown) and ((shown == 0) != (indices == 0)).any()
        if (is_reordered_mask and len(used) <= 2 and shown.any()) or looks_soft(shown):
            return shown, None
    return indices, palette


def _from_colours(rgba: np.ndarray, table: ColourTable | None) -> tuple[np.ndarray, np.ndarray | None]:
    pixels, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() < alpha.max():
        is_plain = not pixels.any() or (pixels == 255).all()
        if is_plain:
            return alpha.copy(), None
        pixels = pixels * (alpha > 0)[..., None]
    weights = np.array([1 << 16, 1 << 8, 1])
    codes, places = number_labels(pixels @ weights)
    palette = (codes[:, None] // weights % 256).astype(np.uint8)
    colours = [tuple(colour) for colour in palette.tolist()]
    drawn = set(colours) - {_BLACK}
    if table and table.labels.keys() >= set(colours):
        return _looked_up(colours, places, table)
    if drawn == {_VOC_GREY}:
        warnings.warn("an RGB mask of black and the grey 128 is read as VOC's colours, in which it is 7", stacklevel=2)
    elif (palette == palette[:, :1]).all():
        return pixels[..., 0].copy(), None
    if VOC_COLOURS.labels.keys() >= drawn:
        return _looked_up(colours, places, VOC_COLOURS)
    # One colour alone, such as the pure red of a rider, does not make a street scene.
    if CITYSCAPES_COLOURS.labels.keys() >= drawn and len(drawn) > 1:
        return _looked_up(colours, places, CITYSCAPES_COLOURS)
    return places, palette


def _looked_up(colours: list[Colour], places: np.ndarray, table: ColourTable) -> tuple[np.ndarray, np.ndarray]:
    return np.array([table.labels[colour] for colour in colours], np.uint8)[places], table.palette
