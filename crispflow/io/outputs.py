"""The rule that a run adds: it replaces only files of our own, and no folder mixes the frames of two runs."""

import hashlib
import re
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from crispflow.io.cache import key_digest
from crispflow.io.files import before_replacing
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.io.marks import NO_SERIES, SERIES_LENGTH, Marks, mark
from crispflow.io.pairing import first_of
from crispflow.types import InputError

Paths = Iterable[Path | None]

# A name with another suffix, such as ``run.2``, may be a folder's.
_FILE_SUFFIXES = (
    *IMAGE_SUFFIXES,
    *(".avi", ".bin", ".csv", ".f32", ".flo", ".html", ".json", ".mat", ".mkv", ".mov", ".mp4", ".npy", ".npz"),
    *(".onnx", ".pdf", ".pfm", ".pt", ".pth", ".raw", ".safetensors", ".svg", ".txt", ".webm", ".zip"),
)


@contextmanager
def claiming(
    files: Paths, inputs: Paths = (), *, overwrite: bool = False, frames: Iterable[Path] = (), key: Any = None
) -> Iterator[None]:
    """Check a run's outputs as `require_writable` does, then mark each as ours when any thread writes it.

    Args:
        files: the outputs, other than ``frames``.
        inputs: what the run reads.
        overwrite: replace files that we did not write, and remove frames of our own that an earlier run left.
        frames: the outputs of which a clip has one a frame. An earlier run's go when the first of them is written.
        key: all that decides the frames, as for a cache. Runs with one key are parts of one, and keep each other's
            frames. With None, each run stands alone.
    """
    others, planned, read = [path for path in files if path], list(frames), [path for path in inputs if path]
    require_writable([*others, *planned], read, overwrite=overwrite)
    series = ((planned and key_digest(key)) or uuid.uuid4().hex)[:SERIES_LENGTH]
    earlier, lock = _earlier_frames(planned, series, read, overwrite), threading.Lock()
    # A video may hold more frames than its header promised.
    kinds = {_kind(path.absolute()) for path in planned}

    def mark_frame(partial: Path, final: Path) -> None:
        if _kind(final.absolute()) in kinds:
            with lock:
                while earlier:
                    earlier.pop().unlink(missing_ok=True)
            mark(partial, final, series)

    with marking(others), before_replacing(mark_frame):
        yield


def claiming_whole(
    files: Paths, inputs: Paths, covered: Sequence[Path], *, covers_all: bool, overwrite: bool
) -> AbstractContextManager[None]:
    """As `claiming`, for outputs that hold the work on several images, and are replaced whole.

    Unless the run ``covers_all`` images that there are, it replaces only the work on those same images.
    """
    outputs, marks = [path for path in files if path], cache(Marks)
    require_writable(outputs, inputs, overwrite=overwrite)
    series = hashlib.sha256(b"\0".join(sorted(bytes(image.resolve()) for image in covered))).hexdigest()[:SERIES_LENGTH]
    for path in () if covers_all or overwrite else filter(Path.exists, outputs):
        if marks(path.parent).series(path) not in (series, None):
            raise InputError(
                f"{path}: this holds the work on other images, which would be lost. Name all images at once; "
                "or go on from this set, into a new one; or pass --overwrite (overwrite=True)"
            )
    return marking(outputs, series)


def marking(files: Iterable[Path], series: str = NO_SERIES) -> AbstractContextManager[None]:
    """A context in which these files are marked as ours when any thread writes them."""
    planned = {path.absolute() for path in files}

    def mark_planned(partial: Path, final: Path) -> None:
        if final.absolute() in planned:
            mark(partial, final, series)

    return before_replacing(mark_planned)


def require_writable(files: Paths, inputs: Paths = (), *, overwrite: bool = False) -> None:
    """Raise if an output is an input, a folder, named twice, or without ``overwrite`` a file that is not ours."""
    read, marks = {_identity(path) for path in inputs if path}, cache(Marks)
    written, foreign = set(), []
    for path in filter(None, files):
        if _identity(path) in read:
            raise InputError(f"{path}: this is an input, and would be overwritten; choose another output")
        if path.resolve() in written:
            raise InputError(f"{path}: two outputs have this name")
        if path.is_dir():
            raise InputError(f"{path}: expected a file to write, got a folder")
        written.add(path.resolve())
        # An empty file, as mktemp makes, holds nothing to lose.
        if not overwrite and path.exists() and path.stat().st_size and marks(path.parent).series(path) is None:
            foreign.append(path)
    if foreign:
        raise InputError(
            f"{first_of(foreign)}: crispflow did not write this in a run of this kind, or it was changed since; "
            "choose another output, or pass --overwrite (overwrite=True)"
        )


def require_folder(output: Path) -> None:
    """Raise if ``output`` is a file, or would become a folder with the name of one, such as ``all.json``."""
    if output.is_file():
        raise InputError(f"{output}: expected a folder to write into, got a file")
    if output.suffix.lower() in _FILE_SUFFIXES and not output.is_dir():
        raise InputError(
            f"{output}: this names one file, but the results are several; name a folder, such as {output.stem}"
        )


def _earlier_frames(planned: Sequence[Path], series: str, inputs: Sequence[Path], overwrite: bool) -> list[Path]:
    """The frames of other runs that lie in the same folders, and must go. Raises if some may not."""
    names, kinds, read = set(planned), set(map(_kind, planned)), set(map(_identity, inputs))
    earlier: list[Path] = []
    foreign: list[Path] = []
    for folder in filter(Path.is_dir, {path.parent for path in planned}):
        series_of: Callable[[Path], str | None] = Marks(folder).series
        for path in sorted(filter(Path.is_file, folder.iterdir())):
            found = None if _identity(path) in read else series_of(path)
            if found is None:
                if _kind(path) in kinds and _identity(path) not in read:
                    (earlier if path in names else foreign).append(path)
            elif found != series and (found != NO_SERIES or _kind(path) in kinds):
                earlier.append(path)
    if foreign:
        raise InputError(f"{first_of(foreign)}: other frames would mix with this run's; choose another folder")
    if (left := [path for path in earlier if path not in names]) and not overwrite:
        raise InputError(
            f"{first_of(left)}: frames of an earlier run would mix with this run's; "
            "choose another folder, or pass --overwrite (overwrite=True) to remove them"
        )
    return earlier


def _kind(frame: Path) -> Path:
    """What the files of a series share: all but their numbers."""
    return frame.with_name(re.sub(r"\d+", "0", frame.stem) + frame.suffix)


def _identity(path: Path) -> object:
    """Paths that differ may name one file, as ``a.PNG`` and ``a.png`` do on macOS and Windows."""
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()
