"""What every reader and writer shares: errors that name the file, atomic writes, folder listings."""

import hashlib
import os
import re
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from crispflow.types import InputError, naming

PathLike = str | os.PathLike[str]
_PARTIAL = ".partial-"
_HOOKS: list[Callable[[Path, Path], None]] = []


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
    """Yield a hidden path with the same suffix, which replaces ``path`` only if the block succeeds.

    A failed write raises an `OSError` that names ``path``. Write through Python's own file objects where you can:
    ``ndarray.tofile``, `numpy.save` and most of Pillow's encoders say nothing when the disk fills.
    """
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _partial_file(final) as partial:
            try:
                yield partial
            except RuntimeError:
                # torch and other libraries report a full disk in words of their own.
                _finish(partial)
                raise
            for hook in tuple(_HOOKS):
                hook(partial, final)
            _finish(partial)
            partial.replace(final)
    except OSError as error:
        if error.filename and _PARTIAL not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(final)) from error


def _finish(partial: Path) -> None:
    """Flush to disk, and raise if the disk is full, since the writer may then have been cut short in silence."""
    with partial.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b"\0")
        file.truncate(size)
        os.fsync(file.fileno())


@contextmanager
def before_replacing(hook: Callable[[Path, Path], None]) -> Iterator[None]:
    """A context in which `atomic`, in any thread, calls ``hook(partial, final)`` on each file that it has written."""
    _HOOKS.append(hook)
    try:
        yield
    finally:
        _HOOKS.remove(hook)


@contextmanager
def _partial_file(final: Path) -> Iterator[Path]:
    """Yield a temporary path that is derived from the output's name, so that a rerun clears what a killed run left.

    A second writer of the same output, or one that cannot lock files, gets a random name.
    """
    stem = _PARTIAL + hashlib.sha256(os.fsencode(final.name)).hexdigest()[:16]
    lock_file = final.with_name(f"{stem}-lock")
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(lock_file, timeout=0))
            cleanup.callback(_remove_lock, lock_file)
        except (OSError, NotImplementedError):
            stem = _PARTIAL + uuid.uuid4().hex[:12]
        partial = final.with_name(stem + final.suffix.lower())
        partial.unlink(missing_ok=True)
        cleanup.callback(partial.unlink, missing_ok=True)
        yield partial


def _remove_lock(path: Path) -> None:
    # Windows cannot remove an open file; there, filelock does so itself.
    with suppress(OSError):
        path.unlink()


def write_bytes(path: PathLike, content: bytes | memoryview) -> None:
    """Write bytes atomically."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically. A byte of a file's name that is not UTF-8 is written as an escape."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def require_suffix(path: PathLike, suffixes: Collection[str], what: str) -> str:
    """The lower-case suffix of ``path``, which must be one of ``suffixes``."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"{path}: expected {what} ending in {', '.join(suffixes)}")
    return suffix


def list_files(folder: PathLike, suffixes: Collection[str] | None, *, recursive: bool = False) -> list[Path]:
    """Visible files with one of ``suffixes`` (in any case; None takes all), ``frame2`` before ``frame10``.

    Linked subfolders are followed, and each folder is listed once. Broken links and closed subfolders give a warning.
    """
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    found: list[Path] = []
    # A link to a folder above would bring in all that lies beside this one.
    waiting, seen = deque([root]), set(root.resolve().parents)
    while waiting:
        current = waiting.popleft()
        if current.resolve() in seen:
            continue
        seen.add(current.resolve())
        for path in _visible(current, is_root=current == root):
            is_wanted = suffixes is None or path.suffix.lower() in suffixes
            if path.is_dir():
                # Links come last, so that a folder is listed under its own name.
                if recursive:
                    (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif is_wanted and path.is_file():
                found.append(path)
            elif (is_wanted or (recursive and not path.suffix)) and not path.exists():
                warnings.warn(f"{path}: skipped, as this link leads nowhere", stacklevel=2)
    return sorted(found, key=_natural_order)


def _visible(folder: Path, *, is_root: bool) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except PermissionError:
        if is_root:
            raise
        warnings.warn(f"{folder}: skipped, as this folder may not be read", stacklevel=2)
        return []


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
