"""Adding to a COCO annotation file. Its ``info`` keeps a checksum of the annotations that we made for each image."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from crispflow.io.annotations.coco_files import CocoFile, category_id, is_coco
from crispflow.io.annotations.data_sets import ABOUT, MOVED, NOT_OURS, Entry, checksum, score_field
from crispflow.io.annotations.photographs import common_folder, located, relative_path
from crispflow.io.annotations.transactions import Changes
from crispflow.io.coco import coco_image_id
from crispflow.io.files import reading

# JavaScript, in which labelling tools show ids, rounds larger integers.
_LARGEST_ID = 2**53 - 1


class CocoSet:
    """A `DataSet` in one JSON file. Whatever does not concern the images that are put stays as it is.

    Attributes:
        preferred_ids: a new class takes its id from these, if that is free, and any other class an id after them.
            The file keeps them, so that a class which is added by hand takes none of a detector's.
    """

    def __init__(self, path: Path, root: Path) -> None:
        text, content = path.read_bytes().strip() if path.exists() else b"", None
        with suppress(ValueError):
            content = self._parsed(text)
        self._objection = f"{path}: this file is no COCO data set" if text and not is_coco(content) else None
        if content is None or not is_coco(content):
            content = {"info": {}, "licenses": [], "images": [], "categories": [], "annotations": []}
        self._path, self._root, self._content, self._is_indented = path, root, content, b"\n" in text
        with reading(path, "a COCO data set"):
            self._file = file = CocoFile(path, content)
            self._marks: dict[str, Any] = file.record.get("images", {})
            self.preferred_ids: dict[str, Any] = dict(file.record.get("category_ids", {}))
            self._folder, self._has_moved = self._find_photographs()
        self._keys = {located(file.photograph(key, self._folder)): key for key in file.images}
        self._make_room()
        self._class_ids = {name: key for key, name in reversed(file.classes.items())}
        self._annotation_ids = count(_after(entry.get("id") for entry in content.get("annotations", [])))
        self._next_image_id = _after(file.images)
        self._is_numbered = all(key == coco_image_id(name.stem) for key, name in file.files.items())
        self._new: dict[Any, list[dict[str, Any]]] = {}

    def __len__(self) -> int:
        return len(self._file.images)

    def declare(self, classes: Sequence[str]) -> str | None:
        for name in classes:
            if name not in self._class_ids:
                key = self.preferred_ids.get(name)
                key = (
                    _after([*self._file.classes, *self.preferred_ids.values()])
                    if key is None or key in self._file.classes
                    else key
                )
                self._class_ids[name] = key
                self._file.classes[key] = name
                self._content.setdefault("categories", []).append({"id": key, "name": name, "supercategory": ""})
        return self._objection

    def claim(self, image: Path) -> str | None:
        key = self._keys.get(located(image))
        entries, mark = self._file.entries.get(key, []), self._marks.get(str(key))
        # Tools list the images that are still to be labelled, too.
        if key is None or not (entries or mark):
            return None
        if not mark or mark.get("checksum") != self._checksum(entries):
            return f"{self._path}: what it has for {self._file.files[key]} {NOT_OURS}"
        return f"{self._path}: what it has for {self._file.files[key]} {MOVED}" if self._has_moved else None

    def put(self, entry: Entry, record: Mapping[str, Any]) -> None:
        image = Path(entry["image"])
        key = self._keys[located(image)] if located(image) in self._keys else self._list(image)
        height, width = entry["shape"]
        self._file.images[key] |= {"width": width, "height": height}
        ids = chain((old["id"] for old in self._file.entries.get(key, []) if "id" in old), self._annotation_ids)
        self._new[key] = [
            {"id": next(ids), "image_id": key, "category_id": self._class_ids[each["class"]]}
            | {"segmentation": each["outline"], "area": each["area"], "bbox": each["box"], "iscrowd": each["crowd"]}
            | score_field(each)
            for each in entry["objects"]
        ]
        self._marks[str(key)] = {**record, "checksum": self._checksum(self._new[key])}

    def changes(self) -> Changes:
        return {self._path: self._encoded(self._recorded())}

    def _parsed(self, text: bytes) -> Any:
        return json.loads(text)

    def _encoded(self, content: dict[str, Any]) -> bytes:
        layout: dict[str, Any] = {"indent": 2} if self._is_indented else {"separators": (",", ":")}
        return json.dumps(content, **layout).encode()

    def _annotations(self) -> list[dict[str, Any]]:
        """All of them. An image's new ones take the places of its old ones, and any more follow the last."""
        waiting, annotations = {key: iter(own) for key, own in self._new.items()}, list[Any]()
        for old in self._content.get("annotations", []):
            if (key := old["image_id"]) in waiting:
                annotations += islice(waiting[key], None if old is self._file.entries[key][-1] else 1)
            else:
                annotations.append(old)
        return [*annotations, *chain.from_iterable(waiting.values())]

    def _recorded(self, path: Path | None = None) -> dict[str, Any]:
        """The new content, with our record, for the set's own file or another."""
        folder = relative_path(self._folder, (path or self._path).parent)
        record = {
            **self._file.record,
            **ABOUT,
            "image_folder": folder,
            "made_file": self._file.is_ours,
            "images": self._marks,
            **({"category_ids": self.preferred_ids} if self.preferred_ids else {}),
        }
        info = self._content.get("info") or {}
        info = {**(info if isinstance(info, dict) else {"description": info}), "crispflow": record}
        return self._content | {"info": info, "annotations": self._annotations()}

    def _find_photographs(self) -> tuple[Path, bool]:
        """The folder that the names are relative to, and whether only the run's own images say so."""
        recorded = self._file.recorded_folder
        if folder := self._file.image_folder(self._root if self._root.is_dir() else None):
            return folder, False
        if found := self._file.fullest([self._root, self._root.parent]):
            return found[0], True
        return recorded if recorded and self._file.images else self._root, False

    def _make_room(self) -> None:
        """If we named the images, name them anew from a folder that holds this run's too. Their ids stay."""
        if self._file.is_ours and not self._root.resolve().is_relative_to(self._folder.resolve()):
            above = common_folder([self._folder.resolve(), self._root.resolve()])
            for key, image in self._file.images.items():
                inside = os.path.relpath(self._folder.resolve() / self._file.files[key], above)
                image["file_name"] = Path(inside).as_posix()
            self._folder = above

    def _list(self, image: Path) -> int:
        """List a new image. While all are named by number, as COCO's own are, that number is the id."""
        number = coco_image_id(image.stem)
        if isinstance(number, int) and self._is_numbered and number <= _LARGEST_ID and number not in self._file.images:
            key = number
        else:
            key, self._is_numbered = self._next_image_id, False
        self._next_image_id = max(self._next_image_id, key + 1)
        name = os.path.relpath(self._root.resolve() / image.relative_to(self._root), self._folder.resolve())
        self._file.images[key] = {"id": key, "file_name": Path(name).as_posix()}
        self._content["images"].append(self._file.images[key])
        return key

    def _checksum(self, entries: list[dict[str, Any]]) -> str:
        return checksum([(entry, self._file.classes[category_id(entry)]) for entry in entries])


def _after(ids: Iterable[Any]) -> int:
    """The number after all these ids, of which some tools write text."""
    return 1 + max((int(key) for key in ids if isinstance(key, int | float) or str(key).isdecimal()), default=0)
