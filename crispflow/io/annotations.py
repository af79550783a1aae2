"""The masks of many images as a COCO data set, LabelMe files or YOLO segmentation labels."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.coco import coco_image_id, encode_runs
from crispflow.io.files import PathLike, write_bytes, write_text
from crispflow.io.polygons import fill_mask_holes, trace
from crispflow.types import InputError, choose, naming
from crispflow.types.arrays import size_text
from crispflow.types.instances import DEFAULT_CLASS, Cutout, Instances, as_names
from crispflow.version import __version__

FORMAT_VERSION = 1
# The release of LabelMe whose layout is written.
_LABELME_VERSION = "5.5.0"
# Some readers of YOLO labels round to a pixel and others cut the fraction off. A quarter suits both.
_YOLO_OFFSET = 0.25

# One image's encoded objects, in the types of JSON.
Entry = dict[str, Any]


def write_annotations(
    path: PathLike,
    images: Mapping[Any, Any] | Iterable[tuple[PathLike, Any]],
    format: str = "coco",
    *,
    class_names: Sequence[str] = (),
    tolerance: float | None = None,
    fill_holes: bool = False,
    root: PathLike | None = None,
) -> None:
    """Write the masks of many images as one data set. An empty mask gives no annotation, and its image is still listed.

    If some images' masks are bad, the others are written, and then an `InputError` names the first.

    Args:
        path: a folder; for COCO also a ``.json`` file.
        images: each image's path with its masks, as a dict or as pairs, which may come from a generator. The masks
            are ``(H, W)`` labels with 0 for the background, ``(N, H, W)`` masks, `Proposals`, or `Instances`.
        format: ``coco`` (run-length masks), ``coco-polygons``, ``labelme`` or ``yolo``.
        class_names: all classes in the order of their ids; by default those of the images, as they come.
        tolerance: how many pixels a polygon may stray from its outline. By default 1, or less on a small mask.
        fill_holes: add to each mask what it encloses. By default a cut of no width leads around each hole.
        root: the folder to which the images' names are relative; by default the deepest that holds them all.
    """
    writer = AnnotationWriter(Path(path), format, as_names(class_names), tolerance, fill_holes)
    if not isinstance(images, Iterable) or isinstance(images, str) or hasattr(images, "shape"):
        raise InputError(f"expected masks by their images' paths, got {type(images).__name__}")
    entries, errors = [], []
    try:
        for pair in images.items() if isinstance(images, Mapping) else images:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str | os.PathLike)):
                raise InputError("expected masks by their images' paths, as a dict or as pairs of a path and masks")
            try:
                entries.append(writer.encode(*pair))
            except InputError as error:
                errors.append(error)
    except InputError as error:
        errors.append(error)
    if entries:
        writer.write(entries, root)
    if errors:
        raise InputError(f"{errors[0]} ({len(errors)} failed, {len(entries)} written)") from errors[0]
    if not entries:
        raise InputError("expected at least one image, got none")


@dataclass(frozen=True)
class AnnotationWriter:
    """`write_annotations` in two steps, so that images can be encoded anywhere and in any order."""

    path: Path
    format: str
    class_names: tuple[str, ...] = ()
    tolerance: float | None = None
    fill_holes: bool = False

    def __post_init__(self) -> None:
        choose(FORMATS, self.format, "annotation format")
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < np.inf):
            raise InputError(f"expected a tolerance of 0 px or more, got {self.tolerance!r}")
        if self.tolerance and self.format == "coco":
            raise InputError("the format coco holds exact masks; a tolerance needs coco-polygons, labelme or yolo")
        if len(set(self.class_names)) < len(self.class_names):
            raise InputError(f"the class {Counter(self.class_names).most_common(1)[0][0]!r} is named twice")
        if self.index_file != self.path and (self.path.is_file() or self._names_json):
            kinds = "a .json file or a folder" if self.format.startswith("coco") else "a folder"
            raise InputError(f"{self.path}: expected {kinds} to write {self.format} into")

    @property
    def index_file(self) -> Path | None:
        """The single file that covers all images: COCO's JSON or YOLO's ``data.yaml``."""
        if self.format.startswith("coco"):
            return self.path if self._names_json else self.path / "annotations.json"
        return self.path / "data.yaml" if self.format == "yolo" else None

    @property
    def _names_json(self) -> bool:
        return self.path.suffix.lower() == ".json" and not self.path.is_dir()

    def encode(self, image: PathLike, masks: Any) -> Entry:
        """Encode one image's objects in JSON's types. Errors name the image."""
        with naming(image):
            found = masks if isinstance(masks, Instances) else Instances(masks)
            _require_size(Path(image), found.shape)
            objects = []
            for cutout, name, score in found.objects():
                cutout = fill_mask_holes(cutout) if self.fill_holes else cutout
                outline = self._outline(cutout, found.shape)
                objects.append({"class": name, "outline": outline, "box": cutout.box})
                objects[-1] |= {"area": int(np.count_nonzero(cutout.mask)), "score": score}
                if self.class_names and name not in self.class_names:
                    raise InputError(f"the class {name!r} is not among class_names; give Instances(masks, classes)")
        return {"image": str(_absolute(image)), "shape": found.shape, "classes": found.class_names, "objects": objects}

    def _outline(self, cutout: Cutout, shape: tuple[int, int]) -> Any:
        if self.format == "coco":
            return encode_runs(cutout, shape)
        polygons = trace(cutout, self.tolerance, corners=self.format == "coco-polygons", single=self.format == "yolo")
        return [polygon.ravel().tolist() for polygon in polygons]

    def names(self, images: Sequence[PathLike], root: PathLike | None) -> tuple[Path, list[Path]]:
        """The images' folder, and their paths below it. Raises if they cannot be written as one data set."""
        paths = [_absolute(image) for image in images]
        folder = common_folder([path.parent for path in paths]) if root is None else _absolute(root)
        for path, times in Counter(paths).items():
            if times > 1 or not path.is_relative_to(folder):
                raise InputError(f"{path}: {'this image is given twice' if times > 1 else f'not in {folder}'}")
        if self.format == "yolo":
            if all(path.is_relative_to(_absolute(self.path / "images")) for path in paths):
                folder = _absolute(self.path / "images")
            elif folder.resolve() == self.path.resolve() and any(path.is_file() for path in paths):
                raise InputError(f"{self.path}: YOLO's copies of the images would lie among them; name another folder")
        return folder, [path.relative_to(folder) for path in paths]

    def write(self, entries: Sequence[Entry], root: PathLike | None, record: Mapping[str, Any] | None = None) -> None:
        """Write what `encode` gave. ``record`` says what made the masks, and is kept by COCO and LabelMe."""
        folder, names = self.names([entry["image"] for entry in entries], root)
        declared = [name for entry in entries for name in entry["classes"]]
        used = [each["class"] for entry in entries for each in entry["objects"]]
        classes = self.class_names or tuple(dict.fromkeys([*declared, *used])) or (DEFAULT_CLASS,)
        about = {"format_version": FORMAT_VERSION, "version": __version__, **(record or {})}
        ids = {name: number for number, name in enumerate(classes)}
        path = self.index_file if self.format.startswith("coco") and self.index_file else self.path
        FORMATS[self.format](path, _DataSet(folder, dict(zip(names, entries, strict=True)), ids, about))


@dataclass(frozen=True)
class _DataSet:
    """The images' entries by their paths below ``folder``, and the classes' numbers from 0."""

    folder: Path
    entries: dict[Path, Entry]
    class_ids: dict[str, int]
    about: dict[str, Any]

    def stems(self) -> dict[Path, Path]:
        """Each image's path without its suffix, unless two would then be the same."""
        counts = Counter(str(name.with_suffix("")).casefold() for name in self.entries)
        return {
            name: name if counts[str(name.with_suffix("")).casefold()] > 1 else name.with_suffix("")
            for name in self.entries
        }


def _write_coco(path: Path, data: _DataSet) -> None:
    # Images that are named by number, as COCO's own, keep it.
    ids: Sequence[int | str] = [coco_image_id(name.stem) for name in data.entries]
    if len(set(ids)) < len(ids) or not all(isinstance(number, int) and number < 2**53 for number in ids):
        ids = range(1, len(ids) + 1)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, entry) in zip(ids, data.entries.items(), strict=True):
        height, width = entry["shape"]
        images.append({"id": image_id, "file_name": name.as_posix(), "width": width, "height": height})
        for each in entry["objects"]:
            owners = {"image_id": image_id, "category_id": data.class_ids[each["class"]] + 1}
            shape = {"segmentation": each["outline"], "area": each["area"], "bbox": each["box"], "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, **owners, **shape, **_score(each)})
    content = {
        "info": {"crispflow": {**data.about, "image_folder": _relative_path(data.folder, path)}},
        "licenses": [],
        "images": images,
        "categories": [
            {"id": number + 1, "name": name, "supercategory": ""} for name, number in data.class_ids.items()
        ],
        "annotations": annotations,
    }
    write_text(path, json.dumps(content, separators=(",", ":")))


def _write_labelme(folder: Path, data: _DataSet) -> None:
    for name, stem in data.stems().items():
        entry, path, shapes = data.entries[name], folder / f"{stem}.json", []
        for number, each in enumerate(entry["objects"], 1):
            for polygon in each["outline"]:
                points = np.reshape(polygon, (-1, 2)).astype(float).tolist()
                shape = {"label": each["class"], "points": points, "group_id": number, "shape_type": "polygon"}
                shapes.append({**shape, "description": "", "flags": {}, **_score(each)})
        height, width = entry["shape"]
        image = {"imagePath": _relative_path(data.folder / name, path), "imageData": None}
        content: dict[str, Any] = {"version": _LABELME_VERSION, "flags": {}, "shapes": shapes, **image}
        write_text(path, json.dumps({**content, "imageHeight": height, "imageWidth": width, "crispflow": data.about}))


def _write_yolo(folder: Path, data: _DataSet) -> None:
    """Trainers find an image's labels by putting ``labels`` for ``images`` in its path, so the images are copied."""
    for name, stem in data.stems().items():
        entry, lines = data.entries[name], []
        for each in entry["objects"]:
            fractions = (np.reshape(each["outline"], (-1, 2)) + _YOLO_OFFSET) / entry["shape"][::-1]
            numbers = " ".join(f"{value:.6f}" for value in fractions.ravel().tolist())
            lines.append(f"{data.class_ids[each['class']]} {numbers}\n")
        write_text(folder / "labels" / f"{stem}.txt", "".join(lines))
        source, copy = data.folder / name, folder / "images" / f"{stem}{name.suffix}"
        if source.is_file() and not (copy.exists() and copy.samefile(source)):
            write_bytes(copy, source.read_bytes())
    names = "".join(f"  {number}: {_yaml_text(name)}\n" for name, number in data.class_ids.items())
    write_text(folder / "data.yaml", f"train: images\nval: images\nnc: {len(data.class_ids)}\nnames:\n{names}")


FORMATS: dict[str, Callable[[Path, _DataSet], None]] = {
    "coco": _write_coco,
    "coco-polygons": _write_coco,
    "labelme": _write_labelme,
    "yolo": _write_yolo,
}


def common_folder(folders: Sequence[Path]) -> Path:
    """The deepest folder that is or holds each of these."""
    return Path(os.path.commonpath([_absolute(folder) for folder in folders]))


def _require_size(image: Path, shape: tuple[int, int]) -> None:
    """Raise if the image is at hand and its header gives another size, whichever way its orientation tag turns it."""
    with suppress(OSError), Image.open(image) as picture:
        if sorted(picture.size) != sorted(shape):
            raise InputError(f"the image is {picture.width}x{picture.height}, but its masks are {size_text(shape)}")


def _absolute(path: PathLike) -> Path:
    """With no ``..``, but with links as they are, so that a linked image keeps its name."""
    return Path(os.path.normpath(Path(path).absolute()))


def _relative_path(target: Path, file: Path) -> str:
    """The path of ``target`` relative to ``file``'s folder, so that the two may be moved together."""
    return Path(os.path.relpath(target.parent.resolve() / target.name, file.parent.resolve())).as_posix()


def _score(encoded: dict[str, Any]) -> dict[str, float]:
    return {} if encoded["score"] is None else {"score": encoded["score"]}


def _yaml_text(text: str) -> str:
    """A quoted YAML string, or ``no`` and ``007`` would be read as a boolean and a number."""
    letters = (letter if letter.isprintable() and letter not in '"\\' else f"\\U{ord(letter):08x}" for letter in text)
    return f'"{"".join(letters)}"'
