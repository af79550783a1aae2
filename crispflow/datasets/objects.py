"""Photographs with class and instance masks: PASCAL VOC, SBD, Cityscapes and COCO MVal."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import find_root, read_split
from crispflow.io.arrays import load_mat
from crispflow.io.files import PathLike, list_files, reading
from crispflow.io.images import IMAGE_SUFFIXES, read_image
from crispflow.io.label_colours import find_colour_table
from crispflow.io.labels import marks_void, read_class_values, read_classes, read_instance_values
from crispflow.io.pairing import FileIndex
from crispflow.types import Annotation, InputError, choose, naming
from crispflow.types.label_coding import SOFT_TRUTH, LabelCoding, Void
from crispflow.types.labels import CITYSCAPES_IDS, VOC_CLASSES, VOID

_CITYSCAPES_NO_EDGES = [2, 3]


@dataclass(frozen=True)
class ObjectsItem:
    """One photograph and its masks, read on demand.

    Attributes:
        dataset: ``voc``, ``sbd``, ``cityscapes``, or empty for plain files.
        coding: what the masks' values mean, as `with_coding` decides for a set. Without it, 255 is void in a data
            set, and a plain file is judged alone.
        colour_path: the table of the class masks' colours, if they have one.
    """

    name: str
    dataset: str
    image_path: Path | None
    class_path: Path
    instance_path: Path | None = None
    coding: LabelCoding | None = None
    colour_path: Path | None = None

    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        if self.image_path is None:
            raise InputError(f"{self.class_path}: this ground truth comes with no photograph")
        return read_image(self.image_path)

    def labels(self) -> np.ndarray:
        """``(H, W)`` classes by the data set's own numbers, 255 where masks are not scored."""
        labels = self._classes()
        return np.where(np.isin(labels, CITYSCAPES_IDS), labels, VOID) if self.dataset == "cityscapes" else labels

    def annotation(self) -> Annotation:
        """Classes counted from 1, instances, and for SBD its own boundaries."""
        classes = self._classes()
        instances = self._instances(classes)
        if self.dataset == "cityscapes":
            numbers = np.zeros(256, np.uint8)
            numbers[list(CITYSCAPES_IDS)] = 1 + np.arange(len(CITYSCAPES_IDS))
            numbers[_CITYSCAPES_NO_EDGES] = VOID
            classes = numbers[classes.clip(0, 255)]
            # Values under 1000 are label ids of uncounted stuff and crowds.
            instances = None if instances is None else np.where(instances >= 1000, instances, 0)
        lines = [_sbd_lines(path) for path in (self.class_path, self.instance_path)]
        with naming(self.class_path):
            return Annotation(classes, instances, *lines)

    def _classes(self) -> np.ndarray:
        if self.coding is None and not self.dataset:
            return read_classes(self.class_path)
        with naming(self.class_path):
            values = read_class_values(self.class_path, self.colour_path)
            return (self.coding or LabelCoding()).with_standard_void(values)

    def _instances(self, classes: np.ndarray) -> np.ndarray | None:
        if self.instance_path is None:
            return None
        if self.instance_path == self.class_path:
            return classes
        values = read_instance_values(self.instance_path)
        is_void = self.dataset and (self.coding is None or self.coding.kind == "classes")
        with naming(self.instance_path):
            return LabelCoding.of([values], VOID if is_void else "auto").labels(values)


def with_coding(items: Sequence[ObjectsItem], void: Void = "auto") -> list[ObjectsItem]:
    """Set the items' label coding, deciding once from all class masks whether 255 is void or the object."""
    if void == "auto" and marks_void(items[0].class_path):
        void = VOID
    coding = LabelCoding.of((read_class_values(item.class_path) for item in items), void)
    if coding.kind == "soft":
        warnings.warn(f"{items[0].class_path.parent}: {SOFT_TRUTH}", stacklevel=2)
    return [replace(item, coding=coding, colour_path=find_colour_table(item.class_path)) for item in items]


def voc(root: PathLike, split: str | None = None) -> list[ObjectsItem]:
    """The segmentation set of PASCAL VOC (Everingham et al. 2010): ``train``, ``val`` or ``trainval``.

    The default is ``val``, or every mask if there are no split files.
    """
    markers = ["SegmentationClass/*.png", "SegmentationObject/*.png"]
    data, _ = find_root(root, "PASCAL VOC", markers, ["JPEGImages", "ImageSets"])
    objects, classes = data / "SegmentationObject", data / "SegmentationClass"
    masks = _of_split(classes if classes.is_dir() else objects, ".png", data / "ImageSets/Segmentation", split)
    return [
        ObjectsItem(path.stem, "voc", data / "JPEGImages" / f"{path.stem}.jpg", path, _existing(objects, path.name))
        for path in masks
    ]


def sbd(root: PathLike, split: str | None = None) -> list[ObjectsItem]:
    """The Semantic Boundaries Dataset (Hariharan et al. 2011); splits as in `voc`."""
    data, _ = find_root(root, "SBD", ["cls/*.mat"], ["img", "inst"])
    return [
        ObjectsItem(path.stem, "sbd", data / "img" / f"{path.stem}.jpg", path, _existing(data / "inst", path.name))
        for path in _of_split(data / "cls", ".mat", data, split)
    ]


def cityscapes(root: PathLike, split: str | None = None) -> list[ObjectsItem]:
    """Cityscapes' fine labels (Cordts et al. 2016): by default the split that ``root`` lies in, or ``val``."""
    ending = "_gtFine_labelIds.png"
    data, inside = find_root(root, "Cityscapes", [f"gtFine/*/*/*{ending}"], ["leftImg8bit"])
    split = split or (inside[1] if len(inside) > 1 else "val")
    folder = choose({path.name: path for path in (data / "gtFine").glob("*/")}, split, "Cityscapes split")
    items = []
    for path in list_files(folder.joinpath(*inside[2:]), [".png"], recursive=True):
        if path.name.endswith(ending):
            name = path.name.removesuffix(ending)
            image = data / "leftImg8bit" / split / path.parent.name / f"{name}_leftImg8bit.png"
            instances = _existing(path.parent, f"{name}_gtFine_instanceIds.png")
            items.append(ObjectsItem(name, "cityscapes", image, path, instances))
    if not items:
        raise InputError(f"{root}: no Cityscapes labels in the split {split!r}")
    return items


def coco_mval(root: PathLike) -> list[ObjectsItem]:
    """Single COCO objects (Lin et al. 2014) as the click benchmarks have them: ``img/NAME.jpg``, ``gt/NAME.png``."""
    data, _ = find_root(root, "COCO MVal", ["gt/*.png"], ["img"])
    images = FileIndex(data / "img", IMAGE_SUFFIXES)
    return [
        ObjectsItem(mask.stem, "", images.find(mask.stem), mask, mask) for mask in list_files(data / "gt", [".png"])
    ]


def _existing(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _of_split(folder: Path, suffix: str, lists: Path, split: str | None) -> Sequence[Path]:
    """The masks that are both listed and there, so that a subset may keep the official lists."""
    masks = list_files(folder, [suffix])
    if split is None and not (lists / "val.txt").is_file():
        return masks
    listing = lists / f"{split or 'val'}.txt"
    names = set(read_split(listing))
    chosen = [path for path in masks if path.stem in names]
    if not chosen:
        raise InputError(f"{listing}: none of its names has a mask in {folder}")
    return chosen


def _sbd_lines(path: Path | None) -> np.ndarray | None:
    """``(20, H, W)`` bool from a file of SBD or SEAL; None for any other file."""
    if path is None or path.suffix.lower() != ".mat":
        return None
    with reading(path, "SBD ground truth") as file:
        variables = load_mat(file)
        truth = variables.get("GTcls", variables.get("GTinst"))
        if truth is None:
            return None
        planes = truth["Boundaries"][0, 0].ravel()
        # SBD has a plane per instance, with its class beside it; SEAL and GTcls have a plane per class.
        categories = truth["Categories"][0, 0].ravel() if "Categories" in truth.dtype.names else ()
        owners = categories if len(categories) == len(planes) else 1 + np.arange(len(planes))
        lines = np.zeros((len(VOC_CLASSES), *truth["Segmentation"][0, 0].shape), bool)
        for owner, plane in zip(owners, planes, strict=True):
            lines[int(owner) - 1][plane.nonzero()] = True
        return lines
