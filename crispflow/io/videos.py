"""Videos and folders of frames, one frame in memory at a time."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crispflow.io.files import PathLike, atomic, list_files, require_suffix
from crispflow.io.images import IMAGE_SUFFIXES, read_image
from crispflow.types import InputError

_CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
VIDEO_SUFFIXES = tuple(_CODECS)
_USUAL_RATE = 25.0
# Containers estimate their length from duration and rate, so it may be a little off.
_SLACK = 0.01


@dataclass(frozen=True)
class Frames:
    """Iterates over ``(H, W, 3)`` uint8 RGB frames. A video that ends early raises once it has given all it has.

    Attributes:
        files: a folder's images, ``frame2`` before ``frame10``; none for a video.
        count: how many frames it claims to have; 0 if it does not say.
        rate: frames a second.
    """

    path: Path
    files: tuple[Path, ...]
    count: int
    rate: float

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.files:
            yield from map(read_image, self.files)
            return
        done = 0
        with _opened(self.path) as video:
            while (frame := video.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                done += 1
        if done + 1 < self.count * (1 - _SLACK):
            raise InputError(
                f"{self.path}: the video stops after frame {done} of {self.count}, as if it were truncated"
            )


def read_frames(path: PathLike) -> Frames:
    """The frames of a video file, or of a folder of images."""
    source = Path(path)
    if source.is_dir():
        files = tuple(list_files(source, IMAGE_SUFFIXES))
        if not files:
            raise InputError(f"{source}: no images in this folder")
        return Frames(source, files, len(files), _USUAL_RATE)
    with _opened(source) as video:
        count, rate = video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)
        return Frames(source, (), max(0, int(count)), rate if 0 < rate < 1000 else _USUAL_RATE)


@contextmanager
def _opened(path: Path) -> Iterator["cv2.VideoCapture"]:
    # OpenCV would also take a URL or a pattern for the name.
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        if not video.isOpened():
            raise InputError(f"{path}: cannot be read as a video")
        yield video
    finally:
        video.release()


@contextmanager
def video_writer(path: PathLike, shape: tuple[int, ...], rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB frame of ``shape``. The file appears when the block ends."""
    codec = _CODECS[require_suffix(path, VIDEO_SUFFIXES, "a video")]
    # Codecs need even sides, and OpenCV would drop an odd row or column.
    down, across = shape[0] % 2, shape[1] % 2
    with atomic(path) as partial:
        video = cv2.VideoWriter(
            str(partial), cv2.VideoWriter.fourcc(*codec), rate, (shape[1] + across, shape[0] + down)
        )
        if not video.isOpened():
            raise InputError(f"{path}: this video cannot be written")
        written = 0

        def append(frame: np.ndarray) -> None:
            nonlocal written
            video.write(np.pad(frame[..., ::-1], ((0, down), (0, across), (0, 0)), "edge"))
            written += 1

        try:
            yield append
        finally:
            video.release()
        # OpenCV raises nothing when a write fails.
        if _readable_frames(partial) < written:
            raise OSError(errno.EIO, "the video was cut short; is the disk full?")


def _readable_frames(path: Path) -> int:
    with suppress(InputError), _opened(path) as video:
        return sum(iter(video.grab, False))
    return 0
