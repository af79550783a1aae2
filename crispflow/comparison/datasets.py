"""The built-in data sets, and how names, folders and users' own objects become the data sets of a comparison."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from crispflow import datasets
from crispflow.comparison.items import Dataset, Item
from crispflow.comparison.masks import with_annotations
from crispflow.comparison.plugins import import_object
from crispflow.datasets import BsdsItem, FlowItem, ObjectsItem
from crispflow.datasets.objects import with_coding
from crispflow.io.annotators import read_boundaries, read_segmentations
from crispflow.io.colour_meanings import Holds
from crispflow.io.files import PathLike, list_files
from crispflow.io.flow import FLOW_SUFFIXES
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.io.label_turns import are_on_stored_pixels, upright_on
from crispflow.io.labels import LABEL_SUFFIXES, mask_suffixes
from crispflow.io.pairing import FileIndex, first_of, item_name
from crispflow.types import InputError, choose
from crispflow.types.label_coding import Void

DatasetSpec = str | tuple[str, PathLike] | Dataset

# The name under which a task's data sets are pooled.
ALL_SETS = "all sets"


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `compare` that decide how a folder is read."""

    split: str | None = None
    void: Void = "auto"
    soft: bool | None = None
    colours: PathLike | None = None

    def coded(self, records: Sequence[ObjectsItem], holds: Holds = "classes") -> list[ObjectsItem]:
        """The records, with what their masks mean decided for the whole folder, whatever the limit."""
        return with_coding(records, self.void, self.soft, self.colours, holds)


def _bsds(root: Path, options: ReadOptions) -> list[Dataset]:
    records = datasets.bsds(root)
    split = records[0].truth_paths[0].parent.name
    items = [_image_item(each, boundaries=each.boundaries, regions=each.segmentations) for each in records]
    return [Dataset(f"bsds-{split}", items, split)]


def _flow_layout(read: Callable[[Path], list[FlowItem]]) -> Callable[[Path, ReadOptions], list[Dataset]]:
    def load(root: Path, options: ReadOptions) -> list[Dataset]:
        records = read(root)
        return [Dataset(records[0].dataset, [_flow_item(each) for each in records])]

    return load


def _pairs(root: Path, options: ReadOptions) -> list[Dataset]:
    # The subfolders are collections of unrelated scenes, not sequences, so each pair is a group of its own.
    items = [replace(_flow_item(each), group="") for each in datasets.pairs(root)]
    return [Dataset(root.resolve().name, items)]


def _voc_layout(read: Callable[[Path, str | None], list[ObjectsItem]]) -> Callable[[Path, ReadOptions], list[Dataset]]:
    def load(root: Path, options: ReadOptions) -> list[Dataset]:
        records, split = read(root, options.split), options.split or "val"
        return [Dataset(f"{records[0].dataset}-{split}", _mask_items(options.coded(records)), split)]

    return load


def _coco(root: Path, options: ReadOptions) -> list[Dataset]:
    records = options.coded(datasets.coco_mval(root))
    return [Dataset("coco-mval", [_image_item(each, objects=each.annotation) for each in records])]


def _davis(root: Path, options: ReadOptions) -> list[Dataset]:
    clips = datasets.davis(root, options.split)
    items = [Item(clip.name, clip.frame_paths, {"tracks": clip.labels}, source=clip) for clip in clips]
    return [Dataset("davis", items)]


def _own(root: Path, options: ReadOptions) -> list[Dataset]:
    """``images``, beside any of ``boundaries``, ``regions``, ``objects`` and ``flow``. Each is a data set."""
    images = FileIndex(root / "images", IMAGE_SUFFIXES)
    kinds = [kind for kind in ("boundaries", "regions", "objects", "flow") if (root / kind).is_dir()]
    if not kinds:
        raise InputError(f"{root}: expected a folder boundaries, regions, objects or flow beside images")
    found = []
    for kind in kinds:
        suffixes = {"flow": FLOW_SUFFIXES, "objects": mask_suffixes(root / kind)}.get(kind, LABEL_SUFFIXES)
        if files := list_files(root / kind, suffixes, recursive=True):
            names = [item_name(file, root / kind) for file in files]
            rows = list(zip(names, images.pair(names, allow_extra=True), files, strict=True))
            items = _own_flow(rows, images.files) if kind == "flow" else _own_labels(kind, rows, options)
            used = {image for item in items for image in item.images}
            spare = [image for image in images.files if image not in used]
            cautions = [f"{root / kind} has no ground truth for {first_of(spare)}."] if spare else []
            found.append(Dataset(f"{root.resolve().name}-{kind}", items, cautions=cautions))
    return found


def _own_labels(kind: str, rows: Sequence[tuple[str, Path, Path]], options: ReadOptions) -> list[Item]:
    if kind == "objects":
        masks = [ObjectsItem(name, "", image, file, file) for name, image, file in rows]
        return _mask_items(options.coded(masks, "regions"))
    _, images, files = zip(*rows, strict=True)
    read = partial(_read_upright, kind, are_on_stored_pixels(files, images))
    return [
        _image_item(BsdsItem(name, image, (file,)), **{kind: partial(read, file, image)}) for name, image, file in rows
    ]


def _read_upright(kind: str, on_stored_pixels: bool, file: Path, image: Path) -> list[Any]:
    planes = read_boundaries(file) if kind == "boundaries" else read_segmentations(file)
    return [upright_on(image, plane, on_stored_pixels) for plane in planes]


def _own_flow(rows: Sequence[tuple[str, Path, Path]], images: Sequence[Path]) -> list[Item]:
    following = {first: second for first, second in pairwise(images) if first.parent == second.parent}
    for _, first, file in rows:
        if first not in following:
            raise InputError(f"{file}: no frame follows {first}")
    return [_flow_item(FlowItem(name, "", first, following[first], file)) for name, first, file in rows]


def _image_item(record: BsdsItem | ObjectsItem, **ground_truth: Any) -> Item:
    return Item(record.name, record.image_path, ground_truth, source=record)


def _flow_item(record: FlowItem) -> Item:
    sequence = record.name.rpartition("/")[0]
    frames = [record.first_path, record.second_path]
    return Item(record.name, frames, {"flow": record.flow}, group=sequence, source=record)


def _mask_items(records: Sequence[ObjectsItem]) -> list[Item]:
    items = []
    for record in records:
        kinds = ("classes",) if record.instance_path is None else ("classes", "objects")
        items.append(_image_item(record, **dict.fromkeys(kinds, record.annotation)))
    return items


# By name: what reads a folder in that layout, and the folder's usual name under $CRISPFLOW_DATA.
DATASETS: dict[str, tuple[Callable[[Path, ReadOptions], list[Dataset]], str]] = {
    "bsds": (_bsds, "BSDS500"),
    "sintel": (_flow_layout(datasets.sintel), "sintel"),
    "middlebury": (_flow_layout(datasets.middlebury), "middlebury"),
    "kitti": (_flow_layout(datasets.kitti), "kitti2015"),
    "pairs": (_pairs, "pairs"),
    "voc": (_voc_layout(datasets.voc), "VOC2007"),
    "sbd": (_voc_layout(datasets.sbd), "sbd"),
    "coco": (_coco, "COCO_MVal"),
    "davis": (_davis, "DAVIS"),
    "own": (_own, "own"),
}


def open_datasets(specs: Sequence[DatasetSpec], options: ReadOptions, limit: int | None) -> list[Dataset]:
    """Open the data sets under distinct names, each cut to its first ``limit`` items."""
    if limit is not None and limit < 1:
        raise InputError(f"expected a limit of 1 or more, got {limit}")
    found: list[Dataset] = []
    for spec in specs:
        taken = {ALL_SETS, *(dataset.name for dataset in found)}
        layout = _layout_and_folder(spec)
        if layout is None:
            found.append(with_annotations(_users_dataset(spec, taken), options.void, options.soft, options.colours))
            continue
        name, folder = layout
        for dataset in DATASETS[name][0](folder, options):
            found.append(replace(dataset, name=str(folder)) if dataset.name in taken else dataset)
    if not found:
        raise InputError(f"expected at least one data set: {', '.join(DATASETS)}")
    return [replace(dataset, items=dataset.items[:limit]) for dataset in found]


def _layout_and_folder(spec: Any) -> tuple[str, Path] | None:
    """From ``(name, folder)``, ``name=folder`` or a name alone; None for anything else."""
    if isinstance(spec, tuple) and len(spec) == 2:
        name, folder = spec
    elif isinstance(spec, str) and ("=" in spec or ":" not in spec):
        name, _, folder = spec.partition("=")
    else:
        return None
    _, usual_folder = choose(DATASETS, name, "data set")
    if folder:
        return name, Path(folder).expanduser()
    if "CRISPFLOW_DATA" not in os.environ:
        raise InputError(f"expected {name}=FOLDER, or CRISPFLOW_DATA set to the folder that holds {usual_folder}")
    return name, Path(os.environ["CRISPFLOW_DATA"], usual_folder)


def _users_dataset(spec: Any, taken: set[str]) -> Dataset:
    dataset = import_object(spec, "data set") if isinstance(spec, str) else spec
    if callable(dataset):
        dataset = dataset()
    if not isinstance(dataset, Dataset):
        raise InputError(f"expected a data set's name, module:object or a crispflow.comparison.Dataset, got {spec!r}")
    if dataset.name in taken:
        raise InputError(f"two data sets are named {dataset.name!r}")
    name, count = Counter(item.name for item in dataset.items).most_common(1)[0]
    if count > 1:
        raise InputError(f"the data set {dataset.name!r} has {count} items named {name!r}")
    return dataset
