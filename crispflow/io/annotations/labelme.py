"""LabelMe: a JSON file for each image. Ours keep a checksum of their shapes, which LabelMe saves along."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from crispflow.io.annotations.data_sets import (
    ABOUT,
    MOVED,
    NOT_OURS,
    Entry,
    StoredImage,
    StoredObject,
    as_shape,
    checksum,
    own_record,
    score_field,
)
from crispflow.io.annotations.photographs import (
    Orientation,
    free_stem,
    located,
    names_below,
    read_header,
    relative_path,
)
from crispflow.io.annotations.transactions import Changes
from crispflow.io.coco import load_json
from crispflow.io.files import list_files, reading
from crispflow.io.polygons import as_points
from crispflow.types import InputError, naming
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

# The release of LabelMe whose layout is written.
LABELME_VERSION = "5.5.0"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
# How many points each shape needs. X-AnyLabeling calls an oriented rectangle a rotation.
_FEWEST_POINTS = {"polygon": 1, "oriented_rectangle": 4, "rotation": 4, "rectangle": 2, "circle": 2, "mask": 2}


def is_labelme(content: Any) -> bool:
    """Whether JSON has the shape of a LabelMe file."""
    return isinstance(content, dict) and isinstance(content.get("shapes"), list) and "imagePath" in content


def labelme_files(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The LabelMe files at any depth, with their content. Other JSON files, and damaged ones, are passed over."""
    for file in list_files(folder, (".json",), recursive=True) if folder.is_dir() else ():
        with suppress(ValueError):
            if is_labelme(content := load_json(file)):
                yield file, content


class LabelmeSet:
    """A `DataSet` of a file for each image. Its fields other than the shapes and the image's stay as they are."""

    def __init__(self, folder: Path, root: Path) -> None:
        self._folder = folder
        self._files: dict[Path, Path] = {}
        # By each file's path in lower case, as some systems have it: its image, and whether it is our unedited work.
        self._holders: dict[str, tuple[Path, bool]] = {}
        self._labels: dict[str, None] = {}
        for file, content in labelme_files(folder):
            with naming(file):
                is_ours = own_record(content).get("checksum") == _checksum(content["shapes"])
            self._labels |= {str(shape.get("label")): None for shape in content["shapes"]}
            image = located(photograph_of(file, content))
            self._holders[str(file).casefold()] = image, is_ours
            # Of several files for one image, its own is the one named after it, and not a copy in a subfolder.
            rivals = file, self._files.get(image, file)
            self._files[image] = min(rivals, key=lambda each: (each.stem != image.stem, len(each.parts)))
        self._name = names_below(root, [(image, file.relative_to(folder)) for image, file in self._files.items()])
        self._changes: dict[Path, bytes] = {}

    def __len__(self) -> int:
        return len(self._files)

    def declare(self, classes: Sequence[str]) -> str | None:
        return None

    def claim(self, image: Path) -> str | None:
        place = located(image)
        if place not in self._files:
            self._files[place] = self._file(free_stem(image, self._name(image), partial(self._holder, image)))
        file = self._files[place]
        holder, is_ours = self._holders.get(str(file).casefold(), (place, not file.exists()))
        self._holders[str(file).casefold()] = place, True
        if not is_ours:
            return f"{file}: this {NOT_OURS}"
        return None if holder == place else f"{file}: this {MOVED}"

    def put(self, entry: Entry, record: Mapping[str, Any]) -> None:
        image, (height, width) = Path(entry["image"]), entry["shape"]
        file = self._files[located(image)]
        shapes = [
            {"label": each["class"], "points": np.reshape(polygon, (-1, 2)).astype(float).tolist(), "group_id": number}
            | {"shape_type": "polygon", "description": "", "flags": {}, **score_field(each)}
            for number, each in enumerate(entry["objects"], 1)
            for polygon in each["outline"]
        ]
        content: dict[str, Any] = {"version": LABELME_VERSION, "flags": {}}
        with suppress(FileNotFoundError, ValueError):
            content |= old if is_labelme(old := load_json(file)) else {}
        # LabelMe shows an embedded photograph in place of the file, and it may be the only copy.
        embedded = content.get("imageData") if not image.exists() else None
        content |= {"shapes": shapes, "imagePath": relative_path(image, file.parent), "imageData": embedded}
        content |= {"imageHeight": height, "imageWidth": width}
        content["crispflow"] = {**ABOUT, **record, "checksum": _checksum(shapes)}
        self._changes[file] = json.dumps(content).encode()

    def changes(self) -> Changes:
        return self._changes

    def _file(self, stem: Path) -> Path:
        return self._folder / f"{stem}.json"

    def _holder(self, image: Path, stem: Path) -> Path | None:
        """The other image that has this file. One of the same name that is gone may be this one, moved."""
        holder, _ = self._holders.get(str(self._file(stem)).casefold(), (None, False))
        return None if holder and holder.name == image.name and image.exists() and not holder.exists() else holder


def read_labelme(path: Path, images: Path | None, orientation: Orientation) -> Iterator[StoredImage]:
    """The images of one file or of a folder. ``images`` holds the photographs, if not where the files say."""
    for file in list_files(path, (".json",), recursive=True) if path.is_dir() else [path]:
        with reading(file, "a LabelMe file"):
            if is_labelme(content := load_json(file)):
                own_record(content)
                image = photograph_of(file, content)
                if images:
                    image = images / file.parent.relative_to(path if path.is_dir() else path.parent) / image.name
                shape = _stated_shape(content, image, orientation)
                yield StoredImage(image, shape, labelme_objects(content["shapes"], shape))


def photograph_of(file: Path, content: dict[str, Any]) -> Path:
    """Where ``imagePath`` leads; or, if that was a path on another computer, the file of its name beside this one."""
    stated = file.parent / str(content["imagePath"]).replace("\\", "/")
    beside = file.parent / stated.name
    return beside if not stated.is_file() and beside.is_file() else stated


def _checksum(shapes: list[Any]) -> str:
    """LabelMe adds empty fields when it saves, which is no edit."""
    return checksum([{key: value for key, value in dict(shape).items() if value} for shape in shapes])


def _stated_shape(content: dict[str, Any], image: Path, orientation: Orientation) -> tuple[int, int]:
    if content.get("imageHeight") and content.get("imageWidth"):
        return as_shape(content["imageHeight"], content["imageWidth"])
    if content.get("imageData"):
        return _embedded(content["imageData"]).size[::-1]
    if header := read_header(image):
        return as_shape(*header.shape_as(orientation))
    raise InputError(f"it gives no image size, and {image} cannot be read")


def labelme_objects(shapes: list[dict[str, Any]], size: tuple[int, int]) -> list[StoredObject]:
    """Shapes of one label and ``group_id`` are one object."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for index, shape in enumerate(shapes):
        kind = shape.get("shape_type") or "polygon"
        if kind in _WITHOUT_AREA:
            continue
        points = as_points(shape["points"])
        if len(points) < _FEWEST_POINTS.get(kind, np.inf):
            raise InputError(f"shape {index}: cannot draw a {kind} of {len(points)} points")
        key = index if shape.get("group_id") is None else (shape["label"], shape["group_id"])
        patch = _embedded(shape["mask"]).convert("L") if kind == "mask" else None
        groups.setdefault(key, []).append(shape | {"shape_type": kind, "points": points, "mask": patch, "given": shape})
    return [
        StoredObject(
            partial(_draw, parts, size),
            str(parts[0]["label"]),
            parts[0].get("score"),
            is_box=len(parts) == 1 and parts[0]["shape_type"] == "rectangle",
            record=tuple(part["given"] for part in parts),
        )
        for parts in groups.values()
    ]


def _draw(parts: list[dict[str, Any]], size: tuple[int, int]) -> np.ndarray:
    """As LabelMe draws shapes: with Pillow, and with their outlines."""
    canvas = Image.new("1", size[::-1])
    pen = ImageDraw.Draw(canvas)
    for part in parts:
        kind, points = part["shape_type"], part["points"]
        if kind == "mask":
            canvas.paste(1, tuple(points[0].astype(int).tolist()), Image.fromarray(np.asarray(part["mask"]) > 0))
        elif kind == "circle":
            radius = np.hypot(*(points[1] - points[0]))
            pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1, outline=1)
        elif kind == "rectangle":
            pen.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1, outline=1)
        elif len(points) > 2:
            pen.polygon(points.ravel().tolist(), fill=1, outline=1)
    return np.asarray(canvas.convert("L")) > 0


def _embedded(text: str) -> Image.Image:
    picture = Image.open(io.BytesIO(base64.b64decode(text)))
    require_pixels(picture.size[::-1], PICTURE_PIXELS, "a picture")
    return picture
