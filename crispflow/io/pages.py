"""Picture files as one or more images: photographs, stacks and animations."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError
from tifffile import TiffFile, TiffFileError

from crispflow.io.tiffs import TiffPages
from crispflow.types import InputError
from crispflow.types.colour_spaces import signal_to_srgb
from crispflow.types.images import RawImage, raw_image, upright
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
HEIC_ADVICE = "HEIC needs the heic extra: pip install '.[heic]'"
# The further images of other formats are previews, layers or depth maps.
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
# Pillow knows these by their headers, but needs another program for their pixels.
_UNDECODED = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# Where these formats state primaries and a transfer function as video does, which Pillow does not pass on.
_NCLX, _CICP = rb"colrnclx\0(.)\0(.)", rb"\0\0\0\x04cICP(.)(.)"
_SIGNAL_TAGS = {"AVIF": _NCLX, "HEIF": _NCLX, "PNG": _CICP}
_HEADER_BYTES = 2**16


class PillowPages:
    """The images of a file that Pillow has opened."""

    is_cut, mixed_axes = False, ""

    def __init__(self, path: Path, picture: ImageFile.ImageFile) -> None:
        self._path, self._picture = path, picture

    def __len__(self) -> int:
        return getattr(self._picture, "n_frames", 1) if self._picture.format in _ANIMATED else 1

    def duration(self, index: int) -> float | None:
        """The seconds for which an animation shows this frame."""
        if len(self) == 1:
            return None
        self._picture.seek(index)
        self._picture.load()
        return self._picture.info.get("duration", 0) / 1000 or None

    def load(self, index: int) -> RawImage:
        """One image, upright by its EXIF orientation."""
        picture = self._picture
        if picture.format in _ANIMATED:
            picture.seek(index)
        require_pixels(picture.size[::-1], PICTURE_PIXELS, "a picture")
        raw = self._deep_colour() if self._is_deep_colour() else raw_image(picture)
        # PNG's tags go before its profile; in the other formats the profile does.
        tags = (
            self._signal_tags() if raw.values.shape[2] == 3 and (picture.format == "PNG" or not raw.profile) else None
        )
        if tags is None:
            return raw
        values = signal_to_srgb(raw.values, *tags)
        return replace(raw, values=values, bits=8 * values.itemsize, profile=None)

    def _signal_tags(self) -> tuple[int, int] | None:
        if self._picture.format not in _SIGNAL_TAGS:
            return None
        with self._path.open("rb") as file:
            found = re.search(_SIGNAL_TAGS[self._picture.format], file.read(_HEADER_BYTES), re.DOTALL)
        return None if found is None else (ord(found[1]), ord(found[2]))

    def _deep_colour(self) -> RawImage:
        import cv2

        picture = self._picture
        # Pillow keeps only 8 of the 16 bits, but it reports damage quietly.
        picture.load()
        stored = cv2.imdecode(np.fromfile(self._path, np.uint8), cv2.IMREAD_UNCHANGED)
        stored = upright(stored[..., [2, 1, 0, 3][: stored.shape[2]]], picture.getexif().get(ExifTags.Base.Orientation))
        return replace(raw_image(stored), profile=picture.info.get("icc_profile"))

    def _is_deep_colour(self) -> bool:
        picture = self._picture
        if picture.mode not in ("RGB", "RGBA") or not picture.tile or len(self) > 1:
            return False
        decoding = picture.tile[0][3]
        return ";16" in str(decoding) if picture.format == "PNG" else decoding == ("RGB", 65535)


Pages = TiffPages | PillowPages


@contextmanager
def open_pages(path: Path) -> Iterator[Pages]:
    """Open a picture by its contents, whatever its suffix. Raises `UnidentifiedImageError` if it is none."""
    try:
        tiff = TiffFile(path)
    except TiffFileError:
        with open_picture(path) as picture:
            if picture.format in _UNDECODED:
                raise UnidentifiedImageError(f"{picture.format} files are not supported") from None
            yield PillowPages(path, picture)
    else:
        with tiff:
            yield TiffPages(path, tiff)


def warn_of_further_pages(path: object, pages: Pages) -> None:
    """Warn that only the first page or frame of a file is being read."""
    if len(pages) > 1:
        advice = "`crispflow flow` and read_frames take them all as a clip"
        warnings.warn(f"{path}: only the first of its {len(pages)} pages or frames is used; {advice}", stacklevel=3)
    elif pages.is_cut:
        warnings.warn(f"{path}: the file stops after its first page, as if it were truncated", stacklevel=3)


def reads_heic() -> bool:
    """Whether the ``heic`` extra is installed."""
    return find_spec("pi_heif") is not None


def open_picture(path: Path) -> ImageFile.ImageFile:
    """`PIL.Image.open`, with the HEIC plugin loaded once a file needs it."""
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        if not reads_heic():
            if path.suffix.lower() in HEIC_SUFFIXES:
                raise InputError(HEIC_ADVICE) from None
            raise
    from pi_heif import register_heif_opener

    register_heif_opener()
    return Image.open(path)
