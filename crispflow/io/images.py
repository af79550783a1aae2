"""Photographs and pictures."""

from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.arrays import load_picture
from crispflow.io.files import PathLike, atomic, reading, require_suffix
from crispflow.types import as_image

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".pgm", ".bmp", ".tif", ".tiff", ".webp")


def read_image(path: PathLike) -> np.ndarray:
    """Read ``(H, W, 3)`` uint8 RGB, upright by its EXIF orientation. A truncated file is an error."""
    with reading(path, "an image") as file:
        return as_image(load_picture(file))


def write_image(path: PathLike, image: Any) -> None:
    """Write an image as 8-bit RGB, in the format that the suffix names."""
    require_suffix(path, IMAGE_SUFFIXES, "an image file")
    pixels = Image.fromarray(as_image(image))
    with atomic(path) as partial:
        pixels.save(partial)
