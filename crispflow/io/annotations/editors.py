"""Changing single objects of a data set of any format. All that is not touched stays as it was, byte for byte."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from crispflow.io.annotations.coco_editing import CocoEditor
from crispflow.io.annotations.data_sets import StoredObject
from crispflow.io.annotations.labelme_editing import LabelmeEditor
from crispflow.io.annotations.photographs import absolute
from crispflow.io.annotations.transactions import Changes
from crispflow.io.annotations.yolo_editing import YoloEditor
from crispflow.types.instances import Cutout

Shape = tuple[int, int]


class Editor(Protocol):
    """A data set in memory. An image is named by its path, and ``shape`` is its upright ``(H, W)``."""

    def __len__(self) -> int:
        """The number of images."""

    def claim(self, image: Path) -> str | None:
        """As in `DataSet`: there is no objection unless people have made or checked the image's objects."""

    @property
    def classes(self) -> Sequence[str]:
        """The names, in the set's order."""

    def has(self, image: Path) -> bool:
        """Whether the image has objects, or is known to have none."""

    def files(self, image: Path | None) -> Sequence[Path]:
        """Those whose change by another program would outdate what is known of the set, and of any image."""

    def objects(self, image: Path, shape: Shape) -> list[StoredObject]:
        """The image's, each with its ``record``."""

    def revised(
        self, image: Path, shape: Shape, old: StoredObject | None, name: str, cutout: Cutout | None
    ) -> StoredObject:
        """An object with this class and mask, and the other fields of ``old``. With no ``cutout``, its mask stays."""

    def set_objects(self, image: Path, shape: Shape, objects: Sequence[StoredObject]) -> None:
        """Make these the image's objects."""

    def changes(self) -> Changes:
        """The files that `set_objects` has changed since the last call. Its images then count as people's work."""

    def copied(self, output: Path) -> Changes:
        """The files of a copy of the whole set."""


def open_editor(path: Path, format: str, root: Path, tolerance: float | None) -> Editor:
    """The set at ``path``, which need not exist, for images below ``root``. ``tolerance`` is that of new polygons."""
    path, root = absolute(path), absolute(root)
    if format == "labelme":
        return LabelmeEditor(path, root, tolerance)
    if format == "yolo":
        return YoloEditor(path, root, tolerance)
    return CocoEditor(path, root, tolerance, has_polygons=format == "coco-polygons")
