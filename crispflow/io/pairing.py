"""Finding the file that belongs to an item, by relative path or by stem."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from crispflow.io.files import PathLike, list_files
from crispflow.types import InputError


def item_name(path: Path, root: Path) -> str:
    """``path`` relative to ``root`` and without its suffix, such as ``alley_1/frame_0002``."""
    return path.relative_to(root).with_suffix("").as_posix()


class FileIndex:
    """The files of a folder and its subfolders that have one of ``suffixes``."""

    def __init__(self, folder: PathLike, suffixes: Collection[str]) -> None:
        self.folder = Path(folder)
        self.files = list_files(folder, suffixes, recursive=True)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_stem[path.stem].append(path)
            self._by_folder[path.parent.relative_to(self.folder).as_posix()].append(path)

    def candidates(self, name: str) -> list[Path]:
        """The files at the relative path ``name``; else ending in it, with its stem, or in a folder so named."""
        by_stem = self._by_stem.get(PurePosixPath(name).name, [])
        exact = [path for path in by_stem if item_name(path, self.folder) == name]
        nested = [path for path in by_stem if item_name(path, self.folder).endswith(f"/{name}")]
        return exact or nested or by_stem or self._by_folder.get(name, [])

    def find(self, name: str) -> Path:
        """The one file for the item ``name``."""
        found = self.candidates(name)
        if len(found) == 1:
            return found[0]
        # Files of this stem in several other folders belong to other items.
        if not found or ("/" in name and not self._is_own(name, found[0])):
            raise InputError(f"{self.folder}: no file for {name}")
        raise InputError(f"{name} matches several files: {found[0]} and {found[1]}")

    def present(self, names: Sequence[str]) -> list[str]:
        """Those of ``names`` that have a file, not counting one that is plainly another's."""
        found = {name: self.candidates(name) for name in names}
        own = {name: [path for path in paths if self._is_own(name, path)] for name, paths in found.items()}
        taken = {path for paths in own.values() for path in paths}
        return [name for name in names if own[name] or set(found[name]) - taken]

    def pair(self, names: Sequence[str], *, allow_extra: bool = False) -> list[Path]:
        """One file for each name, with none used twice, and none left over unless that is allowed."""
        paths = [self.find(name) for name in names]
        owners: dict[Path, str] = {}
        for name, path in zip(names, paths, strict=True):
            if path in owners:
                if name == owners[path]:
                    raise InputError(f"two items are named {name}, so {path} cannot be paired")
                missing = owners[path] if self._is_own(name, path) else name
                raise InputError(f"{self.folder}: no file for {missing}")
            owners[path] = name
        extra = [path for path in self.files if path not in owners]
        if extra and not allow_extra:
            others = f" (and {len(extra) - 1} more)" if len(extra) > 1 else ""
            raise InputError(f"{extra[0]}{others}: no ground truth for this prediction")
        return paths

    def _is_own(self, name: str, path: Path) -> bool:
        return f"/{item_name(path, self.folder)}".endswith(f"/{name}")
