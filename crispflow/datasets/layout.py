"""Finding a data set's root from the folder that a user names."""

from collections.abc import Collection
from pathlib import Path

from crispflow.io.files import PathLike
from crispflow.types import InputError

# The levels to search upwards and downwards. Archives nest their root this deep: BSR/BSDS500/data.
_DEPTH = 3


class LayoutError(InputError):
    """The folder is not in the data set's layout."""


def find_root(
    folder: PathLike, what: str, markers: Collection[str], others: Collection[str] = ()
) -> tuple[Path, tuple[str, ...]]:
    """Find a data set's root, which holds one of ``markers``. Also returns ``folder``'s path below it, if any.

    ``markers`` are glob patterns of relative paths. A folder counts as inside when it lies under a marker's
    first part or under one of ``others``, so that a user's own folder beside them is not mistaken.
    """
    start = Path(folder).resolve()
    if not start.is_dir():
        raise InputError(f"{folder}: no such folder")
    known = {*others, *(marker.split("/")[0] for marker in markers)}

    def is_root(candidate: Path) -> bool:
        return any(next(candidate.glob(marker), None) for marker in markers)

    for parent in start.parents[:_DEPTH]:
        inside = start.relative_to(parent).parts
        if inside[0] in known and is_root(parent):
            return parent, inside
    level = [start]
    for _ in range(_DEPTH + 1):
        roots = [candidate for candidate in level if is_root(candidate)]
        if len(roots) > 1:
            raise InputError(f"{folder}: holds both {roots[0]} and {roots[1]}; name one of them")
        if roots:
            return roots[0], ()
        level = sorted(path for parent in level for path in parent.glob("[!._]*/"))
    raise LayoutError(f"{folder}: expected {what}, with {' or '.join(markers)}")


def read_split(path: Path) -> list[str]:
    """The names in a split file, one per line."""
    if not path.is_file():
        splits = ", ".join(sorted(other.stem for other in path.parent.glob("*.txt"))) or "none"
        raise InputError(f"{path}: no such split; there are {splits}")
    return path.read_text(encoding="utf-8-sig").split()
