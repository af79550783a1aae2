"""Photographs with class and instance masks: PASCAL VOC, SBD, Cityscapes and COCO MVal."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import find_root, read_split
from crispflow.io.arrays import load_mat
from crispflow.io.colour_meanings import Holds
from crispflow.io.files import PathLike, list_files, reading
from crispflow.io.images import IMAGE_SUFFIXES, read_image
from crispflow.io.label_files import LabelFiles, LabelReader
from crispflow.io.pairing import FileIndex
from crispflow.types import Annotation, InputError, choose, naming
from crispflow.types.label_coding import SOFT_TRUTH, LabelCoding, Void
from crispflow.types.labels import CITYSCAPES_IDS, VOC_CLASSES, VOID

_CITYSCAPES_NO_EDGES = [2, 3]


@dataclass(frozen=True)
class MaskReader:
    """Reads the masks of one set."""

    read: LabelReader
    coding: LabelCoding

    def labels(self, path: Path, photograph: Path | None) -> np.ndarray:
        """``(H, W)`` labels, with 255 for void and nothing else."""
        with naming(path):
            return self.coding.with_standard_void(self.read(path, photograph))


@dataclass(frozen=True)
class ObjectsItem:
    """One photograph and its masks, read on demand.

    Attributes:
        dataset: ``voc``, ``sbd``, ``cityscapes``, or empty for plain files.
        masks: what the class mask and the instance mask mean, as `with_coding` decides for a set. Without it the item
            is a set of one.
    """

    name: str
    dataset: str
    image_path: Path | None
    class_path: Path
    instance_path: Path | None = None
    masks: tuple[MaskReader, MaskReader] | None = None

    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        if self.image_path is None:
            raise InputError(f"{self.class_path}: this ground truth comes with no photograph")
        return read_image(self.image_path)

    def labels(self) -> np.ndarray:
        """``(H, W)`` classes by the data set's own numbers, 255 where masks are not scored."""
        labels = self._readers()[0].labels(self.class_path, self.image_path)
        return np.where(np.isin(labels, CITYSCAPES_IDS), labels, VOID) if self.dataset == "cityscapes" else labels

    def annotation(self) -> Annotation:
        """Classes counted from 1, instances, and for SBD its own boundaries."""
        class_masks, instance_masks = self._readers()
        classes = class_masks.labels(self.class_path, self.image_path)
        instances = classes if self.instance_path == self.class_path else None
        if self.instance_path and instances is None:
            instances = instance_masks.labels(self.instance_path, self.image_path)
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

    def _readers(self) -> tuple[MaskReader, MaskReader]:
        if self.masks:
            return self.masks
        # One file of a data set may hold only background and void, so it is the layout that says what 255 is.
        return _mask_readers([self], LabelCoding() if self.dataset else None)


def with_coding(
    items: Sequence[ObjectsItem],
    void: Void = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    holds: Holds = "classes",
) -> list[ObjectsItem]:
    """The items, with what their masks mean decided once for them all. The options are those of `LabelFiles`."""
    # VOC's layout is often borrowed for masks of other kinds.
    known = LabelCoding(VOID if void == "auto" else void) if items[0].dataset in ("sbd", "cityscapes") else None
    masks = _mask_readers(items, known, void, soft, colours, holds)
    if masks[0].coding.kind == "soft" and not soft:
        warnings.warn(f"{items[0].class_path.parent}: {SOFT_TRUTH}", stacklevel=2)
    return [replace(item, masks=masks) for item in items]


def _mask_readers(
    items: Sequence[ObjectsItem],
    known: LabelCoding | None,
    void: Void = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    holds: Holds = "classes",
) -> tuple[MaskReader, MaskReader]:
    """Those of the class masks and of the instance masks."""
    files = LabelFiles.of([item.class_path for item in items], holds, colours, [item.image_path for item in items])
    classes = MaskReader(files.read, known or files.coding(void, soft))
    own = {item.instance_path: item.image_path for item in items if item.instance_path not in (None, item.class_path)}
    files = LabelFiles.of(filter(None, own), "objects", photographs=own.values())
    has_void = items[0].dataset and classes.coding.kind == "classes"
    return classes, MaskReader(files.read, LabelCoding() if has_void else files.coding("auto", soft))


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
    masks = list_files(data / "gt", [".png"])
    images = FileIndex(data / "img", IMAGE_SUFFIXES).pair([mask.stem for mask in masks], allow_extra=True)
    return [ObjectsItem(mask.stem, "", image, mask, mask) for image, mask in zip(images, masks, strict=True)]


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
