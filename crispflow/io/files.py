"""What every reader and writer shares: errors that name the file, atomic writes, folder listings."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from crispflow.types import InputError, naming

PathLike = str | os.PathLike[str]


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[Path]:
    """Turn whatever goes wrong while decoding ``path`` into an `InputError` that names it."""
    with naming(path):
        try:
            yield Path(path)
        except InputError:
            raise
        except FileNotFoundError as error:
            raise InputError("no such file") from error
        # Decoders raise a dozen unrelated types on damaged bytes.
        except Exception as error:
            raise InputError(f"cannot be read as {what}: {error or type(error).__name__}") from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which replaces ``path`` only if the block succeeds."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".partial-{uuid.uuid4().hex[:12]}{final.suffix.lower()}")
    try:
        yield partial
        partial.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(final)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def require_suffix(path: PathLike, suffixes: Collection[str], what: str) -> str:
    """The lower-case suffix of ``path``, which must be one of ``suffixes``."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{path}: expected {what} ending in {', '.join(suffixes)}")
    return suffix


def list_files(folder: PathLike, suffixes: Collection[str], *, recursive: bool = False) -> list[Path]:
    """Visible files with one of ``suffixes`` (in any case), ``frame2`` before ``frame10``."""
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found = [
        path
        for path in (root.rglob("*") if recursive else root.iterdir())
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
        and path.is_file()
    ]
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
