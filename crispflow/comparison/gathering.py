"""From the folders that a user names to the items of a comparison."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from crispflow import datasets
from crispflow.comparison.cases import Case, DrawnCase, MotionCase, ObjectsCase, RegionsCase
from crispflow.datasets import BsdsItem, FlowItem, ObjectsItem
from crispflow.datasets.objects import with_coding
from crispflow.io.files import PathLike, list_files
from crispflow.io.flow import FLOW_SUFFIXES
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.io.labels import LABEL_SUFFIXES, read_class_values
from crispflow.io.pairing import FileIndex, item_name
from crispflow.types import InputError
from crispflow.types.label_coding import Void

Folders = PathLike | Sequence[PathLike] | None

_LINE_TASKS = ("boundaries", "crispness")
_OBJECT_TASKS = ("proposals", "refinement", "semantic")


def gather(sets: Mapping[str, Folders], split: str | None, limit: int | None, void: Void = "auto") -> list[Case]:
    """The first ``limit`` items of each data set. ``sets`` has folders by layout; ``split`` is VOC's and SBD's."""
    if limit is not None and limit < 1:
        raise InputError(f"expected a limit of 1 or more, got {limit}")
    cases: list[Case] = []
    for layout, given in sets.items():
        for folder in [given] if isinstance(given, str | os.PathLike) else given or ():
            found = list(_own(Path(folder)) if layout == "own" else _official(layout, Path(folder), split))
            found = _with_label_coding(found, void)
            taken, counts = {case.dataset for case in cases}, Counter[tuple[str, str]]()
            for case in found:
                counts[case.dataset, case.kind] += 1
                if counts[case.dataset, case.kind] <= (limit or len(found)):
                    cases.append(replace(case, dataset=str(folder)) if case.dataset in taken else case)
    if not cases:
        raise InputError(f"expected at least one data set: {', '.join(sets)}")
    return cases


def _with_label_coding(cases: list[Case], void: Void) -> list[Case]:
    """What the values of a folder's masks mean is decided once, whatever the limit."""

    def coded(masks: list[Case]) -> dict[Case, ObjectsItem]:
        return dict(zip(masks, with_coding([case.item for case in masks], void), strict=True)) if masks else {}

    masks: list[Case] = [case for case in cases if isinstance(case, ObjectsCase)]
    try:
        items = coded(masks)
    # A mask that cannot be read is reported when its turn comes.
    except InputError:
        items = coded([case for case in masks if _is_readable(case.item.class_path)])
    return [replace(case, item=items.get(case, case.item)) for case in cases]


def _is_readable(mask: Path) -> bool:
    try:
        read_class_values(mask)
    except InputError:
        return False
    return True


def _official(layout: str, root: Path, split: str | None) -> Iterator[Case]:
    if layout == "bsds":
        for drawn in datasets.bsds(root):
            part = drawn.truth_paths[0].parent.name
            yield DrawnCase(f"bsds-{part}", drawn, (*_LINE_TASKS, "regions"), drawn.name, part)
    elif layout in ("voc", "sbd"):
        for masks in getattr(datasets, layout)(root, split):
            tasks = _OBJECT_TASKS[masks.instance_path is None :]
            yield ObjectsCase(f"{layout}-{split or 'val'}", masks, tasks, masks.name, split or "val")
    else:
        for pair in getattr(datasets, layout)(root):
            yield MotionCase(pair.dataset, pair, ("flow",), _sequence(pair.name))


def _own(root: Path) -> Iterator[Case]:
    """``images``, beside any of ``boundaries``, ``regions``, ``objects`` and ``flow``."""
    images, title = FileIndex(root / "images", IMAGE_SUFFIXES), root.resolve().name
    kinds = [kind for kind in ("boundaries", "regions", "objects", "flow") if (root / kind).is_dir()]
    if not kinds:
        raise InputError(f"{root}: expected a folder boundaries, regions, objects or flow beside images")
    following = {first: second for first, second in pairwise(images.files) if first.parent == second.parent}
    for kind in kinds:
        for truth in list_files(root / kind, FLOW_SUFFIXES if kind == "flow" else LABEL_SUFFIXES, recursive=True):
            name = item_name(truth, root / kind)
            image, dataset = images.find(name), f"{title}-{kind}"
            if kind == "flow":
                if image not in following:
                    raise InputError(f"{truth}: no frame follows {image}")
                pair = FlowItem(name, "", image, following[image], truth)
                yield MotionCase(dataset, pair, ("flow",), _sequence(name))
            elif kind == "objects":
                yield ObjectsCase(dataset, ObjectsItem(name, "", image, truth, truth), _OBJECT_TASKS, name)
            elif kind == "regions":
                yield RegionsCase(dataset, BsdsItem(name, image, (truth,)), (*_LINE_TASKS, "regions"), name)
            else:
                yield DrawnCase(dataset, BsdsItem(name, image, (truth,)), _LINE_TASKS, name)


def _sequence(name: str) -> str:
    return name.rpartition("/")[0] or name
