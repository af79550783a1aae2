"""Pairing proposals with their ground truth. Either may be one file per image, or one COCO file for all."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.cli.evaluate.scoring import pair
from crispflow.cli.messages import say
from crispflow.datasets.coco_objects import CocoItem, coco
from crispflow.datasets.ground_truth import find_object_ground_truth
from crispflow.datasets.layout import LayoutError
from crispflow.io.coco import by_image, coco_image_id, load_json, ranked
from crispflow.io.files import reading
from crispflow.io.labels import read_instance_values
from crispflow.io.proposals import PROPOSAL_SUFFIXES, read_proposals_or_boxes
from crispflow.types import InputError

FindGroundTruth = Callable[[set[str]], Sequence[Any]]


@dataclass(frozen=True)
class Results:
    """One image's entries of a COCO file, and whether any image of that file has masks."""

    name: str
    entries: list[dict[str, Any]]
    shape: tuple[int, int] | None
    has_masks: bool

    def __str__(self) -> str:
        return self.name


def pair_proposals(predictions: Path, truth: Path, split: str | None, subset: bool) -> Sequence[tuple[Any, Any]]:
    """Each image's file or `Results`, with its item."""
    coco_items = _coco_ground_truth(truth, split)

    def find_ground_truth(stems: set[str]) -> Sequence[Any]:
        return coco_items or find_object_ground_truth(truth, split, stems)

    in_one_file = _pair_in_one_file(predictions, find_ground_truth, subset)
    return in_one_file or pair(predictions, PROPOSAL_SUFFIXES, find_ground_truth, subset)


def read_candidates(source: Path | Results, item: Any) -> Any:
    """An image's masks or boxes."""
    shape = item.objects.shape if isinstance(item, CocoItem) else read_instance_values(item.class_path).shape
    if isinstance(source, Path):
        return read_proposals_or_boxes(source, shape)
    if source.has_masks and not source.entries:
        return np.zeros((0, *shape), bool)
    with reading(source.name, "proposals"):
        return ranked(source.entries, source.shape or shape, source)


def read_truth(_: object, item: Any) -> Any:
    """An image's objects, as `crispflow.eval.proposals` takes them."""
    if isinstance(item, CocoItem):
        return item.objects
    return item.annotation() if item.dataset else read_instance_values(item.class_path)


def _coco_ground_truth(truth: Path, split: str | None) -> list[CocoItem]:
    """The items of a COCO file, or of a folder that has one and nothing that may be label images; else none."""
    if not truth.is_dir():
        return coco(truth, split) if truth.suffix.lower() == ".json" else []
    if not any(file.suffix.lower() in (".png", ".npy", ".mat") for file in truth.rglob("*")):
        with suppress(LayoutError):
            return coco(truth, split)
    return []


def _pair_in_one_file(path: Path, find_ground_truth: FindGroundTruth, subset: bool) -> list[tuple[Results, Any]]:
    """Each item with its part of a COCO data set or list of results; nothing if ``path`` is one image's file."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return []
    with reading(path, "proposals"):
        content = load_json(path)
        is_data_set = isinstance(content, dict) and bool(content.get("images"))
        groups = by_image(content.get("annotations") if isinstance(content, dict) else content)
    if len(groups) < 2:
        stems = [_stem(item) for item in find_ground_truth({path.stem})]
        if not is_data_set or len(stems) == 1 or path.stem in stems:
            return []
    has_masks = any(entry.get("segmentation") for entries in groups.values() for entry in entries)
    shapes: dict[Any, tuple[int, int]] = {}
    if is_data_set:
        listed = {each.name: each.objects for each in coco(path)}
        groups = {name: objects.entries for name, objects in listed.items()}
        shapes = {name: objects.shape for name, objects in listed.items()}

    items, pairs = find_ground_truth({str(key) for key in groups}), []
    for item in items:
        # A data set names its images. A list of results has only their ids, and leaves out those with nothing.
        ids = [getattr(item, "image_id", item.name), coco_image_id(_stem(item))]
        possible_keys = [item.name] if is_data_set else ids
        key = next((key for key in (*possible_keys, _stem(item)) if key in groups), None)
        if key is None and is_data_set and not subset:
            raise InputError(f"{path}: no image named {item.name}")
        if key is not None or not subset:
            pairs.append((Results(item.name, groups.pop(key, []), shapes.get(key), has_masks), item))
    if groups:
        raise InputError(f"{path}: no ground truth for the image {next(iter(groups))!r}")
    if subset:
        say("note", f"scoring {len(pairs)} of the {len(items)} items that have ground truth")
    return pairs


def _stem(item: Any) -> str:
    return item.name.rpartition("/")[2]
