"""Clips, one frame in memory at a time: videos, TIFF stacks, animations and folders of images."""

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Protocol, overload

import numpy as np
from PIL import UnidentifiedImageError

from crispflow.io.cache import digest, file_digest
from crispflow.io.files import PathLike, reading
from crispflow.io.images import list_images, read_raw_image
from crispflow.io.pages import open_pages
from crispflow.io.video_decoding import USUAL_RATE, Video
from crispflow.types import InputError, IntensityRange, naming
from crispflow.types.images import ImageConverter, RawImage
from crispflow.types.intensities import as_intensity_range

# More frames than any clip has, and far enough below the largest index that a step may pass it.
_ALL = range(sys.maxsize // 2)
# Videos decode forwards only, so a clip is read backwards in blocks of this size.
_BLOCK_BYTES = 2**28


class _Source(Protocol):
    @property
    def rate(self) -> float | None:
        """Frames a second, if it says."""

    def count(self, most: int, *, exact: bool) -> int:
        """The number of frames, which need not be counted beyond ``most``."""

    def load(self, indices: range) -> Iterator[RawImage]:
        """Those of the frames that exist, which are in rising order."""

    def spans(self) -> Iterator[tuple[float, float]]:
        """Each frame's time and duration in seconds."""


@dataclass(frozen=True)
class _Folder:
    files: tuple[Path, ...]
    rate = None

    def count(self, most: int, *, exact: bool) -> int:
        return len(self.files)

    def load(self, indices: range) -> Iterator[RawImage]:
        return map(read_raw_image, self.files[_as_slice(indices)])

    def spans(self) -> Iterator[tuple[float, float]]:
        return ((index / USUAL_RATE, 1 / USUAL_RATE) for index in range(len(self.files)))


@dataclass(frozen=True)
class _Stack:
    path: Path
    pages: int
    rate: float | None

    def count(self, most: int, *, exact: bool) -> int:
        return self.pages

    def load(self, indices: range) -> Iterator[RawImage]:
        with reading(self.path, "a stack of images"), open_pages(self.path) as pages:
            if pages.mixed_axes:
                advice = "save one channel and one depth as a stack of its own"
                raise InputError(f"its pages have the axes {pages.mixed_axes}, so they are not one clip; {advice}")
            for index in range(self.pages)[_as_slice(indices)]:
                yield replace(pages.load(index), source=str(self.path))
            if pages.is_cut and indices.stop > self.pages:
                raise InputError(f"the stack stops after page {self.pages}, as if it were truncated")

    def spans(self) -> Iterator[tuple[float, float]]:
        time = 0.0
        with reading(self.path, "a stack of images"), open_pages(self.path) as pages:
            for index in range(self.pages):
                duration = pages.duration(index) or 1 / USUAL_RATE
                yield time, duration
                time += duration


@dataclass(frozen=True, eq=False)
class Frames:
    """Iterates over ``(H, W, 3)`` uint8 RGB frames. A damaged clip raises once it has given the frames before that.

    ``frames[10:50:2]`` and ``frames[7::-1]`` are `Frames` too, and ``frames[7]`` is one frame. ``len`` and negative
    numbers decode a video to count its frames.
    """

    path: Path
    _source: _Source = field(repr=False)
    _convert: Callable[[RawImage], np.ndarray] = field(repr=False)
    _intensity_range: IntensityRange = field(repr=False)
    _indices: range = field(default=_ALL, repr=False)

    @property
    def files(self) -> tuple[Path, ...]:
        """A folder's images, ``frame2`` before ``frame10``; none for a single file."""
        return self._source.files[_as_slice(self._indices)] if isinstance(self._source, _Folder) else ()

    @property
    def video(self) -> Video | None:
        """The reader of the file, if that is a video."""
        return self._source if isinstance(self._source, Video) else None

    @property
    def count(self) -> int:
        """How many frames to expect. A video is not decoded for this, and may give fewer."""
        return len(self._existing(exact=False))

    @property
    def rate(self) -> float:
        """Frames a second, which a slice's step divides."""
        return (self._source.rate or USUAL_RATE) / abs(self._indices.step)

    @property
    def pixel_aspect(self) -> Fraction:
        """A pixel's width over its height on the screen. Frames keep the grid of pixels that is stored."""
        return self.video.pixel_aspect() if self.video else Fraction(1)

    @property
    def indices(self) -> range:
        """Each frame's place in the whole clip, from 0. It may run on beyond the last frame."""
        return self._indices

    def names(self) -> Iterator[str]:
        """A folder's own names; or else, without end, ``frame_000000`` and so on, numbered as `indices`."""
        if not isinstance(self._source, _Folder):
            return (f"frame_{index:06d}" for index in self._indices)
        are_distinct = len({path.stem for path in self._source.files}) == len(self._source.files)
        return (path.stem if are_distinct else path.name for path in self.files)

    def spans(self) -> Iterator[tuple[float, float]]:
        """When each frame is shown and for how long, in seconds. Played backwards, a clip ends at time 0."""
        step = self._indices.step
        if step < 0:
            return iter([(-time - duration, duration) for time, duration in self._forwards().spans()][::-1])
        chosen = islice(self._source.spans(), self._indices.start, self._indices.stop, step)
        return ((time, duration * step) for time, duration in chosen)

    def digest(self) -> str:
        """SHA-256 of the whole clip's contents and intensity range, which its slices share."""
        files = self._source.files if isinstance(self._source, _Folder) else (self.path,)
        return digest([self._intensity_range, *map(file_digest, files)])

    def __iter__(self) -> Iterator[np.ndarray]:
        for raw in self._source.load(self._indices) if self._indices.step > 0 else self._backwards():
            with naming(raw.source):
                frame = self._convert(raw)
            yield frame

    def __len__(self) -> int:
        return len(self._existing(exact=True))

    @overload
    def __getitem__(self, key: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: slice) -> "Frames": ...
    def __getitem__(self, key: int | slice) -> "np.ndarray | Frames":
        if not isinstance(key, slice):
            index = operator.index(key)
            for frame in self[index : index + 1 or None]:
                return frame
            raise IndexError(f"{self.path} has no frame {index}")
        if key.step == 0:
            raise InputError("expected a step between frames other than 0")
        counts_from_end, turns = min(key.start or 0, key.stop or 0) < 0, (key.step or 1) < 0
        if turns and not counts_from_end and key.start is not None:
            # Only the frames up to the start need counting.
            return replace(self, _indices=self[: key.start + 1]._existing(exact=True)[key])
        return replace(self, _indices=(self._existing(exact=True) if counts_from_end or turns else self._indices)[key])

    def _existing(self, *, exact: bool) -> range:
        if self._indices.step < 0:
            return self._indices
        return range(self._source.count(self._indices.stop, exact=exact))[_as_slice(self._indices)]

    def _forwards(self) -> "Frames":
        return replace(self, _indices=self._indices[::-1] or range(0))

    def _backwards(self) -> Iterator[RawImage]:
        left, size = self._forwards().indices, 1
        while left:
            block, left = list(self._source.load(left[-size:])), left[:-size]
            size = max(1, _BLOCK_BYTES // block[0].values.nbytes)
            while block:
                yield block.pop()


def read_frames(path: PathLike, *, intensity_range: IntensityRange = None) -> Frames:
    """The frames of a video, a TIFF stack, an animation or a folder of images, as a player shows them.

    ``intensity_range`` is that of `read_image`. One range serves the whole clip and its slices, so ``"auto"`` reads
    all frames before it gives the first.
    """
    intensity_range, source = as_intensity_range(intensity_range), _open(Path(path))
    return Frames(Path(path), source, ImageConverter(intensity_range, partial(source.load, _ALL)), intensity_range)


def as_frames(clip: PathLike | Frames, intensity_range: IntensityRange = None) -> Frames:
    """The frames that a run is given, or those at a path."""
    if not isinstance(clip, Frames):
        return read_frames(clip, intensity_range=intensity_range)
    if intensity_range is not None:
        raise InputError("these frames are open already; give intensity_range to read_frames")
    return clip


def _open(path: Path) -> _Source:
    if path.is_dir():
        return _Folder(tuple(list_images(path)))
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    with reading(path, "a stack of images"):
        try:
            with open_pages(path) as pages:
                # A raw Motion JPEG video looks like one picture.
                if path.suffix.lower() not in (".mjpeg", ".mjpg"):
                    duration = pages.duration(0)
                    return _Stack(path, len(pages), 1 / duration if duration else None)
        except UnidentifiedImageError:
            pass
    return Video(path)


def _as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step) if indices else slice(0)
