"""The data set behind the page. Each edit is on disk before it is answered."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crispflow.io.annotations.data_sets import StoredObject, checksum
from crispflow.io.annotations.editors import Editor, Shape, open_editor
from crispflow.io.annotations.transactions import changing, commit, recover
from crispflow.labelling.row_masks import from_rows, to_rows
from crispflow.types import InputError
from crispflow.types.instances import Cutout, as_names


class LabelStore:
    """A set at ``path``, whose files lie in ``folder``, for images below ``root``.

    An object's id is a digest of its record, so it is the same in every tab, and changes with the object. An edit
    names the objects that go and those that come, and so never undoes what another tab or program has done.
    """

    def __init__(self, path: Path, folder: Path, format: str, root: Path) -> None:
        self._path, self._folder, self._format, self._root = path, folder, format, root
        self._lock = threading.Lock()
        self._editor: Editor | None = None
        self._stamps: dict[Path, object] = {}
        # Every object that was seen, by image and id, so that an undo brings back its very bytes.
        self._known: dict[tuple[Path, str], StoredObject] = {}
        self._rows: dict[tuple[Path, str], dict[str, Any]] = {}

    def check(self, image: Path) -> None:
        """Raise if the set cannot be read, or has no place for this image."""
        with self._opened(image):
            pass

    def overview(self, images: Sequence[Path]) -> dict[str, Any]:
        """The classes, and for each image whether it is done. One that only a run of crispflow labelled is not."""
        recover(self._folder)
        with self._lock:
            # Claims change an editor, so they get one of their own.
            editor = open_editor(self._path, self._format, self._root, tolerance=0)
            done = [editor.has(image) and bool(editor.claim(image)) for image in images]
            return {"classes": list(editor.classes), "done": done}

    def objects(self, image: Path, shape: Shape) -> list[dict[str, Any]]:
        """The image's, as the page takes them."""
        with self._opened(image) as editor:
            self._rows = {key: rows for key, rows in self._rows.items() if key[0] == image}
            return [self._shown(image, each) for each in editor.objects(image, shape)]

    def edit(self, image: Path, shape: Shape, remove: Sequence[str], add: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """Remove objects by id, and add others in their place. With neither, the image is only marked as done.

        Each of ``add`` is an earlier object's ``id``; or a ``class``, with a ``mask`` or an object that it is ``like``.
        Returns what was ``added``, all ``ids`` in their order, and whether one to remove was ``gone`` already.
        """
        with changing(self._folder), self._opened(image, is_locked=True) as editor:
            objects = editor.objects(image, shape)
            ids, place = [self._id(image, each) for each in objects], len(objects)
            is_gone = not set(remove) <= set(ids)
            added = [self._made(editor, image, shape, each, is_gone) for each in add]
            for index in (ids.index(key) for key in remove if key in ids):
                place = min(place, index)
                del objects[index], ids[index]
            if add and not remove and isinstance(add[0].get("place"), int):
                place = add[0]["place"]
            objects[place:place] = added
            editor.set_objects(image, shape, objects)
            commit(self._folder, editor.changes())
            self._stamps |= {file: _stamp(file) for file in editor.files(image)}
            shown = [self._shown(image, each) for each in added]
            return {"added": shown, "ids": [self._id(image, each) for each in objects], "gone": is_gone}

    def _made(self, editor: Editor, image: Path, shape: Shape, wanted: dict[str, Any], is_copy: bool) -> StoredObject:
        """If another tab has changed the object, both versions stay, so this one may not take its other fields."""
        old = self._known.get((image, wanted.get("id") or wanted.get("like") or ""))
        if old is None and "mask" not in wanted:
            raise InputError("this object is not known; reload the page")
        if old is not None and "id" in wanted and not is_copy:
            return old
        cutout = from_rows(wanted["mask"], shape) if "mask" in wanted else None
        if old is not None and is_copy:
            return editor.revised(image, shape, None, wanted.get("class", old.name), cutout or Cutout.of(old.draw()))
        return editor.revised(image, shape, old, as_names(str(wanted["class"]))[0], cutout)

    @contextmanager
    def _opened(self, image: Path | None, is_locked: bool = False) -> Iterator[Editor]:
        """The set as it is on disk. After any error it is read again, since memory may hold what was not written."""
        if not is_locked:
            recover(self._folder)
        with self._lock:
            try:
                if self._editor is None or self._is_outdated(self._editor.files(image)):
                    self._editor, self._stamps = open_editor(self._path, self._format, self._root, tolerance=0), {}
                    self._is_outdated(self._editor.files(image))
                yield self._editor
            except BaseException:
                self._editor = None
                raise

    def _is_outdated(self, files: Sequence[Path]) -> bool:
        """Whether a file has changed since it was first asked about."""
        stamps = {file: _stamp(file) for file in files}
        self._stamps = stamps | self._stamps
        return any(self._stamps[file] != stamp for file, stamp in stamps.items())

    def _id(self, image: Path, stored: StoredObject) -> str:
        key = checksum(stored.record.split() if isinstance(stored.record, str) else stored.record)
        self._known[image, key] = stored
        return key

    def _shown(self, image: Path, stored: StoredObject) -> dict[str, Any]:
        key = self._id(image, stored)
        if (image, key) not in self._rows:
            self._rows[image, key] = to_rows(Cutout.of(stored.draw()))
        return {"id": key, "class": stored.name, "mask": self._rows[image, key]}


def _stamp(file: Path) -> object:
    status = file.stat() if file.exists() else None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)
