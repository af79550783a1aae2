"""Finding the ground truth at a path: one file, a data set in its official layout, or a plain folder."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from crispflow.datasets.bsds500 import BsdsItem, bsds
from crispflow.datasets.coco_objects import CocoItem, coco
from crispflow.datasets.flow_pairs import FlowItem, kitti, middlebury, sintel
from crispflow.datasets.layout import LayoutError
from crispflow.datasets.objects import ObjectsItem, cityscapes, sbd, voc
from crispflow.io.files import list_files
from crispflow.io.flow import FLOW_SUFFIXES
from crispflow.io.labels import LABEL_SUFFIXES, mask_suffixes
from crispflow.io.pairing import item_name
from crispflow.types import InputError


class Named(Protocol):
    """An item of any data set."""

    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)

_SPLITS = (None, "test", "val", "train", "trainval")


def find_flow_ground_truth(path: Path) -> list[FlowItem]:
    """The ground-truth flows. A plain file has no frames, so its own path fills those fields."""
    for layout in (sintel, middlebury, kitti) if path.is_dir() else ():
        with suppress(LayoutError):
            return layout(path)
    return [FlowItem(name, "", file, file, file) for name, file in _plain_files(path, FLOW_SUFFIXES)]


def find_bsds_ground_truth(path: Path, split: str | None = None, stems: Collection[str] = ()) -> list[BsdsItem]:
    """Boundaries or regions. ``stems`` are the predictions', and choose the split if none is named.

    In a plain folder, several annotators are a stack in one file, or the files of a subfolder named as the image.
    """
    if items := _official(path, [bsds], split, stems):
        return items
    files = defaultdict(list)
    for name, file in _plain_files(path, LABEL_SUFFIXES):
        is_one_of_several = file.parent.name in stems
        folder_name = name.rpartition("/")[0]
        files[folder_name if is_one_of_several and folder_name else name].append(file)
    return [BsdsItem(name, None, tuple(paths)) for name, paths in files.items()]


def find_object_ground_truth(path: Path, split: str | None = None, stems: Collection[str] = ()) -> list[ObjectsItem]:
    """Classes and instances. A plain file's labels serve as both."""
    return _official(path, [voc, sbd, cityscapes], split, stems) or [
        ObjectsItem(name, "", None, file, file) for name, file in _plain_files(path, mask_suffixes(path))
    ]


def find_instance_ground_truth(
    path: Path, split: str | None = None, stems: Collection[str] = ()
) -> Sequence[CocoItem | ObjectsItem]:
    """As `find_object_ground_truth`, or the images of a COCO file, or of a folder that has one."""
    if not (path.is_dir() or path.suffix.lower() == ".json"):
        return find_object_ground_truth(path, split, stems)
    try:
        # No photograph is read, so none is looked for.
        images = coco(path, split, images=path)
    except LayoutError:
        return find_object_ground_truth(path, split, stems)
    files = list_files(path, LABEL_SUFFIXES, recursive=True) if path.is_dir() else []
    # One file of a photograph's name is that photograph, and any other of its stem is a mask.
    unseen, stems = Counter(image.image_path.name for image in images), {image.image_path.stem for image in images}
    for file in (file for file in files if file.stem in stems):
        unseen[file.name] -= 1
        if unseen[file.name] < 0:
            raise InputError(f"{path}: holds both a COCO file and masks such as {file}; name the one or the other")
    return images


def _official(
    path: Path, layouts: Sequence[Callable[[Path, str | None], list[T]]], split: str | None, stems: Collection[str]
) -> list[T]:
    for layout in layouts if path.is_dir() else ():
        if split is not None:
            with suppress(LayoutError):
                return layout(path, split)
            continue
        found, first_error = [], None
        for candidate in _SPLITS:
            try:
                found.append(layout(path, candidate))
            except LayoutError:
                break
            except InputError as error:
                first_error = first_error or error
        if found:
            return max(found, key=lambda items: sum(item.name in stems for item in items))
        if first_error:
            raise first_error
    if split is not None:
        raise InputError(f"{path}: a split was named, but this is no data set in its official layout")
    return []


def _plain_files(path: Path, suffixes: Collection[str]) -> list[tuple[str, Path]]:
    if path.is_file():
        return [(path.stem, path)]
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder")
    files = list_files(path, suffixes, recursive=True)
    if not files:
        raise InputError(f"{path}: no ground-truth files, which end in {', '.join(suffixes)}")
    return [(item_name(file, path), file) for file in files]
