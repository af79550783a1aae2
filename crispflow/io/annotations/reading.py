"""Reading a data set of any format."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from crispflow.io.annotations.coco_files import CocoFile, annotation_files, is_coco
from crispflow.io.annotations.data_sets import StoredImage
from crispflow.io.annotations.labelme import is_labelme, labelme_files, read_labelme
from crispflow.io.annotations.photographs import Header, Orientation, absolute, read_header, require_orientation
from crispflow.io.annotations.transactions import recover
from crispflow.io.annotations.yolo_files import CONFIG_SUFFIXES, config_file, read_yolo
from crispflow.io.coco import load_json
from crispflow.io.files import PathLike, reading
from crispflow.types import InputError, choose, naming
from crispflow.types.instances import DrawnMasks, Instances


def read_annotations(
    path: PathLike, format: str | None = None, *, images: PathLike | None = None, orientation: Orientation = "upright"
) -> dict[str, Instances]:
    """Read a COCO, LabelMe or YOLO data set: each photograph's path with its objects, as for `write_annotations`.

    The masks are a sequence of upright ``(H, W)`` bool, each drawn when it is asked for; `numpy.asarray` stacks them.
    A box stands for its rectangle. LabelMe's points and lines, which have no area, are left out.

    Args:
        path: the data set's folder, a COCO or LabelMe ``.json`` file, or YOLO's ``.yaml``. If it is relative, so are
            the photographs' paths.
        format: chooses if the folder holds several data sets: ``coco``, ``labelme`` or ``yolo``.
        images: the folder of the photographs, if they are not where the data set says, or beside it.
        orientation: ``stored`` if the set was drawn in a program that ignores the photographs' EXIF turns.
    """
    source, folder = Path(path), None if images is None else Path(images)
    require_orientation(orientation)
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    recover(source if source.is_dir() else source.parent)
    read = choose(_READERS, format or _format_of(source), "annotation format")
    found = {}
    for image in read(source, folder, orientation):
        name = _spelled(image.path, source)
        if name in found:
            raise InputError(f"{source}: {name} is listed twice")
        with naming(name):
            found[name] = _instances(image, orientation)
    return found


def _coco_file(path: Path) -> Path:
    files = annotation_files(path) if path.is_dir() else [path]
    if len(files) != 1:
        raise InputError(f"{path}: name the COCO file to read" + "".join(f", {file}" for file in files))
    return files[0]


def _read_coco(path: Path, images: Path | None, _: Orientation) -> list[StoredImage]:
    with reading(_coco_file(path), "a COCO data set") as file:
        return list(CocoFile(file, load_json(file)).stored_images(images))


_Reader = Callable[[Path, Path | None, Orientation], Iterable[StoredImage]]
_READERS: dict[str, _Reader] = {
    "coco": _read_coco,
    "coco-polygons": _read_coco,
    "labelme": read_labelme,
    "yolo": read_yolo,
}


def find_data_set(path: Path, format: str | None = None) -> tuple[Path, str]:
    """A set's file, or its folder if it has many; and its format, unless that is given."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    recover(path if path.is_dir() else path.parent)
    format = format or _format_of(path)
    return _coco_file(path) if format.startswith("coco") else path, format


def formats_in(path: Path) -> list[str]:
    """Those of the data sets that a folder holds."""
    signs = {
        "coco": any(is_coco(_content(file)) for file in annotation_files(path)),
        "labelme": any(labelme_files(path)),
        "yolo": config_file(path) or any(path.glob("labels/**/*.txt")),
    }
    return [name for name, is_there in signs.items() if is_there]


def _format_of(path: Path) -> str:
    if path.is_file() and path.suffix.lower() in CONFIG_SUFFIXES:
        return "yolo"
    if path.is_file():
        return "labelme" if is_labelme(_content(path)) else "coco"
    formats = formats_in(path)
    if len(formats) > 1:
        raise InputError(f"{path}: this folder holds {' and '.join(formats)} annotations; choose with format=")
    if not formats:
        raise InputError(f"{path}: expected COCO's annotations.json, LabelMe files or YOLO's data.yaml; name the file")
    return formats[0]


def _content(file: Path) -> object:
    with reading(file, "annotations"):
        return load_json(file)


def _spelled(image: Path, source: Path) -> str:
    """With no ``..`` of the data set's own, which only the system can follow out of a linked folder."""
    plain = absolute(image)
    plain = plain if plain.parent.resolve() == image.parent.resolve() else image.parent.resolve() / image.name
    return str(plain) if source.is_absolute() else os.path.relpath(plain)


def _instances(image: StoredImage, orientation: Orientation) -> Instances:
    shape, drawings = image.shape, [each.draw for each in image.objects]
    header = read_header(image.path)
    if header and header.needs_turn(shape, orientation):
        shape, drawings = header.shape, [partial(_turned, draw, header) for draw in drawings]
    names, scores = [each.name for each in image.objects], [each.score for each in image.objects]
    return Instances(
        DrawnMasks(shape, drawings),
        names,
        scores if scores and None not in scores else None,
        class_names=image.class_names,
        crowds=[each.is_crowd for each in image.objects],
    )


def _turned(draw: Callable[[], np.ndarray], header: Header) -> np.ndarray:
    return header.turned(draw())
