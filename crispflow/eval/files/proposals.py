"""Proposals in files, against objects. Either side may be a file an image, or one COCO file for all."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crispflow.datasets import CocoItem, ObjectsItem, coco
from crispflow.datasets.ground_truth import find_instance_ground_truth
from crispflow.datasets.objects import with_coding
from crispflow.eval.files.pairs import Pairs, pair, report_subset
from crispflow.eval.items import Lazy
from crispflow.io.coco import by_image, coco_image_id, load_json, ranked
from crispflow.io.files import PathLike, reading
from crispflow.io.label_files import LabelFiles
from crispflow.io.pairing import NameIndex, first_of, require_distinct
from crispflow.io.proposals import PROPOSAL_SUFFIXES, read_proposals_or_boxes
from crispflow.types import InputError, naming
from crispflow.types.label_coding import Void


@dataclass(frozen=True)
class _Results:
    """One image's entries of a COCO file, and whether any image of that file has masks."""

    name: str
    entries: list[dict[str, Any]]
    shape: tuple[int, int] | None
    has_masks: bool

    def __str__(self) -> str:
        return self.name


def proposal_files(
    found: PathLike,
    truth: PathLike,
    split: str | None,
    subset: bool,
    void: Void,
    soft: bool | None,
    colours: PathLike | None,
) -> tuple[list[str], Lazy, Sequence[Any]]:
    """The names, each image's masks or boxes, and its objects."""
    found, truth = Path(found), Path(truth)
    if found.is_file() and found.suffix.lower() == ".json":
        pairs = _pair_coco_file(found, truth, split, subset)
    else:
        pairs = pair(found, PROPOSAL_SUFFIXES, truth, find_instance_ground_truth, split, subset)
    if isinstance(pairs.items[0], CocoItem):
        return pairs.names, pairs.column(_read_for_coco), [item.objects for item in pairs.items]
    files = LabelFiles.of([item.class_path for item in pairs.items], "objects", colours)
    read = files.read
    candidates = pairs.column(lambda source, item: _read(source, read(item.class_path).shape))
    if not pairs.items[0].dataset:
        return pairs.names, candidates, files
    return pairs.names, candidates, Lazy(ObjectsItem.annotation, with_coding(pairs.items, void, soft, colours))


def _read_for_coco(source: Path | _Results, item: CocoItem) -> Any:
    return _read(source, item.objects.shape)


def _read(source: Path | _Results, shape: tuple[int, ...]) -> Any:
    if isinstance(source, Path):
        return read_proposals_or_boxes(source, shape)
    with reading(source.name, "proposals"):
        return ranked(source.entries, source.shape or shape, source, has_masks=source.has_masks)


def _pair_coco_file(path: Path, truth: Path, split: str | None, subset: bool) -> Pairs[Any]:
    """A data set names its images. A list of results has only their ids, and leaves out those with nothing."""
    with reading(path, "proposals"):
        content = load_json(path)
        groups = by_image(content.get("annotations") if isinstance(content, dict) else content)
    has_masks = any(entry.get("segmentation") for entries in groups.values() for entry in entries)
    is_data_set = isinstance(content, dict) and bool(content.get("images"))
    # No photograph is read, so none is looked for.
    listed = {image.name: image.objects for image in coco(path, images=path.parent)} if is_data_set else {}
    keys = list(listed or groups)
    items = find_instance_ground_truth(truth, split, {path.stem, *(_stem(str(key)) for key in keys)})
    if len(keys) < 2 and _is_one_images_file(path, listed, groups, truth, items):
        return pair(path, PROPOSAL_SUFFIXES, truth, lambda *_: items, split, subset)

    names = [item.name for item in items]
    require_distinct(names)
    with naming(path):
        own = NameIndex(listed).match(names) if is_data_set else _match_ids(keys, items)
    used, missing = set(own.values()), [name for name in names if name not in own]
    if extra := [repr(key) for key in keys if key not in used]:
        raise InputError(f"{path}: no ground truth for the image {first_of(extra)}")
    if subset:
        report_subset(names, own)
        items = [item for item in items if item.name in own]
    elif missing and is_data_set:
        raise InputError(f"{path}: no image named {first_of(missing)}; subset=True or --subset scores what there is")
    elif missing:
        warnings.warn(f"{path}: no results for {first_of(missing)}, whose objects count as missed", stacklevel=2)
    if not items:
        raise InputError(f"{path}: no results, so the subset is empty")

    def results(name: str) -> _Results:
        if is_data_set:
            return _Results(name, listed[own[name]].entries, listed[own[name]].shape, has_masks)
        return _Results(name, groups[own[name]] if name in own else [], None, has_masks)

    return Pairs([results(item.name) for item in items], items)


def _is_one_images_file(
    path: Path, names: Collection[str], ids: Collection[Any], truth: Path, items: Sequence[Any]
) -> bool:
    """Whether a file with one image at most goes by its own name, as it would in a folder, and not by what it says."""
    stems = {_stem(item.name) for item in items}
    if any(_stem(name) in stems - {path.stem} for name in names):
        return False
    is_one_label_image = truth.is_file() and not isinstance(items[0], CocoItem)
    # With no id of its own, `write_proposals` takes the file's name for one.
    return is_one_label_image or path.stem in stems or path.stem in ids or None in ids


def _match_ids(ids: Sequence[Any], items: Sequence[Any]) -> dict[str, Any]:
    """The ``image_id`` of each item that has results, by one rule for all."""
    owners: dict[int | str, list[str]] = defaultdict(list)
    keys: list[int | str]
    if isinstance(items[0], CocoItem):
        for item in items:
            owners[str(item.image_id)].append(item.name)
        keys = [str(each) for each in ids]
    else:
        for item in items:
            owners[coco_image_id(_stem(item.name))].append(item.name)
        keys = [coco_image_id(each) for each in ids]
    # Ids that are text, and none of which the ground truth has, may be the images' names.
    if owners.keys().isdisjoint(keys) and all(isinstance(each, str) for each in ids):
        return NameIndex(ids).match([item.name for item in items])
    found = {}
    for image_id, key in zip(ids, keys, strict=True):
        if len(owners[key]) > 1:
            raise InputError(f"the image_id {image_id!r} fits both {owners[key][0]} and {owners[key][1]}")
        found.update(dict.fromkeys(owners[key], image_id))
    return found


def _stem(name: str) -> str:
    return name.rpartition("/")[2]
