"""Pairing the items of a comparison with a folder of edge maps or masks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from crispflow.comparison.items import Item
from crispflow.io.pairing import FileIndex, first_of
from crispflow.types import InputError


@dataclass(frozen=True)
class Partners:
    """Each item's files in one folder.

    Attributes:
        files: one a frame. A data set of which the folder has nothing is left out.
        spare: the files that are no item's.
        absent: the names of the data sets that are left out.
    """

    folder: Path
    files: dict[Item, tuple[Path, ...]]
    spare: list[Path]
    absent: list[str]

    @classmethod
    def of(cls, folder: Path, suffixes: Collection[str], names: Mapping[Item, Sequence[str]]) -> "Partners":
        """Pair by one rule for each data set. ``names`` has what each frame's file is called."""
        whole_folder, subfolders = FileIndex(folder, suffixes), {path.name for path in folder.glob("*/")}
        files, absent = {}, []
        for dataset in dict.fromkeys(item.dataset for item in names):
            # Data sets such as Sintel's two passes share names, so each may have a subfolder of its own.
            index = FileIndex(folder / dataset, suffixes) if dataset in subfolders else whole_folder
            items = [item for item in names if item.dataset == dataset]
            found = index.match([name for item in items for name in names[item]])
            absent += [] if found else [dataset]
            for item in items if found else ():
                # A file that is missing from a data set is a failed item, not a smaller set.
                files[item] = tuple(found.get(name, index.folder / f"{name}.png") for name in names[item])
        if not files:
            raise InputError(f"{folder}: no files named after the items, such as {next(iter(names.values()))[0]}")
        used = _owners(files)
        return cls(folder, files, [path for path in whole_folder.files if path not in used], absent)

    def cautions(self, is_limited: bool) -> list[str]:
        """Sentences about what is left over on either side. Under a limit, spare files are to be expected."""
        found = [f"{self.folder} has no files for {', '.join(self.absent)}."] if self.absent else []
        return found + ([f"No item is named as {first_of(self.spare)}."] if self.spare and not is_limited else [])


def _owners(files: Mapping[Item, Sequence[Path]]) -> Collection[Path]:
    """The files in use. One that would serve two different images is an error."""
    owners: dict[Path, tuple[Item, int]] = {}
    for item, paths in files.items():
        for frame, path in enumerate(paths):
            other, its_frame = owners.setdefault(path, (item, frame))
            if other is not item and other.frame_key(its_frame) != item.frame_key(frame):
                raise InputError(
                    f"{path} fits different images of {other.dataset} and {item.dataset}; "
                    "give each data set a subfolder of its name"
                )
    return owners.keys()
