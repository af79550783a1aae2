"""What one label file stores, and how its format stores it. `crispflow.io.label_files` says what that means."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from crispflow.io.arrays import grey_values, load_mat, load_npy, load_picture, only_array
from crispflow.io.files import PathLike, reading, require_suffix
from crispflow.io.label_colours import Colour
from crispflow.io.pages import open_picture
from crispflow.types import InputError
from crispflow.types.labels import distinct_labels, number_labels

LABEL_SUFFIXES = (".png", ".bmp", ".gif", ".pgm", ".tif", ".tiff", ".npy", ".mat")
JPEG_SUFFIXES = (".jpg", ".jpeg")

_CHANNEL_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)
# A header that cannot be read is passed over, since whoever reads the pixels reports what is wrong.
UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


@dataclass(frozen=True, eq=False)
class StoredLabels:
    """A file's content.

    Attributes:
        form: ``numbers`` in an array or a grey picture; the indices of a ``palette`` picture; or ``rgb`` pixels.
        values: the numbers, of any shape; or ``(H, W)`` indices into ``palette``.
        palette: ``(N, 3)`` uint8: the file's own, or the sorted colours of its pixels. Transparent ones are black.
    """

    form: Literal["numbers", "palette", "rgb"]
    values: np.ndarray
    palette: np.ndarray

    @classmethod
    def load(cls, path: PathLike) -> "StoredLabels":
        """Read a picture, upright by its own orientation tag, or a ``.npy`` or ``.mat`` file."""
        suffix = require_suffix(path, LABEL_SUFFIXES + JPEG_SUFFIXES, "a label image")
        with reading(path, "a label image") as file:
            if suffix in (".npy", ".mat"):
                return cls._of_numbers(load_npy(file) if suffix == ".npy" else _from_mat(file))
            picture = load_picture(file)
            if suffix in JPEG_SUFFIXES:
                return cls._of_numbers(_from_jpeg(picture))
            if picture.mode in ("1", "L", "F") or picture.mode.startswith("I"):
                return cls._of_numbers(np.asarray(grey_values(picture)))
            if picture.mode != "P":
                return cls._of_pixels(np.asarray(picture.convert("RGBA")))
            indices, palette = np.array(picture), np.array(picture.getpalette(), np.uint8).reshape(-1, 3)
            return cls("palette", indices, palette) if indices.max() < len(palette) else cls._of_numbers(indices)

    @classmethod
    def _of_numbers(cls, values: np.ndarray) -> "StoredLabels":
        return cls("numbers", values, np.zeros((0, 3), np.uint8))

    @classmethod
    def _of_pixels(cls, rgba: np.ndarray) -> "StoredLabels":
        pixels, alpha = rgba[..., :3], rgba[..., 3]
        if alpha.min() < alpha.max():
            if not pixels.any() or (pixels == 255).all():
                return cls._of_numbers(alpha.copy())
            pixels = pixels * (alpha > 0)[..., None]
        codes = pixels @ _CHANNEL_WEIGHTS
        used = distinct_labels(codes)
        return cls("rgb", used.searchsorted(codes), (used[:, None] // _CHANNEL_WEIGHTS % 256).astype(np.uint8))

    @property
    def colours(self) -> dict[int, Colour]:
        """The colour of each index that occurs."""
        used = distinct_labels(self.values).tolist() if len(self.palette) else []
        return dict(zip(used, map(tuple, self.palette[used].tolist()), strict=True))

    @property
    def is_grey(self) -> bool:
        """Whether the palette has no colour."""
        return bool((self.palette == self.palette[:, :1]).all())

    @property
    def greys(self) -> np.ndarray:
        """``(H, W)`` uint8: the picture, if it `is_grey`."""
        return self.palette[:, 0][self.values]

    @property
    def regions(self) -> np.ndarray:
        """Values that part the regions, for a caller to whom their numbers mean nothing."""
        if self.form == "rgb" and not self.is_grey:
            self.require_flat_colours()
        colours = self.colours
        return self.greys if self.is_grey and len(set(colours.values())) == len(colours) > 0 else self.values

    def require_flat_colours(self) -> None:
        """Refuse many colours of which most fill no square of 3x3 pixels, since each shade would be a label."""
        count, indices = len(self.colours), number_labels(self.values)[1]
        if count < 16 or min(indices.shape) < 3:
            return
        centres = indices[1:-1, 1:-1]
        rows = (indices[:, :-2] == indices[:, 1:-1]) & (indices[:, 2:] == indices[:, 1:-1])
        is_flat = rows[:-2] & rows[1:-1] & rows[2:] & (indices[:-2, 1:-1] == centres) & (indices[2:, 1:-1] == centres)
        if 2 * len(distinct_labels(centres[is_flat])) < count:
            raise InputError(
                f"expected one flat colour a label, got {count} that blend, as in a photograph, a heat map or a "
                "smoothed drawing; save class numbers, or a grey mask"
            )


def may_have_colours(path: Path) -> bool:
    """Whether a file is a picture with a palette or with channels, by its header alone."""
    try:
        with open_picture(path) as picture:
            return picture.mode == "P" or len(picture.getbands()) > 1
    except UNREADABLE:
        return False


def _from_mat(path: Path) -> np.ndarray:
    variables = load_mat(path)
    sbd = variables.get("GTcls", variables.get("GTinst"))
    return only_array(variables) if sbd is None else sbd["Segmentation"][0, 0]


def _from_jpeg(picture: Image.Image) -> np.ndarray:
    """The greys, less the ringing of a black and white mask, which stays within a quarter of the range."""
    grey = grey_values(picture)
    if grey is None:
        raise InputError("JPEG changes the colours of labels, and keeps only a grey mask; use PNG")
    is_black_and_white = grey.max() >= 191 and not ((grey > 64) & (grey < 191)).any()
    return np.where(grey > 127, np.uint8(255), np.uint8(0)) if is_black_and_white else grey
