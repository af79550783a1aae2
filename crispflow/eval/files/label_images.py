"""Masks and regions in files, against label images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crispflow.datasets import BsdsItem, ObjectsItem
from crispflow.datasets.ground_truth import find_bsds_ground_truth, find_object_ground_truth
from crispflow.eval.files.pairs import pair
from crispflow.eval.items import Lazy
from crispflow.io.files import PathLike
from crispflow.io.hierarchies import REGION_SUFFIXES, read_regions
from crispflow.io.label_colours import find_colour_table
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import mask_suffixes
from crispflow.types.labels import VOC_CLASSES


def mask_files(
    masks: PathLike, truth: PathLike, split: str | None, subset: bool, colours: PathLike | None
) -> tuple[list[str], LabelFiles, Sequence[Any], Sequence[str]]:
    """The names, the masks, their ground truth, and the names of its labels 0, 1, ... if those are known."""
    pairs = pair(masks, mask_suffixes(Path(masks)), truth, find_object_ground_truth, split, subset)
    dataset = pairs.items[0].dataset
    # The ground truth's table holds for both sides.
    colours = colours or find_colour_table(pairs.items[0].class_path)
    predicted = LabelFiles.of(pairs.sources, "classes", colours)
    if dataset == "cityscapes":
        return pairs.names, predicted, Lazy(ObjectsItem.labels, pairs.items), ()
    true = LabelFiles.of([item.class_path for item in pairs.items], "classes", colours)
    return pairs.names, predicted, true, true.names or (("background", *VOC_CLASSES) if dataset else ())


def region_files(regions: PathLike, truth: PathLike, split: str | None, subset: bool) -> tuple[list[str], Lazy, Lazy]:
    """The names, each image's hierarchy or label images, and its annotators' label images."""
    pairs = pair(regions, REGION_SUFFIXES, truth, find_bsds_ground_truth, split, subset)
    found = pairs.column(lambda file, item: read_regions(file, item.segmentations()[0].shape))
    return pairs.names, found, Lazy(BsdsItem.segmentations, pairs.items)
