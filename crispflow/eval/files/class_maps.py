"""Edges by category in files: a folder of maps a class, or a stack an image."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crispflow.datasets import ObjectsItem
from crispflow.datasets.ground_truth import find_object_ground_truth
from crispflow.datasets.objects import with_coding
from crispflow.eval.files.pairs import pair
from crispflow.eval.items import Lazy
from crispflow.io.arrays import load_npy
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges_or_ucm
from crispflow.io.files import PathLike, reading
from crispflow.io.labels import LABEL_SUFFIXES
from crispflow.io.pairing import partners
from crispflow.types import Annotation, InputError, require_same_size
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.label_coding import Void
from crispflow.types.labels import CITYSCAPES_CLASSES, VOC_CLASSES, VOID

_CLASS_FOLDER = re.compile(r"class_(\d+)")
_CLASS_COUNTS = {"voc": len(VOC_CLASSES), "sbd": len(VOC_CLASSES), "cityscapes": len(CITYSCAPES_CLASSES)}
_SAY_LABELS = "labels= or --labels gives each one's true label, with 0 for a background that is not scored"


@dataclass(frozen=True)
class ClassMaps:
    """Predictions by class, paired with their ground truth.

    Attributes:
        maps: ``(K, H, W)`` for each image.
        labels: the true label of each plane; None for 1 to K.
        dataset: the ground truth's layout, or empty for plain files.
    """

    names: list[str]
    maps: Lazy
    truths: Lazy
    labels: list[int] | None
    dataset: str


def class_map_files(
    maps: PathLike,
    truth: PathLike,
    split: str | None,
    subset: bool,
    instances: PathLike | None,
    labels: Sequence[int] | None,
    void: Void,
    soft: bool | None,
    colours: PathLike | None,
) -> ClassMaps:
    """Pair the files, and settle which plane is which class. The options are those of `crispflow.eval.semantic`."""
    folders = _class_folders(Path(maps))
    first = next(iter(folders.values()), maps)
    pairs = pair(first, EDGE_SUFFIXES if folders else (".npy",), truth, find_object_ground_truth, split, subset)
    items, dataset = _with_instances(pairs.items, instances), pairs.items[0].dataset
    truths = Lazy(_read_truth, items if _is_array(items[0]) else with_coding(items, void, soft, colours))
    if folders:
        columns = [pair(each, EDGE_SUFFIXES, truth, lambda *_: items, None, False).sources for each in folders.values()]
        planes = Lazy(_read_planes, list(zip(*columns, strict=True)))
        labels = _labels_of_folders(list(folders), dataset, truths) if labels is None else labels
    else:
        planes = Lazy(_read_stack, pairs.sources)
        if dataset and labels is None and (count := len(planes[0])) != _CLASS_COUNTS[dataset]:
            raise InputError(f"{pairs.sources[0]}: {count} planes for {_CLASS_COUNTS[dataset]} classes; {_SAY_LABELS}")
    if labels is None:
        return ClassMaps(pairs.names, planes, truths, None, dataset)
    if len(labels) != len(planes[0]):
        raise InputError(f"{maps}: got {len(labels)} labels for {len(planes[0])} maps an image")
    scored = [label for label in labels if label != 0]
    if len(scored) < _CLASS_COUNTS.get(dataset, 0):
        message = f"only {len(scored)} of the {_CLASS_COUNTS[dataset]} classes have maps; the means are over those"
        warnings.warn(message, stacklevel=3)
    background, read = [place for place, label in enumerate(labels) if label == 0], planes.load
    kept = Lazy(lambda source: np.delete(read(source), background, axis=0), planes.sources)
    return ClassMaps(pairs.names, kept, truths, scored, dataset)


def _class_folders(path: Path) -> dict[int, Path]:
    """The folders such as ``class_001`` by their numbers, in order: ``path`` itself, or those in it."""
    folders: dict[int, Path] = {}
    for folder in (path, *path.glob("*/")):
        match = _CLASS_FOLDER.fullmatch(folder.name)
        if match and folders.setdefault(int(match[1]), folder) != folder:
            raise InputError(f"{folder} and {folders[int(match[1])]} are folders of the same class")
    return dict(sorted(folders.items()))


def _labels_of_folders(numbers: list[int], dataset: str, truths: Lazy) -> list[int]:
    """Folders count classes from 1, but CASENet's count from 0 on Cityscapes, and others begin with the background."""
    if 0 not in numbers and (dataset != "cityscapes" or numbers[-1] == _CLASS_COUNTS[dataset]):
        return numbers
    if numbers == list(range(_CLASS_COUNTS.get(dataset) or max(map(_highest_label, truths)))):
        return [number + 1 for number in numbers]
    raise InputError(f"the class folders {numbers[0]} to {numbers[-1]} may count from 0 or from 1; {_SAY_LABELS}")


def _highest_label(truth: Annotation | np.ndarray) -> int:
    if isinstance(truth, np.ndarray) and truth.ndim == 3:
        return len(truth)
    classes = truth.classes if isinstance(truth, Annotation) else truth
    return int(classes[classes != VOID].max(initial=0))


def _with_instances(items: Sequence[ObjectsItem], instances: PathLike | None) -> Sequence[ObjectsItem]:
    if items[0].dataset:
        if instances:
            raise InputError("this data set has its own instances, so it takes no instance_labels= or --instances")
        return items
    if instances is None:
        return [replace(item, instance_path=None) for item in items]
    paths = partners(instances, [item.name for item in items], LABEL_SUFFIXES)
    return [replace(item, instance_path=paths[item.name]) for item in items]


def _read_stack(path: Path) -> np.ndarray:
    with reading(path, "class edges") as file:
        stack = drop_unit_axes(load_npy(file), 3)
        if stack.ndim != 3:
            raise InputError(f"expected class edges of shape (K, H, W), got {stack.shape}")
        return stack


def _read_planes(paths: Sequence[Path]) -> np.ndarray:
    planes = [read_edges_or_ucm(path, warn=False)[0].strength for path in paths]
    for path, plane in zip(paths, planes, strict=True):
        require_same_size(str(path), plane.shape, str(paths[0]), planes[0].shape)
    return np.stack(planes)


def _read_truth(item: ObjectsItem) -> Annotation | np.ndarray:
    """One image's annotation, or the array in its ``.npy`` file, which may be ``(K, H, W)`` edges."""
    if not _is_array(item):
        return item.annotation()
    with reading(item.class_path, "ground truth") as file:
        return load_npy(file)


def _is_array(item: ObjectsItem) -> bool:
    return item.class_path.suffix.lower() == ".npy" and item.instance_path is None
