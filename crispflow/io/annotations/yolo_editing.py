"""An `Editor` of a YOLO data set."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from crispflow.io.annotations.data_sets import StoredObject
from crispflow.io.annotations.photographs import located
from crispflow.io.annotations.transactions import Changes
from crispflow.io.annotations.yolo_files import RECORD_FILE, label_file, label_rows, yolo_object
from crispflow.io.annotations.yolo_sets import YoloSet, polygon_text
from crispflow.io.polygons import trace
from crispflow.types import InputError, naming
from crispflow.types.instances import Cutout


class YoloEditor(YoloSet):
    """A record is a line of a label file, with its line end."""

    def __init__(self, path: Path, root: Path, tolerance: float | None) -> None:
        super().__init__(path, root)
        self._tolerance = tolerance
        self._lines: dict[Path, list[str]] = {}

    @property
    def classes(self) -> Sequence[str]:
        return list(self._classes.values())

    def __len__(self) -> int:
        return len(set(self._places.values()))

    def has(self, image: Path) -> bool:
        place = self._places.get(located(image)) or self._own_copy(image)
        return place is not None and label_file(place).is_file()

    def files(self, image: Path | None) -> Sequence[Path]:
        return [self._files.config, self._folder / RECORD_FILE, *([self._label_file(image)] if image else [])]

    def objects(self, image: Path, shape: tuple[int, int]) -> list[StoredObject]:
        file = self._label_file(image)
        if file not in self._lines:
            # This names the file, if it is no text or its rows are bad.
            rows = label_rows(file) if file.exists() else []
            lines = file.read_bytes().decode("utf-8-sig").splitlines(keepends=True) if rows else []
            self._lines[file] = [line for line in lines if line.strip()]
        with naming(file):
            return [self._object(line, shape) for line in self._lines[file]]

    def revised(
        self, image: Path, shape: tuple[int, int], old: StoredObject | None, name: str, cutout: Cutout | None
    ) -> StoredObject:
        self.declare([name])
        words = old.record.split() if old else []
        number = words[0] if old and old.name == name else self._numbers[name]
        if cutout:
            score = words[-1:] if old and old.score is not None else []
            words = [number, polygon_text(trace(cutout, self._tolerance, corners=False, single=True), shape), *score]
        return self._object(f"{number} {' '.join(words[1:])}\n", shape)

    def set_objects(self, image: Path, shape: tuple[int, int], objects: Sequence[StoredObject]) -> None:
        file, lines = self._label_file(image), [each.record for each in objects]
        if not file.exists():
            self.put({"image": str(image), "shape": shape, "objects": []}, {})
        # With no checksum, no later run takes the image for its own.
        self._noted.get(self._inside(self._places[located(image)]), {})["checksum"] = None
        self._lines[file] = lines
        ended = [line if line.endswith(("\n", "\r")) else f"{line}\n" for line in lines[:-1]]
        self._labels[file] = "".join(ended + lines[-1:]).encode()

    def changes(self) -> Changes:
        changes = dict(super().changes())
        if not self._noted:
            del changes[self._folder / RECORD_FILE]
        self._labels, self._copies = {}, {}
        return changes

    def copied(self, output: Path) -> Changes:
        others = [self._folder / "labels/classes.txt", *self._folder.glob("*.txt")]
        files = [*filter(Path.is_file, others), *self._files.label_files(), *self._files.images()]
        copies: dict[Path, bytes | Callable[[], bytes]] = {}
        if self._files.config.exists():
            # The key path would lead a trainer back to the original.
            copies[output / self._files.config.name] = re.sub(r"(?m)^path *:.*\n?", "", self._files.text).encode()
        for file in files:
            if not file.is_relative_to(self._folder):
                raise InputError(f"{file}: this lies outside {self._folder}; put {self._files.config.name} above it")
            copies[output / file.relative_to(self._folder)] = self._labels.get(file, file.read_bytes)
        return copies

    def _label_file(self, image: Path) -> Path:
        if located(image) not in self._places:
            self.claim(image)
        self._sources.setdefault(self._places[located(image)], located(image))
        return label_file(self._places[located(image)])

    def _object(self, line: str, shape: tuple[int, int]) -> StoredObject:
        return yolo_object(np.array(line.split(), float), shape, self._classes)._replace(record=line)
