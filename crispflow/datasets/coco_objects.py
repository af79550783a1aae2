"""Data sets in COCO's annotation format (Lin et al. 2014), whoever wrote them."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from crispflow.datasets.layout import LayoutError
from crispflow.io.coco import CocoObjects, by_image, load_json
from crispflow.io.files import PathLike, reading
from crispflow.io.images import read_image
from crispflow.types import Annotation, InputError, naming, require_same_size
from crispflow.types.labels import VOID
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

# As crispflow, Roboflow, COCO itself and CVAT name the file.
_USUAL_FILES = ("annotations.json", "_annotations.coco.json", "annotations/instances_*.json")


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
        require_same_size(str(self.image_path), image.shape, "its annotations", self.objects.shape)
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
        root: the ``.json`` file, or a folder with ``annotations.json``, ``_annotations.coco.json`` or
            ``annotations/instances_*.json``.
        split: chooses among several of those, such as ``val2017`` or ``train``. The default is ``val``.
        images: the folder of the photographs; by default it is looked for beside and above the file.
    """
    with reading(_annotation_file(Path(root), split), "a COCO data set") as path:
        content = load_json(path)
        if not (isinstance(content, dict) and content.get("images") and "annotations" in content):
            raise InputError("expected a COCO data set, with images and annotations")
        for part, keys in (("images", ("id", "width", "height")), ("categories", ("id", "name"))):
            if any(entry.get(key) is None for entry in content.get(part, []) for key in keys):
                raise InputError(f"expected each of the {part} to have {', '.join(keys)}")
        listed = {image["id"]: image for image in content["images"]}
        if len(listed) < len(content["images"]):
            raise InputError("two images have the same id")
        entries = by_image(content["annotations"])
        for image_id in entries.keys() - listed.keys():
            raise InputError(f"an annotation has the image_id {image_id!r}, which is not among the images")
        if boxes := sum(not entry.get("segmentation") for entry in content["annotations"]):
            warnings.warn(f"{path}: {boxes} annotations have no mask, so their boxes stand in", stacklevel=2)
        numbers, class_names = _classes(content)
        # Tools on Windows write its separator.
        files = {key: PurePosixPath(_file_name(image).replace("\\", "/")) for key, image in listed.items()}
        folder = _image_folder(path, content, list(files.values())) if images is None else Path(images)
        stems, items = Counter(file.with_suffix("") for file in files.values()), []
        for key, file in files.items():
            shape = int(listed[key]["height"]), int(listed[key]["width"])
            if min(shape) < 1:
                raise InputError(f"{file}: expected a positive width and height, got {shape[1]}x{shape[0]}")
            require_pixels(shape, PICTURE_PIXELS, "a mask")
            own = entries.get(key, [])
            objects = CocoObjects(shape, own, [numbers[entry.get("category_id", 1)] for entry in own])
            name = file if stems[file.with_suffix("")] > 1 else file.with_suffix("")
            items.append(CocoItem(str(name), key, folder / file, objects, class_names))
        return items


def _annotation_file(root: Path, split: str | None) -> Path:
    if not root.is_dir():
        if split is not None:
            raise InputError(f"{root}: a split was named, but this is no folder of splits")
        return root
    found = sorted(file for pattern in (*_USUAL_FILES, "*/_annotations.coco.json") for file in root.glob(pattern))
    if not found:
        raise LayoutError(f"{root}: expected a COCO data set, with {' or '.join(_USUAL_FILES)}")
    if len(found) == 1 and split is None:
        return found[0]
    chosen = [file for file in found if (split or "val") in file.relative_to(root).as_posix()]
    if len(chosen) != 1:
        raise InputError(f"{root}: name one of {', '.join(file.relative_to(root).as_posix() for file in found)}")
    return chosen[0]


def _classes(content: dict[str, Any]) -> tuple[dict[Any, int], tuple[str, ...]]:
    """Each category id's number from 1, and the names."""
    names = {entry.get("category_id", 1): str(entry.get("category_id", 1)) for entry in content["annotations"]}
    names |= {category["id"]: str(category["name"]) for category in content.get("categories", [])}
    ordered = [names[key] for key in sorted(names)]
    if len(ordered) >= VOID:
        ordered.insert(VOID - 1, "void")
    return {key: _skipping_void(number) for number, key in enumerate(sorted(names), 1)}, tuple(ordered)


def _skipping_void(number: int) -> int:
    return number + (number >= VOID)


def _file_name(image: dict[str, Any]) -> str:
    """LVIS has only the address of each photograph, which ends in its name."""
    return str(image.get("file_name") or image.get("coco_url", "").rpartition("/")[2] or image["id"])


def _image_folder(path: Path, content: dict[str, Any], files: list[PurePosixPath]) -> Path:
    """The first of the usual places that holds one of the photographs."""
    here, split = path.absolute().parent, path.stem.rpartition("_")[2]
    places = [base / below for base in (here, here.parent) for below in ("", "images", split, f"images/{split}")]
    info = content.get("info")
    if isinstance(info, dict) and "crispflow" in info:
        places.insert(0, here / info["crispflow"]["image_folder"])
    return next((place for place in places if any((place / file).is_file() for file in files)), here)
