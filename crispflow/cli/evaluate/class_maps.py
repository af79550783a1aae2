"""The files of ``crispflow eval semantic``."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from crispflow.cli.evaluate.scoring import pair
from crispflow.cli.messages import say
from crispflow.datasets import ObjectsItem
from crispflow.datasets.ground_truth import find_object_ground_truth
from crispflow.datasets.objects import with_coding
from crispflow.io.arrays import load_npy
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges_or_ucm
from crispflow.io.files import reading
from crispflow.io.labels import LABEL_SUFFIXES
from crispflow.io.pairing import FileIndex
from crispflow.types import Annotation, InputError, require_same_size
from crispflow.types.labels import CITYSCAPES_CLASSES, VOC_CLASSES

_CLASS_FOLDER = re.compile(r"class_(\d+)")


class ClassMaps:
    """Predictions by class, paired with their ground truth.

    Attributes:
        pairs: each image's first file, and its item.
        labels: the classes that have a folder, counted from 1; None for ``.npy`` stacks.
    """

    def __init__(
        self, predictions: Path, truth: Path, instances: Path | None, split: str | None, subset: bool, void: int | None
    ) -> None:
        found = (_CLASS_FOLDER.fullmatch(path.name) for path in [predictions, *predictions.glob("*/")])
        numbered = {int(match[1]): match[0] for match in found if match}
        root = predictions.parent if _CLASS_FOLDER.fullmatch(predictions.name) else predictions
        folders = [root / numbered[number] for number in sorted(numbered)] or [predictions]
        suffixes = EDGE_SUFFIXES if numbered else (".npy",)
        self.pairs = pair(folders[0], suffixes, partial(find_object_ground_truth, truth, split), subset)
        items = [item for _, item in self.pairs]
        columns = [self.pairs, *(pair(folder, suffixes, lambda _: items, False) for folder in folders[1:])]
        self._files = {row[0][0]: [file for file, _ in row] for row in zip(*columns, strict=True)}
        # CASENet numbers its Cityscapes folders from 0.
        self.labels = [number + (0 in numbered) for number in sorted(numbered)] or None
        dataset = items[0].dataset
        classes = len(CITYSCAPES_CLASSES if dataset == "cityscapes" else VOC_CLASSES)
        if dataset and self.labels and len(self.labels) < classes:
            say("warning", f"only {len(self.labels)} of the {classes} classes have a folder; the means are over those")
        if instances and dataset:
            raise InputError(f"{truth}: this data set has its own instances, so it takes no --instances")
        if not dataset:
            index = FileIndex(instances, LABEL_SUFFIXES) if instances and instances.is_dir() else None
            self.pairs = [
                (file, replace(item, instance_path=index.find(item.name) if index else instances))
                for file, item in self.pairs
            ]
        files, items = [file for file, _ in self.pairs], [item for _, item in self.pairs]
        if not _is_array(items[0]):
            self.pairs = list(zip(files, with_coding(items, "auto" if void is None else void), strict=True))

    def read(self, first: Path, _: ObjectsItem) -> np.ndarray:
        """One image's ``(K, H, W)`` maps."""
        if self.labels is None:
            with reading(first, "class edges") as file:
                return load_npy(file)
        planes = [read_edges_or_ucm(path, warn=False)[0].strength for path in self._files[first]]
        for path, plane in zip(self._files[first], planes, strict=True):
            require_same_size(str(path), plane.shape, str(first), planes[0].shape)
        return np.stack(planes)

    def truth(self, _: Path, item: ObjectsItem) -> Annotation | np.ndarray:
        """One image's annotation, or the array in its ``.npy`` file, which may be ``(K, H, W)`` edges."""
        if _is_array(item):
            with reading(item.class_path, "ground truth") as file:
                return load_npy(file)
        return item.annotation()


def _is_array(item: ObjectsItem) -> bool:
    return item.class_path.suffix.lower() == ".npy" and item.instance_path is None
