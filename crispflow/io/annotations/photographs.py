"""The photographs of a data set: how they are named, and which way up they are."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from PIL import ExifTags, Image

from crispflow.io.files import PathLike
from crispflow.io.images import read_raw_image
from crispflow.io.pages import open_picture
from crispflow.types import InputError, choose
from crispflow.types.arrays import size_text
from crispflow.types.images import upright
from crispflow.types.instances import Cutout

# Whether masks lie on a photograph as a viewer shows it, or on its pixels before their EXIF turn.
Orientation = Literal["upright", "stored"]


def require_orientation(orientation: str) -> None:
    """Raise unless it is an `Orientation`."""
    choose(dict.fromkeys(get_args(Orientation)), orientation, "orientation")


class Header(NamedTuple):
    """A photograph's upright ``(H, W)``, and its EXIF orientation of 1 to 8."""

    shape: tuple[int, int]
    tag: int = 1

    def shape_as(self, orientation: Orientation) -> tuple[int, int]:
        """``(H, W)`` after the turn, or before it."""
        return self.shape[::-1] if orientation == "stored" and self.tag > 4 else self.shape

    def turned(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the stored pixels, upright."""
        return upright(mask, self.tag)

    def turned_cutout(self, cutout: Cutout) -> Cutout:
        """The same for a cropped mask."""
        rows, columns = (upright(line, self.tag) for line in np.indices(self.shape_as("stored"), sparse=True))
        inside = [
            (line >= side.start) & (line < side.stop) for line, side in zip((rows, columns), cutout.window, strict=True)
        ]
        y, x = (int(each.argmax()) for each in (inside[::-1] if self.tag > 4 else inside))
        return Cutout(x, y, self.turned(cutout.mask))

    def needs_turn(self, shape: tuple[int, ...], orientation: Orientation) -> bool:
        """Whether masks of ``(H, W)`` lie on the stored pixels. Raises if only their size says so."""
        if self.tag == 1 or shape != self.shape_as("stored"):
            return False
        if orientation == "upright" and shape != self.shape:
            raise InputError(
                f"its EXIF tag turns the image to {size_text(self.shape)}, but its masks are {size_text(shape)}; "
                "if they were made on the pixels as stored, pass orientation='stored'"
            )
        return orientation == "stored"


def read_header(path: Path) -> Header | None:
    """None if the photograph is not at hand, or cannot be read."""
    if not path.is_file():
        return None
    with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError), open_picture(path) as picture:
        # Pillow decodes a whole PNG to look for a tag behind its pixels.
        is_plain = picture.format == "PNG" and "xmp" not in picture.info and b"exif" not in path.read_bytes().lower()
        tag = 1 if is_plain else picture.getexif().get(ExifTags.Base.Orientation, 1)
        tag = tag if tag in range(1, 9) else 1
        # Of a TIFF alone, Pillow gives the size after the turn.
        is_turned = tag > 4 and picture.format != "TIFF"
        return Header(picture.size if is_turned else picture.size[::-1], tag)
    with suppress(InputError):
        return Header(read_raw_image(path).values.shape[:2])
    return None


def absolute(path: PathLike) -> Path:
    """With no ``..``, but with links as they are, so that a linked image keeps its name."""
    return Path(os.path.normpath(Path(path).absolute()))


def located(path: Path) -> Path:
    """One spelling for all paths to a file. Two links to one photograph stay two images."""
    return path.parent.resolve() / path.name


def relative_path(target: Path, folder: Path) -> str:
    """The path of ``target`` from ``folder``, so that the two may be moved together."""
    return Path(os.path.relpath(located(target), folder.resolve())).as_posix()


def common_folder(folders: Sequence[Path]) -> Path:
    """The deepest folder that is or holds each of these."""
    return Path(os.path.commonpath([absolute(folder) for folder in folders]))


def names_below(root: Path, named: Iterable[tuple[Path, Path]]) -> Callable[[Path], Path]:
    """Name a run's images by their paths below ``root``, or below the folder round it that earlier runs named from.

    ``named`` has each earlier image, located, with the relative path of its file in the data set.
    """
    real, folders = root.resolve(), {(image.parent, name.parent) for image, name in named}
    bases = [
        folder.parents[len(inner.parts) - 1] if inner.parts else folder
        for folder, inner in folders
        if not inner.parts or folder.parts[-len(inner.parts) :] == inner.parts
    ]
    prefix = real.relative_to(max(filter(real.is_relative_to, bases), default=real))
    return lambda image: prefix / image.relative_to(root)


def free_stem(image: Path, name: Path, holder: Callable[[Path], Path | None]) -> Path:
    """``name`` without its suffix. If another image holds that, it keeps the suffix, or gains the folders above it."""
    parts = image.parts[1:]
    for each in (name, *(Path(*parts[-count:]) for count in range(len(name.parts) + 1, len(parts) + 1))):
        other = holder(each.with_suffix(""))
        if other is None:
            return each.with_suffix("")
        if other.name != image.name and holder(each) is None:
            return each
    raise InputError(f"{image}: other images have all the names that this one could take")
