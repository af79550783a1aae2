"""YOLO data sets as Ultralytics, Roboflow, CVAT and Label Studio lay them out: ``data.yaml``, images and labels."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from crispflow.io.annotations.data_sets import StoredImage, StoredObject, as_shape, own_record
from crispflow.io.annotations.photographs import Orientation, absolute, read_header
from crispflow.io.coco import load_json
from crispflow.io.files import list_files, reading
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.io.polygons import as_points
from crispflow.types import InputError, naming

CONFIG_SUFFIXES = (".yaml", ".yml")
# Neither the labels nor data.yaml have room for a note of ours: CVAT takes each unknown key there for a split.
RECORD_FILE = "crispflow.json"


def config_file(folder: Path) -> Path | None:
    """``data.yaml``, or else the folder's one YAML file that names classes."""
    if (folder / "data.yaml").is_file():
        return folder / "data.yaml"
    files = list_files(folder, CONFIG_SUFFIXES) if folder.is_dir() else []
    files = [file for file in files if re.search(rb"^names *:", file.read_bytes(), re.MULTILINE)]
    if len(files) > 1:
        raise InputError(f"{folder}: {files[0].name} and {files[1].name} both name classes; call one data.yaml")
    return files[0] if files else None


class YoloFiles:
    """Where a set's files are, and its classes.

    Attributes:
        config: the YAML file, which need not exist. ``text`` is its content.
        classes: each class's name by its number.
        train: the folder of the images for training; None if a file lists them.
        image_folders: the folders of all splits.
        record: what we noted of the images that we labelled.
    """

    def __init__(self, path: Path) -> None:
        self.folder = path.parent if path.is_file() else path
        self.config = path if path.is_file() else config_file(path) or path / "data.yaml"
        with reading(self.folder / RECORD_FILE, "crispflow's record") as file:
            self.record = own_record(load_json(file)) if file.exists() else {}
        with reading(self.config, "a YOLO data set"):
            self.text = self.config.read_bytes().decode("utf-8-sig") if self.config.exists() else ""
            # This loader gives only text, so that a class may be called no, or 007.
            settings = yaml.load(self.text, yaml.BaseLoader) or {}
            if "kpt_shape" in settings:
                raise InputError("expected polygons or boxes, but this set holds keypoints")
            splits = {key: self._folders(settings, key) for key in ("train", "val", "test")}
            self.classes = _stated_classes(settings)
        is_placed = settings.get("train") or any(str(value).endswith(".txt") for value in settings.values())
        self.train = next(iter(splits["train"]), None) if is_placed else self.folder / "images"
        folders = [self.folder / "images", *(folder for split in splits.values() for folder in split)]
        self.image_folders = [each for each in dict.fromkeys(folders) if not set(each.parents) & set(folders)]
        self.classes = self.classes or self._unstated_classes()

    def images(self) -> list[Path]:
        """The photographs of all splits."""
        folders = filter(Path.is_dir, self.image_folders)
        return [image for folder in folders for image in list_files(folder, IMAGE_SUFFIXES, recursive=True)]

    def label_files(self) -> list[Path]:
        """The labels of all splits."""
        folders = filter(Path.is_dir, {label_file(folder / "any").parent: None for folder in self.image_folders})
        files = [file for folder in folders for file in list_files(folder, (".txt",), recursive=True)]
        # LabelImg keeps its list of classes among the labels.
        return [file for file in files if file.name != "classes.txt"]

    def _folders(self, settings: dict[str, Any], split: str) -> list[Path]:
        """A ``path`` is often one on another computer, and Roboflow starts each split with a ``../`` too many."""
        stated = settings.get(split) or []
        folders = []
        for each in [stated] if isinstance(stated, str) else stated:
            name = each.replace("\\", "/")
            places = [self.folder / name.removeprefix("../"), self.folder / name]
            places = [absolute(place) for place in (*places, self.folder / settings.get("path", "") / name)]
            if Path(name).suffix not in (".txt", *IMAGE_SUFFIXES):
                folders.append(next(filter(Path.is_dir, places), places[0]))
        return folders

    def _unstated_classes(self) -> dict[int, str]:
        """Label Studio's list; with none, the numbers in use stand for themselves, so that no new class takes one."""
        for file in filter(Path.is_file, (self.folder / "classes.txt", self.folder / "labels/classes.txt")):
            with reading(file, "a list of classes"):
                return dict(enumerate(map(str.strip, file.read_text("utf-8-sig").rstrip().splitlines())))
        numbers = [int(row[0]) for file in self.label_files() for row in label_rows(file)]
        return {number: str(number) for number in range(max(numbers, default=-1) + 1)}


def label_file(image: Path) -> Path:
    """Trainers put ``labels`` for the last folder called ``images``."""
    parts = list(image.with_suffix(".txt").parts)
    if "images" in parts:
        parts[-1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def with_classes(text: str, new: Mapping[int, str]) -> str:
    """A YAML file's text with further classes. Its comments, layout and other keys stay."""
    nodes = {key.value: node for key, node in yaml.compose(text, yaml.BaseLoader).value}
    names = nodes.get("names")
    if names is None or not names.value:
        settings = yaml.safe_load(text)
        classes = _stated_classes(settings) | dict(new)
        settings |= {"names": classes} | ({"nc": len(classes)} if "nc" in settings else {})
        return yaml.safe_dump(settings, sort_keys=False)
    is_list = isinstance(names, yaml.SequenceNode)
    end = (names.value[-1] if is_list else names.value[-1][1]).end_mark.index
    items = [("" if is_list else f"{number}: ") + _quoted(name) for number, name in new.items()]
    if names.flow_style:
        start = ", "
    else:
        start = ("\r\n" if "\r\n" in text else "\n") + " " * names.start_mark.column + "- " * is_list
        end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
    edits = [(end, end, "".join(start + item for item in items))]
    if "nc" in nodes:
        edits.append((nodes["nc"].start_mark.index, nodes["nc"].end_mark.index, str(len(names.value) + len(new))))
    for first, last, replacement in sorted(edits, reverse=True):
        text = text[:first] + replacement + text[last:]
    return text


def new_config(classes: Mapping[int, str]) -> str:
    """The ``data.yaml`` that we write."""
    names = "".join(f"\n  {number}: {_quoted(name)}" for number, name in classes.items())
    return f"train: images\nval: images\nnames:{names or ' {}'}\n"


def read_yolo(path: Path, images: Path | None, orientation: Orientation) -> Iterator[StoredImage]:
    """Each photograph with its objects; one with no labels has none. ``images`` stands for the folder ``images``."""
    files = YoloFiles(absolute(path))
    if images:
        found = list_files(images, IMAGE_SUFFIXES, recursive=True)
        labels = {image: label_file(files.folder / "images" / image.relative_to(images)) for image in found}
    else:
        labels = {image: label_file(image) for image in files.images()}
    # Labels are fractions of a size that only the photograph gives, or else our record.
    shapes = {files.folder / name: noted["shape"] for name, noted in files.record.get("images", {}).items()}
    left = set(files.label_files()) - set(labels.values())
    labels |= {image: label_file(image) for image in shapes if label_file(image) in left}
    if left := left - set(labels.values()):
        raise InputError(f"{min(left)}: its photograph is missing ({len(left)} are); name their folder as images=")
    for image, file in labels.items():
        with naming(image):
            header = read_header(image)
            if header is None and image not in shapes:
                raise InputError("cannot be read as an image")
            shape = as_shape(*(header.shape_as(orientation) if header else shapes[image]))
        with naming(file):
            objects = [yolo_object(row, shape, files.classes) for row in (label_rows(file) if file.exists() else ())]
        yield StoredImage(image, shape, objects, tuple(files.classes.values()))


def _stated_classes(settings: dict[str, Any]) -> dict[int, str]:
    names = settings.get("names") or [str(number) for number in range(int(settings.get("nc") or 0))]
    if isinstance(names, str):
        raise InputError(f"expected names to list the classes, got {names!r}")
    return dict(enumerate(names) if isinstance(names, list) else sorted((int(key), names[key]) for key in names))


def label_rows(file: Path) -> list[np.ndarray]:
    """The checked numbers of each line."""
    with reading(file, "YOLO labels"):
        rows = [np.array(line.split(), float) for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
        for row in rows:
            if len(row) < 5 or row[0] not in range(2**16) or not (np.abs(row[1:]) <= 2).all():
                raise InputError(
                    f"expected a class number and 4 or more fractions of the image, got {row[:7].tolist()}"
                )
        return rows


def yolo_object(row: np.ndarray, shape: tuple[int, int], classes: dict[int, str]) -> StoredObject:
    """A row is a class, then a polygon or a box's centre and size, and after either a predictor's confidence."""
    if int(row[0]) not in classes:
        raise InputError(f"the class {int(row[0])} is not among the set's {len(classes)} names")
    has_score = len(row) % 2 == 0
    points = as_points(row[1 : len(row) - has_score]) * shape[::-1]
    score = row[-1] if has_score else None
    return StoredObject(partial(_draw, points, shape), classes[int(row[0])], score, is_box=len(points) == 2)


def _draw(points: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    if len(points) == 2:
        (x0, y0), (x1, y1) = np.rint(points[0] + points[1] * [[-0.5], [0.5]]).clip(0).astype(int)
        mask[y0:y1, x0:x1] = 1
    else:
        # Ultralytics cuts fractions off. The nudge keeps a whole number that six decimals left just short.
        cv2.fillPoly(mask, [np.floor(points + 0.01).astype(np.int32)], 1)
    return mask.view(bool)


def _quoted(text: str) -> str:
    """A quoted YAML string on one line, or ``no`` and ``007`` would be read as a boolean and a number."""
    return yaml.safe_dump(text, default_style='"', width=float("inf")).rstrip()
