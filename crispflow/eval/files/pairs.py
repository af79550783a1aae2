"""Pairing prediction files with the items of their ground truth."""

import os
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from crispflow.datasets.ground_truth import Named
from crispflow.eval.items import Lazy
from crispflow.io.files import PathLike
from crispflow.io.pairing import FileIndex, NameIndex, first_of, require_distinct
from crispflow.types import InputError, naming

T = TypeVar("T", bound=Named)
# Finds the items at a path. It is given the split, and the predictions' stems, by which it may choose one.
FindTruth = Callable[[Path, str | None, Collection[str]], Sequence[T]]

# Cityscapes' results are usually named after the photograph.
_PHOTOGRAPH_ENDING = "_leftImg8bit"


def are_files(predictions: Any, truths: Any, **options: Any) -> bool:
    """Whether a scorer was given paths. ``options`` are those that only files can have."""
    are_paths = [isinstance(each, str | os.PathLike) for each in (predictions, truths)]
    if any(are_paths) != all(are_paths):
        raise InputError("expected predictions and ground truth both as a file or folder, or both as arrays")
    for name, value in options.items():
        if value not in (None, False) and not any(are_paths):
            raise InputError(f"{name}= applies to files and folders, but arrays were given")
    return all(are_paths)


@dataclass(frozen=True)
class Pairs(Generic[T]):
    """Predictions, each a file or a part of one, and the ground-truth item of each."""

    sources: Sequence[Any]
    items: Sequence[T]

    @property
    def names(self) -> list[str]:
        """What tables and errors call the pairs."""
        return [str(source) for source in self.sources]

    def column(self, read: Callable[[Any, T], Any]) -> Lazy:
        """``read(source, item)`` for each pair, when it is needed."""
        return Lazy(lambda both: read(*both), list(zip(self.sources, self.items, strict=True)))


def pair(
    predictions: PathLike,
    suffixes: Collection[str],
    truth: PathLike,
    find_truth: FindTruth[T],
    split: str | None,
    subset: bool,
) -> Pairs[T]:
    """Pair a file, or a folder's files, with their items. A missing or an extra file is an error."""
    predictions, truth = Path(predictions), Path(truth)
    if not predictions.exists():
        raise InputError(f"{predictions}: no such file or folder")
    if not predictions.is_dir():
        items = find_truth(truth, split, {predictions.stem.removesuffix(_PHOTOGRAPH_ENDING)})
        return Pairs([predictions], [_item_of(predictions, items, truth)])
    index = FileIndex(predictions, suffixes)
    if not index.files:
        raise InputError(f"{predictions}: no predictions, which end in {', '.join(suffixes)}")
    ending = _PHOTOGRAPH_ENDING if all(file.stem.endswith(_PHOTOGRAPH_ENDING) for file in index.files) else ""
    items = find_truth(truth, split, {file.stem.removesuffix(ending) for file in index.files})
    names = [item.name.removesuffix(ending) + ending if ending else item.name for item in items]
    require_distinct(names)
    found = index.match(names)
    if len(found) == len(index.files) < len(names) and not subset:
        missing = first_of([name for name in names if name not in found])
        raise InputError(f"{predictions}: no file for {missing}; subset=True or --subset scores what there is")
    scored = {name: item for name, item in zip(names, items, strict=True) if name in found or not subset}
    files = index.pair(list(scored))
    report_subset(names, scored)
    return Pairs(files, list(scored.values()))


def report_subset(names: Sequence[str], scored: Collection[str], what: str = "items") -> None:
    """Say which of the items with ground truth are left out."""
    if left_out := [name for name in names if name not in scored]:
        message = f"scoring {len(scored)} of the {len(names)} {what} that have ground truth"
        warnings.warn(f"{message}, without {first_of(left_out)}", stacklevel=2)


def _item_of(file: Path, items: Sequence[T], truth: Path) -> T:
    """The item of a single file: the one that ``truth`` names itself, or else the one named as the file is."""
    if len(items) == 1 and (truth.is_file() or truth.resolve().name in items[0].name.split("/")):
        return items[0]
    names = [item.name.removesuffix(_PHOTOGRAPH_ENDING) for item in items]
    require_distinct(names)
    with naming(file):
        found = NameIndex([file.stem.removesuffix(_PHOTOGRAPH_ENDING)], file.absolute().parent.name).match(names)
        if not found:
            raise InputError(f"none of the {len(items)} ground-truth items has this name; name its file")
    report_subset(names, found)
    return items[names.index(next(iter(found)))]
