"""An `Editor` of a COCO annotation file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.annotations.coco_sets import CocoSet
from crispflow.io.annotations.data_sets import StoredObject
from crispflow.io.annotations.json_text import JsonText
from crispflow.io.annotations.photographs import located
from crispflow.io.annotations.transactions import Changes
from crispflow.io.coco import encode_runs
from crispflow.io.polygons import trace
from crispflow.types import InputError, require_same_size
from crispflow.types.instances import Cutout


class CocoEditor(CocoSet):
    """A record is an annotation. A mask stays polygons or run lengths; a new one is polygons if ``has_polygons``."""

    def __init__(self, path: Path, root: Path, tolerance: float | None, has_polygons: bool) -> None:
        self._text: JsonText | None = None
        super().__init__(path, root)
        if self._objection:
            raise InputError(self._objection)
        self._tolerance, self._has_polygons = tolerance, has_polygons
        self._owners = {entry.get("id"): entry["image_id"] for entry in self._content.get("annotations", [])}

    @property
    def classes(self) -> Sequence[str]:
        return list(self._file.classes.values())

    def has(self, image: Path) -> bool:
        key = self._keys.get(located(image))
        return bool(self._entries(key)) or str(key) in self._marks

    def files(self, image: Path | None) -> Sequence[Path]:
        return [self._path]

    def objects(self, image: Path, shape: tuple[int, int]) -> list[StoredObject]:
        if (key := self._keys.get(located(image))) is None:
            return []
        require_same_size("the image, upright by any EXIF tag,", shape, "its annotations", self._file.shape(key))
        return [self._file.stored_object(entry, shape) for entry in self._entries(key)]

    def revised(
        self, image: Path, shape: tuple[int, int], old: StoredObject | None, name: str, cutout: Cutout | None
    ) -> StoredObject:
        self.declare([name])
        entry = dict(old.record) if old else {"id": next(self._annotation_ids), "image_id": self._key(image, shape)}
        # Two categories may share a name.
        if old is None or old.name != name:
            entry["category_id"] = self._class_ids[name]
        if cutout:
            given, outline = entry.get("segmentation"), list[Any]()
            if isinstance(given, list) if given else self._has_polygons:
                outline = [each.ravel().tolist() for each in trace(cutout, self._tolerance, corners=True)]
            entry |= {"segmentation": outline or encode_runs(cutout, shape), "bbox": cutout.box}
            entry |= {"area": int(np.count_nonzero(cutout.mask)), "iscrowd": entry.get("iscrowd", 0)}
        return self._file.stored_object(entry, shape)

    def set_objects(self, image: Path, shape: tuple[int, int], objects: Sequence[StoredObject]) -> None:
        key = self._key(image, shape)
        known = set(map(id, self._entries(key)))
        # The id of an object that comes back may have gone to another since.
        self._new[key] = [
            each
            if id(each) in known or self._owners.setdefault(each.get("id"), key) == key
            else each | {"id": next(self._annotation_ids)}
            for each in (stored.record for stored in objects)
        ]

    def changes(self) -> Changes:
        # With no checksum, no later run takes the image for its own.
        self._marks |= {str(key): {"checksum": None} for key in self._new}
        content = self._content = self._recorded()
        self._file.entries |= self._new
        self._new = {}
        return {self._path: self._encoded(content)}

    def copied(self, output: Path) -> Changes:
        content = self._content | {"annotations": self._annotations()}
        if self._file.recorded_folder:
            content["info"] = self._recorded(output)["info"]
        return {output: self._encoded(content)}

    def _parsed(self, text: bytes) -> Any:
        self._text = JsonText(text, "annotations") if text.lstrip(b"\xef\xbb\xbf").startswith(b"{") else None
        return self._text.content if self._text else super()._parsed(text)

    def _encoded(self, content: dict[str, Any]) -> bytes:
        return self._text.encoded(content) if self._text else super()._encoded(content)

    def _entries(self, key: Any) -> list[dict[str, Any]]:
        return self._new[key] if key in self._new else self._file.entries.get(key, [])

    def _key(self, image: Path, shape: tuple[int, int]) -> Any:
        if located(image) not in self._keys:
            key = self._keys[located(image)] = self._list(image)
            self._file.images[key] |= {"width": shape[1], "height": shape[0]}
            self._file.files[key] = self._file.images[key]["file_name"]
        return self._keys[located(image)]
