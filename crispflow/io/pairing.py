"""Pairing items with files by name, under one rule for the whole set."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from crispflow.io.files import PathLike, list_files
from crispflow.types import InputError, naming

T = TypeVar("T")


def item_name(path: Path, root: Path) -> str:
    """``path`` relative to ``root`` and without its suffix, such as ``alley_1/frame_0002``."""
    return path.relative_to(root).with_suffix("").as_posix()


def first_of(things: Sequence[object]) -> str:
    """The first of several things and the number of the others, for a message."""
    return f"{things[0]} (and {len(things) - 1} more)" if len(things) > 1 else str(things[0])


class NameIndex:
    """Names such as ``alley_1/frame_0002``, which lie in a folder called ``folder_name``.

    The first of these rules that pairs anything is the rule for all:

    1. The names are the same.
    2. One side has further folders in front. They are the same for all, unless the other side is a flat folder.
       Stems that recur from folder to folder, as frame numbers do, never stand for a whole name.
    3. An item's name is that of a folder with one entry.
    """

    def __init__(self, names: Iterable[str], folder_name: str = "") -> None:
        self._names, self._folder_name = set(names), folder_name
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        folders_of_stem = defaultdict(set)
        for name in sorted(self._names):
            parts = name.split("/")
            for start in range(1, len(parts)):
                self._by_ending["/".join(parts[start:])].append(name)
            self._by_folder[_folder(name)].append(name)
            folders_of_stem[parts[-1]].add(_folder(name))
        self._sharing_stems = {each for folders in folders_of_stem.values() if len(folders) > 1 for each in folders}

    def match(self, items: Collection[str]) -> dict[str, str]:
        """The partner of each item that has one. No two items share a partner."""
        if found := {item: item for item in items if item in self._names} or self._ending_in(set(items)):
            return found
        # A folder named after one of the items' own holds that part of them.
        own = [item for item in items if self._folder_name in item.split("/")[:-1]] or items
        if found := NameIndex(own)._ending_in(self._names):
            return {item: name for name, item in found.items()}
        return {item: _only(item, self._by_folder[item]) for item in items if item in self._by_folder}

    def _ending_in(self, endings: set[str]) -> dict[str, str]:
        """The one name that ends in each of ``endings``, where there is one."""
        found = {ending: _only(ending, self._by_ending[ending]) for ending in sorted(self._by_ending.keys() & endings)}
        if not found:
            return found
        if any("/" in ending for ending in endings):
            fronts = sorted({name.removesuffix(ending) for ending, name in found.items()})
            if len(fronts) > 1:
                raise InputError(f"the names fit both {fronts[0]} and {fronts[1]}; name one of these folders")
            return found
        for ending, name in found.items():
            if _folder(name) in self._sharing_stems:
                raise InputError(
                    f"{ending} may not be {name}, since several folders have the same names in them; name the one "
                    "folder, or keep the same folders on both sides"
                )
        return found


class FileIndex:
    """The files of a folder and its subfolders that have one of ``suffixes``, paired by the rules of `NameIndex`."""

    def __init__(self, folder: PathLike, suffixes: Collection[str]) -> None:
        self.folder = Path(folder)
        self.files = list_files(folder, suffixes, recursive=True)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_name[item_name(path, self.folder)].append(path)
        self._names = NameIndex(self._by_name, self.folder.resolve().name)

    def match(self, names: Collection[str]) -> dict[str, Path]:
        """The file of each item that has one."""
        with naming(self.folder):
            return {item: _only(item, self._by_name[name]) for item, name in self._names.match(names).items()}

    def pair(self, names: Sequence[str], *, allow_extra: bool = False) -> list[Path]:
        """One file for each name, with none used twice, and none left over unless that is allowed."""
        require_distinct(names)
        found = self.match(names)
        used = set(found.values())
        missing = [name for name in names if name not in found]
        extra = [] if allow_extra else [path for path in self.files if path not in used]
        faults = [f"{self.folder}: no file for {first_of(missing)}"] if missing else []
        faults += [f"{first_of(extra)}: no ground truth for this prediction"] if extra else []
        if faults:
            raise InputError("; ".join(faults))
        return [found[name] for name in names]

    def find(self, name: str) -> Path:
        """The file of an item that stands alone. Items of a set need `pair`, which keeps them apart."""
        return self.pair([name], allow_extra=True)[0]

    def present(self, names: Sequence[str]) -> list[str]:
        """Those of ``names`` that have a file."""
        return list(self.match(names))


def partners(path: PathLike | None, names: Sequence[str], suffixes: Sequence[str]) -> dict[str, Path]:
    """Each image's file by its name: from a folder, or the one file for the one image; none without a ``path``."""
    if path is None:
        return {}
    if Path(path).is_dir():
        return dict(zip(names, FileIndex(path, suffixes).pair(names, allow_extra=True), strict=True))
    if len(names) > 1:
        raise InputError(f"{path}: one file cannot serve {len(names)} images; give a folder")
    return dict.fromkeys(names, Path(path))


def require_distinct(names: Sequence[str]) -> None:
    """Refuse items that share a name, since nothing could be paired with them."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two items are named {first_of(twice)}, so they cannot be paired")


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def _only(name: str, partners: Sequence[T]) -> T:
    if len(partners) > 1:
        raise InputError(f"{name} fits both {partners[0]} and {partners[1]}; name a folder that holds only one")
    return partners[0]
