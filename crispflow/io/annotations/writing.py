"""Adding masks to a data set of any format."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.annotations.coco_sets import CocoSet
from crispflow.io.annotations.data_sets import DataSet, Entry, checksum
from crispflow.io.annotations.editors import open_editor
from crispflow.io.annotations.labelme import LabelmeSet
from crispflow.io.annotations.photographs import (
    Orientation,
    absolute,
    common_folder,
    located,
    read_header,
    require_orientation,
)
from crispflow.io.annotations.transactions import changing, commit, scratch_folder
from crispflow.io.annotations.yolo_sets import YoloSet
from crispflow.io.coco import encode_runs
from crispflow.io.files import PathLike, write_text
from crispflow.io.polygons import fill_mask_holes, trace
from crispflow.types import InputError, choose, naming
from crispflow.types.arrays import size_text
from crispflow.types.instances import Cutout, Instances, as_names

FORMATS: dict[str, type[DataSet]] = {"coco": CocoSet, "coco-polygons": CocoSet, "labelme": LabelmeSet, "yolo": YoloSet}


def write_annotations(
    path: PathLike,
    images: Mapping[Any, Any] | Iterable[tuple[PathLike, Any]],
    format: str = "coco",
    *,
    class_names: Sequence[str] = (),
    tolerance: float | None = None,
    fill_holes: bool = False,
    root: PathLike | None = None,
    overwrite: bool = False,
    void: int | None = None,
    orientation: Orientation = "upright",
) -> None:
    """Add the masks of many images to a data set, or start one. An image with no mask is still listed.

    The set's other images, its ids and its class numbers stay. What we wrote for an image before is replaced.
    If some images' masks are bad, the others are written, and then an `InputError` names the first.

    Args:
        path: a folder; for COCO also a ``.json`` file.
        images: each image's path with its masks, as a dict or as pairs, which may come from a generator. The masks
            are ``(H, W)`` labels with 0 for the background, ``(N, H, W)`` masks, `Proposals`, or `Instances`.
        format: ``coco`` (run-length masks), ``coco-polygons``, ``labelme`` or ``yolo``.
        class_names: all classes in the order of their ids, after those that the set has; by default those of the
            images, as they come.
        tolerance: how many pixels a polygon may stray from its outline. By default 1, or less on a small mask.
        fill_holes: add to each mask what it encloses. By default a cut of no width leads around each hole.
        root: the folder to which the images' names are relative; by default the deepest that holds them all.
        overwrite: also replace what others made or edited for these images. Without it, that is an `InputError`,
            and nothing is written.
        void: a label that is no object, such as VOC's 255. `Instances` state their own.
        orientation: ``stored`` if the masks were made without the photographs' EXIF turns, as on `PIL.Image.open`.
    """
    writer = AnnotationWriter(Path(path), format, tolerance, fill_holes, overwrite, as_names(class_names), orientation)
    if not isinstance(images, Iterable) or isinstance(images, str) or hasattr(images, "shape"):
        raise InputError(f"expected masks by their images' paths, got {type(images).__name__}")
    entries, errors = [], []
    try:
        for pair in images.items() if isinstance(images, Mapping) else images:
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str | os.PathLike)):
                raise InputError("expected masks by their images' paths, as a dict or as pairs of a path and masks")
            try:
                entries.append(writer.encode(pair[0], pair[1], void))
            except InputError as error:
                errors.append(error)
    except InputError as error:
        errors.append(error)
    if entries:
        writer.check([entry["image"] for entry in entries], root, _classes(entries))
        writer.write(entries, root)
    if errors:
        raise InputError(f"{errors[0]} ({len(errors)} failed, {len(entries)} written)") from errors[0]
    if not entries:
        raise InputError("expected at least one image, got none")


@dataclass(frozen=True)
class AnnotationWriter:
    """`write_annotations` in steps, so that a run is checked before its work, and encodes its images anywhere."""

    path: Path
    format: str
    tolerance: float | None = None
    fill_holes: bool = False
    overwrite: bool = False
    class_names: tuple[str, ...] = ()
    orientation: Orientation = "upright"
    category_ids: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        choose(FORMATS, self.format, "annotation format")
        require_orientation(self.orientation)
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < np.inf):
            raise InputError(f"expected a tolerance of 0 px or more, got {self.tolerance!r}")
        if self.tolerance and self.format == "coco":
            raise InputError("the format coco holds exact masks; a tolerance needs coco-polygons, labelme or yolo")
        if len(set(self.class_names)) < len(self.class_names):
            raise InputError(f"the class {Counter(self.class_names).most_common(1)[0][0]!r} is named twice")
        if self.file != self.path and (self.path.is_file() or self._names_json):
            kinds = "a .json file or a folder" if self.file else "a folder"
            raise InputError(f"{self.path}: expected {kinds} to write {self.format} into")

    @property
    def file(self) -> Path | None:
        """COCO's one file; None for the other formats."""
        if FORMATS[self.format] is not CocoSet:
            return None
        return self.path if self._names_json else self.path / "annotations.json"

    @property
    def folder(self) -> Path:
        """The folder that is written into."""
        return self.file.parent if self.file else self.path

    @property
    def _names_json(self) -> bool:
        return self.path.suffix.lower() == ".json" and not self.path.is_dir()

    @contextmanager
    def adding(
        self,
        images: Sequence[PathLike],
        root: PathLike | None = None,
        classes: Sequence[str] = (),
        record: Mapping[str, Any] | None = None,
    ) -> Iterator[Callable[[PathLike, Any], None]]:
        """`check`, then yield ``add(image, masks)``, and `write` what was added on exit, even after an `InputError`.

        ``add`` may be called from any thread, or sent to a process that sees the same disk.
        """
        paths, root = _below(images, root)
        is_new = self.check(paths, root, classes)
        with scratch_folder(self.folder) as scratch:

            def finish() -> None:
                parts = [part for image in paths if (part := _part(scratch, image)).exists()]
                if parts:
                    self.write([json.loads(part.read_bytes()) for part in parts], root, record)

            try:
                yield partial(_add, self, scratch, Path.cwd())
            except BaseException as error:
                # Ctrl-C or a full disk leaves a data set as it was. With none yet, the finished images are kept.
                if isinstance(error, InputError) or is_new:
                    finish()
                raise
            finish()

    def check(self, images: Sequence[PathLike], root: PathLike | None = None, classes: Sequence[str] = ()) -> bool:
        """Raise if these images and classes may not be added. Returns whether the data set is still empty."""
        paths, root = _below(images, root)
        with changing(self.folder) if self.folder.is_dir() else nullcontext():
            data = self._open(root, classes)
            is_new = len(data) == 0
            self._refuse([data.claim(image) for image in paths])
        return is_new

    def require_no_other_classes(self, images: Sequence[PathLike], root: Path, classes: Sequence[str]) -> None:
        """Raise if a run that looks for only these classes would erase objects of others."""
        if self.overwrite or not (self.file or self.path).exists():
            return
        editor = open_editor(self.file or self.path, self.format, root, None)
        for image in filter(editor.has, _below(images, root)[0]):
            stored = editor.objects(image, header.shape) if (header := read_header(image)) else []
            if others := sorted({each.name for each in stored} - set(classes)):
                lost = f"{image.name} has objects of the class {others[0]!r}, which this run would erase"
                self._refuse([f"{self.path}: {lost}; name all classes at once"])

    def encode(self, image: PathLike, masks: Any, void: int | None = None) -> Entry:
        """Encode one image's objects in JSON's types, upright. Errors name the image."""
        with naming(image):
            found = masks if isinstance(masks, Instances) else Instances(masks, void=void)
            shape, turn = self._upright(Path(image), found.shape)
            objects = []
            # Only COCO can mark a crowd. Elsewhere it would be learned as one object.
            for is_crowd in (False, True) if self.file else (False,):
                for cutout, name, score in found.objects(crowds=is_crowd):
                    if self.class_names and name not in self.class_names:
                        raise InputError(f"the class {name!r} is not among class_names; give Instances(masks, classes)")
                    cutout = turn(fill_mask_holes(cutout) if self.fill_holes else cutout)
                    outline, area = self._outline(cutout, shape, is_crowd), int(np.count_nonzero(cutout.mask))
                    objects.append({"class": name, "outline": outline, "box": cutout.box, "area": area})
                    objects[-1] |= {"score": score, "crowd": int(is_crowd)}
        declared = self.class_names or found.class_names
        return {"image": str(absolute(image)), "shape": shape, "classes": declared, "objects": objects}

    def write(self, entries: Sequence[Entry], root: PathLike | None, record: Mapping[str, Any] | None = None) -> None:
        """Add what `encode` gave, all at once. ``record`` says what made the masks, and is kept for each image.

        An image that somebody has labelled since `check` is left out, and named in an `InputError` afterwards.
        """
        paths, root = _below([entry["image"] for entry in entries], root)
        with changing(self.folder):
            data = self._open(root, _classes(entries))
            objections = [data.claim(image) for image in paths]
            allowed = [entry for entry, why in zip(entries, objections, strict=True) if self.overwrite or not why]
            for entry in allowed:
                data.put(entry, record or {})
            if allowed:
                commit(absolute(self.folder), data.changes())
        self._refuse(objections)

    def _open(self, root: Path, classes: Sequence[str]) -> DataSet:
        data = FORMATS[self.format](absolute(self.file or self.path), root)
        if isinstance(data, CocoSet):
            data.preferred_ids |= self.category_ids
        self._refuse([data.declare(classes)])
        return data

    def _refuse(self, objections: Sequence[str | None]) -> None:
        if (reasons := list(filter(None, objections))) and not self.overwrite:
            more = f" ({len(reasons) - 1} more like it)" if len(reasons) > 1 else ""
            raise InputError(f"{reasons[0]}{more}; choose another output, or pass --overwrite (overwrite=True)")

    def _upright(self, image: Path, shape: tuple[int, int]) -> tuple[tuple[int, int], Callable[[Cutout], Cutout]]:
        """The upright ``(H, W)``, and what takes a mask there. Raises if the photograph is at hand and does not fit."""
        header = read_header(image)
        if header and header.needs_turn(shape, self.orientation):
            return header.shape, header.turned_cutout
        if header and header.shape != shape:
            raise InputError(f"the image is {size_text(header.shape)}, but its masks are {size_text(shape)}")
        return shape, lambda cutout: cutout

    def _outline(self, cutout: Cutout, shape: tuple[int, int], is_crowd: bool) -> Any:
        if self.format == "coco" or is_crowd:
            return encode_runs(cutout, shape)
        polygons = trace(cutout, self.tolerance, corners=self.format == "coco-polygons", single=self.format == "yolo")
        return [polygon.ravel().tolist() for polygon in polygons]


def _below(images: Sequence[PathLike], root: PathLike | None) -> tuple[list[Path], Path]:
    """The images' absolute paths, and the folder that holds them all."""
    paths = [absolute(image) for image in images]
    folder = common_folder([path.parent for path in paths]) if root is None else absolute(root)
    times = Counter(map(located, paths))
    for path in paths:
        if not path.is_relative_to(folder):
            raise InputError(f"{path}: not in {folder}")
    if len(times) < len(paths):
        raise InputError(f"{times.most_common(1)[0][0]}: this image is given twice")
    return paths, folder


def _classes(entries: Sequence[Entry]) -> list[str]:
    """Image by image, so that two runs number them as one run does."""
    names = (name for entry in entries for name in (*entry["classes"], *(each["class"] for each in entry["objects"])))
    return list(dict.fromkeys(names))


def _add(writer: AnnotationWriter, scratch: Path, folder: Path, image: PathLike, masks: Any) -> None:
    """A worker may have another working ``folder`` than the run."""
    path = absolute(folder / image)
    write_text(_part(scratch, path), json.dumps(writer.encode(path, masks)))


def _part(scratch: Path, image: Path) -> Path:
    return scratch / checksum(os.fsencode(image))
