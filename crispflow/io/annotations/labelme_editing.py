"""An `Editor` of LabelMe files."""

import json
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from crispflow.io.annotations.data_sets import StoredObject, own_record
from crispflow.io.annotations.json_text import JsonText
from crispflow.io.annotations.labelme import LABELME_VERSION, LabelmeSet, is_labelme, labelme_objects, photograph_of
from crispflow.io.annotations.photographs import located, relative_path
from crispflow.io.annotations.transactions import Changes
from crispflow.io.files import list_files, reading
from crispflow.io.polygons import trace
from crispflow.types import InputError, naming, require_same_size
from crispflow.types.instances import Cutout


class LabelmeEditor(LabelmeSet):
    """A record is the tuple of an object's shapes. Points and lines are no objects, and stay."""

    def __init__(self, path: Path, root: Path, tolerance: float | None) -> None:
        self._only = path if path.is_file() else None
        super().__init__(path.parent if self._only else path, root)
        self._tolerance, self._changed = tolerance, set[Path]()
        self._texts: dict[Path, JsonText] = {}
        self._groups: dict[Path, count[int]] = {}
        if self._only:
            self._files = {located(photograph_of(path, self._text(path).content)): path}

    @property
    def classes(self) -> Sequence[str]:
        return list(self._labels)

    def has(self, image: Path) -> bool:
        return (file := self._files.get(located(image))) is not None and file.is_file()

    def files(self, image: Path | None) -> Sequence[Path]:
        return [self._file_of(image)] if image else []

    def objects(self, image: Path, shape: tuple[int, int]) -> list[StoredObject]:
        file = self._file_of(image)
        content = self._text(file).content
        with reading(file, "a LabelMe file") if file.exists() else naming(file):
            stated = content.get("imageHeight") or shape[0], content.get("imageWidth") or shape[1]
            require_same_size("the image, upright by any EXIF tag,", shape, "its annotations", tuple(map(int, stated)))
            return labelme_objects(content["shapes"], shape)

    def revised(
        self, image: Path, shape: tuple[int, int], old: StoredObject | None, name: str, cutout: Cutout | None
    ) -> StoredObject:
        self._labels[name] = None
        file = self._file_of(image)
        parts: Sequence[dict[str, Any]] = old.record if old else [{"description": "", "flags": {}}]
        if cutout:
            kept = parts[0] | {"shape_type": "polygon"} | ({"mask": None} if "mask" in parts[0] else {})
            polygons = trace(cutout, self._tolerance, corners=False)
            parts = [kept | {"points": polygon.astype(float).tolist()} for polygon in polygons]
        # Shapes of one label and group are one object.
        group, shapes = parts[0].get("group_id"), self._text(file).content["shapes"]
        is_renamed = old is not None and old.name != name and group is not None
        is_taken = is_renamed and any((each["label"], each.get("group_id")) == (name, group) for each in shapes)
        if old is None or is_taken or (group is None and len(parts) > 1):
            used = [each["group_id"] for each in shapes if isinstance(each.get("group_id"), int)]
            group = next(self._groups.setdefault(file, count(max(used, default=0) + 1)))
        return labelme_objects([part | {"label": name, "group_id": group} for part in parts], shape)[0]

    def set_objects(self, image: Path, shape: tuple[int, int], objects: Sequence[StoredObject]) -> None:
        file = self._file_of(image)
        content = self._text(file).content
        places = {id(each): place for place, each in enumerate(content["shapes"])}
        drawn = {id(part) for each in labelme_objects(content["shapes"], shape) for part in each.record}
        placed, place = [(places[id(each)], each) for each in content["shapes"] if id(each) not in drawn], -1
        for part in (part for each in objects for part in each.record):
            placed.append((place := places.get(id(part), place), part))
        content["shapes"] = [part for _, part in sorted(placed, key=lambda pair: pair[0])]
        if not file.exists():
            content |= {"imagePath": relative_path(image, file.parent), "imageHeight": shape[0], "imageWidth": shape[1]}
        if record := own_record(content):
            # With no checksum, no later run takes the image for its own.
            content["crispflow"] = record | {"checksum": None}
        self._changed.add(file)

    def changes(self) -> Changes:
        files, self._changed = self._changed, set()
        return {file: self._texts[file].encoded(self._texts[file].content) for file in files}

    def copied(self, output: Path) -> Changes:
        if self._only:
            return {output: self._copy(self._only, output)}
        files = [
            file for file in list_files(self._folder, (".json",), recursive=True) if not file.is_relative_to(output)
        ]
        places = {
            file: output / file.relative_to(self._folder) for file in files if str(file).casefold() in self._holders
        }
        return {place: partial(self._copy, file, place) for file, place in places.items() if file.exists()}

    def _copy(self, file: Path, place: Path) -> bytes:
        text = self._text(file)
        return text.encoded(
            text.content | {"imagePath": relative_path(photograph_of(file, text.content), place.parent)}
        )

    def _file_of(self, image: Path) -> Path:
        if located(image) not in self._files:
            self.claim(image)
        return self._files[located(image)]

    def _text(self, file: Path) -> JsonText:
        if file not in self._texts:
            text = JsonText(json.dumps(_EMPTY).encode(), "shapes")
            if file.exists():
                with reading(file, "a LabelMe file"):
                    if not is_labelme(json.loads(data := file.read_bytes())):
                        raise InputError("expected a LabelMe file, with shapes and an imagePath")
                    text = JsonText(data, "shapes")
            self._texts[file] = text
        return self._texts[file]


_EMPTY: dict[str, Any] = {"version": LABELME_VERSION, "flags": {}, "shapes": [], "imagePath": "", "imageData": None}
