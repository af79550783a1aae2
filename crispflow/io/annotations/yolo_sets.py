"""Adding to a YOLO data set. A file beside ``data.yaml`` notes each image's source, and a checksum of its labels."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.annotations.data_sets import ABOUT, NOT_OURS, Entry, checksum
from crispflow.io.annotations.photographs import free_stem, located, names_below, relative_path
from crispflow.io.annotations.transactions import Changes
from crispflow.io.annotations.yolo_files import RECORD_FILE, YoloFiles, label_file, new_config, with_classes
from crispflow.io.images import read_image
from crispflow.types import InputError

# Some readers of YOLO labels round to a pixel and others cut the fraction off. A quarter suits both.
_OFFSET = 0.25
# What Ultralytics trains on; it passes other files over in silence. It leaves a turned AVIF unturned, so that is out.
_TRAINED_SUFFIXES = (".bmp", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp")
_JPEG_SUFFIXES = (".jfif", ".jpe")


class YoloSet:
    """A `DataSet` of label files. Trainers find those by the images' paths, so images from elsewhere are copied in."""

    def __init__(self, path: Path, root: Path) -> None:
        self._root, self._files = root, YoloFiles(path)
        self._folder = folder = self._files.folder
        self._classes = dict(self._files.classes)
        self._numbers = {name: number for number, name in reversed(self._classes.items())}
        self._noted: dict[str, Any] = self._files.record.get("images", {})
        images = self._files.images()
        # Images are known here by their place in the set. A source is the photograph that one is a copy of.
        self._sources = {
            place: located(folder / noted["source"])
            for name, noted in self._noted.items()
            if ".." not in Path(name).parts and (place := folder / name).is_relative_to(folder)
            if place.exists() or label_file(place).exists()
        }
        self._places = {source: place for place, source in self._sources.items()}
        self._places |= {located(image): image for image in images}
        self._by_stem, self._by_labels = defaultdict(list), defaultdict(list)
        for place in dict.fromkeys([*images, *self._sources]):
            self._by_stem[place.stem].append(place)
            self._by_labels[_key(place)].append(place)
        train = self._files.train or folder
        named = [(source, place) for place, source in self._sources.items() if place.is_relative_to(train)]
        self._name = names_below(root, [(source, place.relative_to(train)) for source, place in named])
        self._labels: dict[Path, bytes] = {}
        self._copies: dict[Path, Callable[[], bytes]] = {}

    def __len__(self) -> int:
        return len(self._places)

    def declare(self, classes: Sequence[str]) -> str | None:
        new = [name for name in dict.fromkeys(classes) if name not in self._numbers]
        for number, name in enumerate(new, max(self._classes, default=-1) + 1):
            self._classes[number], self._numbers[name] = name, number
        if new and self._files.text.strip() and not self._is_config_ours:
            return f"{self._files.config}: this was not made by crispflow, and has no class {new[0]!r}"
        return None

    def claim(self, image: Path) -> str | None:
        source = located(image)
        if source not in self._places:
            self._places[source] = self._own_copy(image) or self._new_place(image)
        place = self._places[source]
        noted, labels = self._noted.get(self._inside(place), {}), label_file(place)
        if others := [
            other for other in self._by_labels[_key(place)] if other != place and label_file(other) == labels
        ]:
            raise InputError(f"{image}: it would share {labels} with {others[0].name}; rename one of them")
        is_our_copy = place in self._sources and place.exists() and noted.get("copy") == checksum(place.read_bytes())
        self._sources[place] = self._sources.get(place, source) if source == located(place) else source
        if labels.exists() and noted.get("checksum") != self._checksum(labels.read_bytes()):
            return f"{labels}: this {NOT_OURS}"
        if place.exists() and image.exists() and not (is_our_copy or _is_same(image, place)):
            return f"{place}: this photograph {NOT_OURS}"
        return None

    def put(self, entry: Entry, record: Mapping[str, Any]) -> None:
        image, lines = Path(entry["image"]), []
        place = self._places[located(image)]
        for each in entry["objects"]:
            lines.append(f"{self._numbers[each['class']]} {polygon_text(each['outline'], entry['shape'])}\n")
        self._labels[label_file(place)] = labels = "".join(lines).encode()
        copy = self._noted.get(self._inside(place), {}).get("copy")
        noted = {**record, "source": relative_path(self._sources[place], self._folder), "shape": entry["shape"]}
        self._noted[self._inside(place)] = noted = noted | {"checksum": self._checksum(labels), "copy": copy}
        if image.is_file() and not _is_same(image, place):
            self._copies[place] = partial(_copied, image, place, noted)

    def changes(self) -> Changes:
        # Classes come before the labels that use them, and those before their images, which else are background.
        # The record is encoded last, as it holds the copies' checksums.
        record = {**ABOUT, "made_config": self._is_config_ours, "images": self._noted}
        last = {self._folder / RECORD_FILE: lambda: json.dumps({"crispflow": record}).encode()}
        return {self._files.config: self._config().encode(), **self._labels, **self._copies, **last}

    @property
    def _is_config_ours(self) -> bool:
        return self._files.record.get("made_config") or not self._files.text.strip() or self._is_first_version

    @property
    def _is_first_version(self) -> bool:
        """That had no record, and a key ``nc``, on which CVAT fails."""
        start = f'train: images\nval: images\nnc: {len(self._files.classes)}\nnames:\n  0: "'
        return self._files.text.replace("\r\n", "\n").startswith(start)

    def _config(self) -> str:
        text, new = self._files.text, dict(list(self._classes.items())[len(self._files.classes) :])
        if not text.strip() or text == new_config({}):
            return new_config(self._classes)
        if self._is_first_version:
            text = "".join(line for line in text.splitlines(keepends=True) if not line.startswith("nc: "))
        elif not new:
            return self._files.config.read_bytes().decode()
        return with_classes(text, new) if new else text

    def _own_copy(self, image: Path) -> Path | None:
        """The same photograph in any split, unless it is there for another image that is still at hand."""
        for place in self._by_stem[image.stem]:
            if not (place in self._sources and self._sources[place].exists()) and _is_same(image, place):
                return place
        return None

    def _new_place(self, image: Path) -> Path:
        train = self._files.train
        if any(image.is_relative_to(folder) for folder in self._files.image_folders):
            place = image
        elif train is None or not (train.is_relative_to(self._folder) and "images" in train.parts):
            raise InputError(
                f"{self._files.config}: its train is no folder of images here; put {image.name} in the set"
            )
        elif self._root.resolve() == self._folder.resolve() and image.is_file():
            raise InputError(f"{self._folder}: YOLO's copies of the images would lie among them; name another folder")
        else:
            suffix = _copy_suffix(image)

            def place_of(stem: Path) -> Path:
                # A further folder called images would lead trainers to the wrong labels.
                return train.joinpath(
                    *(part + "_" * (part == "images") for part in stem.parts[:-1]), stem.name + suffix
                )

            place = place_of(free_stem(image, self._name(image), lambda stem: self._holder(place_of(stem))))
        if place not in self._by_labels[_key(place)]:
            self._by_labels[_key(place)].append(place)
        return place

    def _holder(self, place: Path) -> Path | None:
        """The other image that has these labels. Somebody's photograph in this very place is left to `claim`."""
        others = [other for other in self._by_labels[_key(place)] if other != place or other in self._sources]
        return self._sources.get(others[0], others[0]) if others else None

    def _inside(self, place: Path) -> str:
        if not place.is_relative_to(self._folder):
            raise InputError(f"{place}: its labels lie outside {self._folder}; name the folder that holds them")
        return place.relative_to(self._folder).as_posix()

    def _checksum(self, labels: bytes) -> str:
        """Of the rows and their classes' names. An editor's line ends are no change."""
        rows = [line.split() for line in labels.decode(errors="replace").splitlines() if line.strip()]
        return checksum([(row, row[0].isdecimal() and self._classes.get(int(row[0]))) for row in rows])


def polygon_text(outline: Any, shape: Sequence[int]) -> str:
    """A polygon's x and y in pixels, as a line's fractions of an image of ``(H, W)``."""
    fractions = (np.reshape(outline, (-1, 2)) + _OFFSET) / shape[::-1]
    return " ".join(f"{value:.6f}" for value in fractions.ravel().tolist())


def _key(image: Path) -> str:
    """Some systems take names that differ only in case for one."""
    return str(label_file(image)).casefold()


def _is_same(image: Path, place: Path) -> bool:
    return image.is_file() and place.is_file() and (image.samefile(place) or image.read_bytes() == place.read_bytes())


def _copy_suffix(image: Path) -> str:
    suffix = image.suffix.lower()
    return image.suffix if suffix in _TRAINED_SUFFIXES else ".jpg" if suffix in _JPEG_SUFFIXES else ".png"


def _copied(image: Path, place: Path, noted: dict[str, Any]) -> bytes:
    """The photograph's bytes, or its upright pixels as PNG if trainers cannot read it."""
    content = image.read_bytes()
    if place.suffix == ".png" != image.suffix.lower():
        Image.fromarray(read_image(image)).save(encoded := io.BytesIO(), "PNG")
        content = encoded.getvalue()
    noted["copy"] = checksum(content)
    return content
