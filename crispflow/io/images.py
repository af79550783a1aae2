"""Photographs and pictures."""

import io
import mimetypes
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.files import PathLike, list_files, reading, require_suffix, write_bytes
from crispflow.io.pages import HEIC_ADVICE, HEIC_SUFFIXES, open_pages, reads_heic, warn_of_further_pages
from crispflow.types import InputError, naming
from crispflow.types.images import ImageConverter, RawImage, as_picture
from crispflow.types.intensities import IntensityRange, as_intensity_range

_FORMATS = {
    **{".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".ppm": "PPM", ".pgm": "PPM", ".bmp": "BMP"},
    **{".tif": "TIFF", ".tiff": "TIFF", ".webp": "WEBP"},
}
WRITABLE_IMAGE_SUFFIXES = tuple(_FORMATS)
IMAGE_SUFFIXES = (
    *WRITABLE_IMAGE_SUFFIXES,
    *(".apng", ".avif", ".btf", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".mpo", ".pbm", ".pnm", ".qoi", ".tga"),
    *HEIC_SUFFIXES,
)
# Camera raw files are TIFF files inside, of which only a preview would be read.
_CAMERA_RAW = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw")
# Pictures and videos that not every system's table of media types has.
_OTHER_MEDIA = (*_CAMERA_RAW, ".czi", ".dcm", ".exr", ".hdr", ".jxl", ".lif", ".mkv", ".nd2", ".pdf")
_MAX_NAMED = 10


def read_image(path: PathLike, *, intensity_range: IntensityRange = None) -> np.ndarray:
    """Read ``(H, W, 3)`` uint8 RGB as a viewer shows it: upright, and in sRGB. A truncated file is an error.

    Args:
        path: a picture. Of a stack or an animation it takes the first image, and warns; `read_frames` gives all.
        intensity_range: the values that become black and white, or ``"auto"`` for the image's own lowest and
            highest. By default unsigned data spans its type, or the fewer than 16 bits that it holds. Signed
            and float data is stretched, with a warning, unless it lies in 0-255 or [0, 1] respectively.
    """
    return read_images([path], intensity_range=intensity_range)[0]


def read_images(paths: Sequence[PathLike], *, intensity_range: IntensityRange = None) -> list[np.ndarray]:
    """`read_image` for the frames of a pair, with one range for them all."""
    intensity_range = as_intensity_range(intensity_range)
    raws = [read_raw_image(path) for path in paths]
    convert, images = ImageConverter(intensity_range, lambda: raws), []
    for raw in raws:
        with naming(raw.source):
            images.append(convert(raw))
    return images


def read_raw_image(path: PathLike) -> RawImage:
    """The values of a file's first image, as they are stored."""
    with reading(path, "an image") as file, open_pages(file) as pages:
        raw = pages.load(0)
        warn_of_further_pages(path, pages)
    return replace(raw, source=str(path))


def write_image(path: PathLike, image: Any, *, intensity_range: IntensityRange = None) -> None:
    """Write an image as 8-bit RGB, in the format that the suffix names. It is converted as by `as_image`."""
    suffix, encoded = require_suffix(path, WRITABLE_IMAGE_SUFFIXES, "an image file"), io.BytesIO()
    Image.fromarray(as_picture(image, intensity_range)).save(encoded, _FORMATS[suffix])
    write_bytes(path, encoded.getbuffer())


def list_images(folder: PathLike, *, recursive: bool = False, leave_out: Path | None = None) -> list[Path]:
    """The files of a folder that `read_image` opens, whatever their suffix, but for those below ``leave_out``.

    A warning counts and names the pictures and videos that are skipped. A folder with no image is an error.
    """
    files = list_files(folder, None, recursive=recursive)
    if leave_out is not None:
        files = [file for file in files if not file.parent.resolve().is_relative_to(leave_out.resolve())]
    is_image = {file: _is_image(file) for file in files}
    images = [file for file in files if is_image[file]]
    skipped = [file.relative_to(folder) for file in files if not is_image[file] and _is_media(file)]
    if not images:
        raise InputError("; ".join([f"{folder}: no images in this folder", *_skipped_text(skipped)]))
    if skipped:
        warnings.warn(f"{folder}: {'; '.join(_skipped_text(skipped))}", stacklevel=2)
    return images


def _is_image(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return suffix not in HEIC_SUFFIXES or reads_heic()
    if suffix in _CAMERA_RAW:
        return False
    try:
        with reading(path, "an image"), open_pages(path):
            return True
    except InputError:
        return False


def _is_media(path: Path) -> bool:
    kind = mimetypes.guess_type(f"file{path.suffix}")[0] or ""
    return kind.startswith(("image/", "video/")) or path.suffix.lower() in (*_OTHER_MEDIA, *HEIC_SUFFIXES)


def _skipped_text(skipped: Sequence[Path]) -> Iterator[str]:
    if skipped:
        names = ", ".join(path.as_posix() for path in skipped[:_MAX_NAMED])
        rest = sorted({path.suffix for path in skipped[_MAX_NAMED:]})
        more = f" and {len(skipped) - _MAX_NAMED} more ({', '.join(rest)})" if rest else ""
        yield f"skipped {len(skipped)} that cannot be read as images: {names}{more}"
    if any(path.suffix.lower() in HEIC_SUFFIXES for path in skipped):
        yield HEIC_ADVICE
