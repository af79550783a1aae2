"""Data sets in COCO's annotation format (Lin et al. 2014), whoever wrote them."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import LayoutError
from crispflow.io.annotations.coco_files import USUAL_FILES, CocoFile, annotation_files, category_id
from crispflow.io.coco import CocoObjects, load_json
from crispflow.io.files import PathLike, reading
from crispflow.io.images import read_image
from crispflow.types import Annotation, InputError, naming, require_same_size
from crispflow.types.labels import VOID


@dataclass(frozen=True, eq=False)
class CocoItem:
    """One photograph and its objects, decoded on demand.

    Attributes:
        name: the photograph's ``file_name`` without its suffix.
        image_id: its ``id`` in the file.
        image_path: where the photograph should be.
        objects: the annotations as they are, which may overlap. `crispflow.eval.proposals` takes them as ground truth.
        class_names: of the classes from 1, in the order of their ids. Class 255 is skipped, and its name is ``void``.
    """

    name: str
    image_id: int | str
    image_path: Path
    objects: CocoObjects = field(repr=False)
    class_names: tuple[str, ...] = field(repr=False)

    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        image = read_image(self.image_path)
        require_same_size(
            f"{self.image_path}, upright by any EXIF tag,", image.shape, "its annotations", self.objects.shape
        )
        return image

    def masks(self) -> np.ndarray:
        """``(N, H, W)`` bool: the objects that are neither crowds nor empty, in the file's order."""
        with naming(self.name):
            cutouts = self.objects.decoded()[0]
        masks = np.zeros((len(cutouts), *self.objects.shape), bool)
        for mask, cutout in zip(masks, cutouts, strict=True):
            mask[cutout.window] = cutout.mask
        return masks

    def labels(self) -> np.ndarray:
        """``(H, W)`` classes from 1, with 0 for the background and 255 for crowds."""
        return self.annotation().classes

    def annotation(self) -> Annotation:
        """Classes and instances. Where objects overlap, the smaller lies on top. Crowds are void."""
        with naming(self.name):
            cutouts, numbers, crowds = self.objects.decoded()
        classes, instances = (crowds * np.int32(VOID) for _ in range(2))
        for index in np.argsort([-np.count_nonzero(cutout.mask) for cutout in cutouts], kind="stable"):
            cutout = cutouts[index]
            classes[cutout.window][cutout.mask] = numbers[index]
            instances[cutout.window][cutout.mask] = _skipping_void(index + 1)
        return Annotation(classes, instances)


def coco(root: PathLike, split: str | None = None, *, images: PathLike | None = None) -> list[CocoItem]:
    """The images of a COCO annotation file, with polygons or run-length masks. A bare box stands for its rectangle.

    Args:
        root: the ``.json`` file, or a folder with ``annotations.json``, ``_annotations.coco.json``,
            ``result.json`` or ``annotations/instances_*.json``.
        split: chooses among several of those, such as ``val2017``; the year may be left out. The default is ``val``.
        images: the folder of the photographs; by default it is looked for beside and above the file.
    """
    with reading(_annotation_file(Path(root), split), "a COCO data set") as path:
        content = load_json(path)
        if not (isinstance(content, dict) and content.get("images") and "annotations" in content):
            raise InputError("expected a COCO data set, with images and annotations")
        file = CocoFile(path, content)
        if boxes := sum(not entry.get("segmentation") for entry in content["annotations"]):
            warnings.warn(f"{path}: {boxes} annotations have no mask, so their boxes stand in", stacklevel=2)
        numbers = {key: _skipping_void(number) for number, key in enumerate(file.classes, 1)}
        listed = tuple(file.classes.values())
        class_names = listed if len(listed) < VOID else (*listed[: VOID - 1], "void", *listed[VOID - 1 :])
        folder = (file.image_folder() or path.absolute().parent) if images is None else Path(images)
        stems, items = Counter(name.with_suffix("") for name in file.files.values()), []
        for key, name in file.files.items():
            own = file.entries.get(key, [])
            objects = CocoObjects(file.shape(key), own, [numbers[category_id(entry)] for entry in own])
            short = name if stems[name.with_suffix("")] > 1 else name.with_suffix("")
            items.append(CocoItem(str(short), key, file.photograph(key, folder), objects, class_names))
        return items


def _annotation_file(root: Path, split: str | None) -> Path:
    if not root.is_dir():
        if split is not None:
            raise InputError(f"{root}: a split was named, but this is no folder of splits")
        return root
    found = annotation_files(root)
    if not found:
        raise LayoutError(f"{root}: expected a COCO data set, with {' or '.join(USUAL_FILES)}")
    if len(found) == 1 and split is None:
        return found[0]
    splits = {
        file: file.stem.removeprefix("instances_") if "instances_" in file.stem else file.parent.name for file in found
    }
    # Roboflow calls it valid, and CVAT Validation.
    pattern = ("val(id(ation)?)?" if split in (None, "val") else re.escape(str(split))) + r"(\d{4})?"
    chosen = [file for file in found if splits[file] == (split or "val")]
    chosen = chosen or [file for file in found if re.fullmatch(pattern, splits[file], re.IGNORECASE)]
    if len(chosen) != 1:
        raise InputError(f"{root}: name one of {', '.join(file.relative_to(root).as_posix() for file in found)}")
    return chosen[0]


def _skipping_void(number: int) -> int:
    return number + (number >= VOID)
