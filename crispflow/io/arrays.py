"""Reading and writing plain arrays: ``.npy``, ``.mat``, raw and picture files."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo
from scipy.io import loadmat, savemat

from crispflow.io.files import PathLike, atomic, write_bytes
from crispflow.io.pages import open_pages, open_picture, warn_of_further_pages
from crispflow.io.tiffs import TiffPages
from crispflow.types import InputError, size_text
from crispflow.types.arrays import deep_grey
from crispflow.types.limits import PICTURE_PIXELS, require_pixels
from crispflow.types.transparency import composite


def load_npy(path: Path) -> np.ndarray:
    """The array in a ``.npy`` file. Mapping it first refuses a header that claims more than is there."""
    return np.array(np.load(path, mmap_mode="r"))


def write_npy(path: PathLike, array: np.ndarray) -> None:
    """Write one array atomically."""
    with atomic(path) as partial, partial.open("wb") as file:
        # Given a real file, numpy writes past Python and can miss an error.
        np.save(SimpleNamespace(write=file.write), array)


def write_raw(path: PathLike, array: np.ndarray) -> None:
    """Write an array's values atomically, row by row and with no header."""
    write_bytes(path, array.tobytes())


def load_raw(path: Path, shape: tuple[int, ...], dtype: str, what: str) -> np.ndarray:
    """``(H, W)`` values from a file with no header, which must have exactly their size."""
    expected, held = np.dtype(dtype).itemsize * shape[0] * shape[1], path.stat().st_size
    if held != expected:
        raise InputError(f"{what} for {size_text(shape)} take {expected} bytes, got {held}")
    return np.fromfile(path, dtype).reshape(shape[:2])


def load_mat(path: Path) -> dict[str, Any]:
    """The variables of a MATLAB file (up to version 7), as `scipy.io.loadmat` gives them."""
    with path.open("rb") as file:
        return {name: value for name, value in loadmat(file).items() if not name.startswith("__")}


def write_mat(path: PathLike, variables: Mapping[str, Any], record: Mapping[str, Any] | None = None) -> None:
    """Write a MATLAB file atomically; ``record`` becomes JSON text in the variable ``crispflow``."""
    with atomic(path) as partial, partial.open("wb") as file:
        savemat(file, {**variables, **({"crispflow": json.dumps(record)} if record else {})}, do_compression=True)


def only_array(variables: dict[str, Any]) -> np.ndarray:
    """The one numeric matrix among a MATLAB file's variables."""
    dense = [value.toarray() if hasattr(value, "toarray") else value for value in variables.values()]
    arrays = [value for value in dense if value.dtype.kind in "biuf" and value.size > 1]
    if len(arrays) != 1:
        raise InputError(f"expected one numeric matrix, got the variables {', '.join(variables) or 'none'}")
    return arrays[0]


def load_picture(path: Path) -> Image.Image:
    """A fully decoded picture that holds a map or labels, upright by its orientation tag."""
    with open_pages(path) as pages:
        warn_of_further_pages(path, pages)
        if isinstance(pages, TiffPages) and pages.is_deep_grey:
            # Pillow refuses some of these types, and reads others with the wrong sign.
            return _deep_picture(pages.load(0).values[..., 0])
    with open_picture(path) as picture:
        require_pixels(picture.size[::-1], PICTURE_PIXELS, "a picture")
        return ImageOps.exif_transpose(picture)


def _deep_picture(values: np.ndarray) -> Image.Image:
    if values.dtype.kind == "f":
        return Image.fromarray(values.astype(np.float32))
    if values.min() < -(2**31) or values.max() >= 2**31:
        raise InputError(f"expected values that fit in 32 signed bits, got {values.min()} to {values.max()}")
    return Image.fromarray(values.astype(np.int32))


def grey_values(picture: Image.Image) -> np.ndarray | None:
    """``(H, W)`` uint8, uint16, int32 or float32 values of a grey picture in any mode; None if it has colour.

    What is transparent is 0. Black lines on transparency give their opacity.
    """
    if picture.mode.startswith("I"):
        return deep_grey(picture)
    if picture.mode in ("L", "F"):
        return np.array(picture)
    pixels = np.asarray(picture.convert("RGBA"))
    colours, alpha = pixels[..., :3], pixels[..., 3]
    # Values that are all equally translucent are still the values.
    if alpha.min() < alpha.max() or not alpha.any():
        colours = composite(colours, alpha, 0)
        if not colours.any():
            return alpha.copy()
    return colours[..., 0].copy() if (colours == colours[..., :1]).all() else None


def png_record(record: Mapping[str, Any] | None) -> PngInfo:
    """The PNG text chunk that holds a result's provenance, such as the detector's identity."""
    chunks = PngInfo()
    if record:
        chunks.add_text("crispflow", json.dumps(record))
    return chunks
