"""Changing several files of a folder together, one run at a time.

A journal lists the files, each is staged under a hidden name beside its place, and then they are renamed in order.
The first rename decides: whoever next opens the folder undoes a run that died before it, and finishes one that died
after it.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from crispflow.types import InputError

# Each file's new content, or a call that gives it, so that only one photograph at a time is in memory.
Changes = Mapping[Path, bytes | Callable[[], bytes]]

_JOURNAL, _LOCK, _SCRATCH = ".partial-journal", ".partial-journal-lock", ".partial-run-"


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Wait until no other run changes ``folder``, and keep them out. What killed runs left is cleared first."""
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder / _LOCK):
        _settle(folder)
        for scratch in {path.with_suffix("") for path in folder.glob(f"{_SCRATCH}*")}:
            with suppress(Timeout, PermissionError), _locked(scratch.with_suffix(".lock"), timeout=0):
                shutil.rmtree(scratch, ignore_errors=True)
        yield


def recover(folder: Path) -> None:
    """Make ``folder`` whole before it is read. It is not touched unless a run is changing it, or died doing so."""
    if (folder / _JOURNAL).exists():
        with changing(folder):
            pass


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder for one run. Its lock, which the system frees on a kill, tells other runs that it is in use."""
    scratch, was_there = folder.absolute() / f"{_SCRATCH}{uuid.uuid4().hex}", folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(scratch.with_suffix(".lock")):
            try:
                scratch.mkdir()
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        # A run that wrote nothing leaves no empty folder.
        if not was_there:
            with suppress(OSError):
                folder.rmdir()


def commit(folder: Path, changes: Changes) -> None:
    """Write all of these files or none, inside `changing`. They appear in the order given."""
    before = {path: _digest(path) for path in changes}
    paths = [path for path, new in changes.items() if callable(new) or hashlib.sha256(new).hexdigest() != before[path]]
    if not paths:
        return
    try:
        _write(folder / _JOURNAL, json.dumps({os.path.relpath(path, folder): before[path] for path in paths}).encode())
        for path in paths:
            new = changes[path]
            _stage(path, new() if callable(new) else new)
        for path in paths:
            if _digest(path) != before[path]:
                raise InputError(f"{path}: another program changed this meanwhile, so nothing was written")
        _staged(paths[0]).replace(paths[0])
    finally:
        _settle(folder)


@contextmanager
def _locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """The file is removed while it is held; filelock's waiters notice that, and make a new one."""
    with FileLock(path, timeout=timeout):
        try:
            yield
        finally:
            # Windows cannot remove an open file; there, filelock does so itself.
            with suppress(OSError):
                path.unlink()


def _settle(folder: Path) -> None:
    """Undo or finish what the journal lists. This too may be killed at any point."""
    journal = folder / _JOURNAL
    try:
        before = {folder / name: digest for name, digest in json.loads(journal.read_bytes()).items()}
    except (FileNotFoundError, ValueError):
        # Nothing is staged until the journal is whole.
        before = {}
    if before and not _staged(next(iter(before))).exists():
        for path, digest in before.items():
            # A person may have edited a file since the kill.
            if _staged(path).exists() and _digest(path) == digest:
                _staged(path).replace(path)
    for path in reversed(before):
        if _staged(path).exists():
            _staged(path).unlink()
    journal.unlink(missing_ok=True)


def _stage(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(_staged(path), content)
        # Some shared drives have no permissions to set.
        with suppress(OSError):
            shutil.copymode(path, _staged(path))
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _staged(path: Path) -> Path:
    return path.with_name(f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}-staged")


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
