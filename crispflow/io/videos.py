"""Writing videos: at a steady rate, or with the times, the shape and the sound of a clip."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import count
from numbers import Real
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video import VideoFrame, VideoStream

from crispflow.io.files import PathLike, atomic, require_suffix
from crispflow.io.frames import Frames
from crispflow.io.soundtracks import Soundtracks
from crispflow.io.video_decoding import USUAL_RATE, open_container
from crispflow.types import InputError, IntensityRange, naming, require_same_size, size_text
from crispflow.types.images import as_picture, as_pictures

_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
VIDEO_SUFFIXES = tuple(_CONTAINERS)
# FFmpeg's numbers for the BT.601 matrix, which is what it converts RGB by, and for BT.709's colours.
_BT601, _BT709 = 6, 1
# The frames of film, PAL and NTSC all last a whole number of these.
_TICK = Fraction(1, 120_000)
_MAX_RATE, _UNEVEN_AVI_RATE = 1000, Fraction(600)


def write_video(
    path: PathLike,
    pictures: Iterable[Any],
    fps: float | None = None,
    *,
    like: Frames | None = None,
    intensity_range: IntensityRange = None,
) -> None:
    """Write pictures as H.264 that browsers play (``.mp4``, ``.mov``, ``.mkv``), or as Motion JPEG (``.avi``).

    The file appears once it is whole. An odd side gets its last row or column repeated, since 4:2:0 colour needs even
    ones, and is shown in its own proportions.

    Args:
        path: the video file.
        pictures: images or edge maps of one size, converted as by `as_images`. They are taken one at a time.
        fps: frames a second; 25 if neither this nor ``like`` is given.
        like: the frames that the pictures were made from, or a slice of them. Each picture is shown at the time of
            its frame, with the clip's sound and the shape of its pixels. There may be fewer pictures than frames.
        intensity_range: as for `as_image`.
    """
    with video_writer(path, fps=fps, like=like) as append:
        for picture in as_pictures(pictures, intensity_range):
            append(picture)


@contextmanager
def video_writer(
    path: PathLike, *, fps: float | None = None, like: Frames | None = None, pixel_aspect: Fraction = Fraction(1)
) -> Iterator[Callable[[Any], None]]:
    """`write_video` for pictures that come one by one: yields a function that appends one.

    ``pixel_aspect`` is a pixel's width over its height, unless ``like`` has its own.
    """
    kind = _CONTAINERS[require_suffix(path, VIDEO_SUFFIXES, "a video")]
    if like is not None and not isinstance(like, Frames):
        raise InputError(f"expected like= as read_frames gives it, got {type(like).__name__}")
    if fps is not None and like is not None:
        raise InputError("expected either fps= or like=, which has its own times")
    if fps is not None and not (isinstance(fps, Real) and 1 / _MAX_RATE <= fps <= _MAX_RATE):
        raise InputError(f"expected fps from {1 / _MAX_RATE} to {_MAX_RATE}, got {fps!r}")
    # With its index first, a browser plays a file while it loads.
    options = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}
    with atomic(path) as partial, ExitStack() as files:
        container = files.enter_context(av.open(str(partial.resolve()), "w", kind, container_options=options))
        rate, aspect = (float(fps or USUAL_RATE), pixel_aspect) if like is None else (like.rate, like.pixel_aspect)
        encoder = _Encoder(container, rate, aspect, like, files)

        def append(picture: Any) -> None:
            with naming(path):
                encoder.append(as_picture(picture))

        yield append
        with naming(path):
            encoder.finish()


def names_video(path: Path) -> bool:
    """Whether a path is that of a video such as we write, and not of a folder."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


class _Encoder:
    def __init__(
        self, container: OutputContainer, rate: float, aspect: Fraction, like: Frames | None, files: ExitStack
    ) -> None:
        self._container, self._aspect, self._like, self._files = container, aspect, like, files
        self._stream = _add_stream(container, Fraction(rate).limit_denominator(1001), like)
        self._spans = ((number / rate, 1 / rate) for number in count()) if like is None else like.spans()
        self._sound: Soundtracks | None = None
        self._shape: tuple[int, ...] = ()
        self._durations: dict[int, int] = {}
        self._written, self._origin, self._end, self._latest = 0, 0.0, 0.0, -1

    def append(self, pixels: np.ndarray) -> None:
        span = next(self._spans, None)
        if span is None:
            raise InputError(f"there are more pictures than the {self._written} frames of like=")
        if not self._written:
            self._start(pixels.shape, span[0])
        require_same_size("the video", self._shape, f"frame {self._written}", pixels.shape)
        time, duration, codec = span[0] - self._origin, span[1], self._stream.codec_context
        margins = (0, codec.height - pixels.shape[0]), (0, codec.width - pixels.shape[1]), (0, 0)
        frame, tick = VideoFrame.from_ndarray(np.pad(pixels, margins, "edge"), "rgb24"), float(codec.time_base)
        frame.pts = self._latest = max(round(time / tick), self._latest + 1)
        self._durations[self._latest] = max(1, round(duration / tick))
        self._encode(frame)
        self._written, self._end = self._written + 1, time + duration
        if self._sound:
            self._sound.write_until(time)

    def finish(self) -> None:
        if not self._written:
            raise InputError("there are no frames to write")
        self._encode(None)
        if self._sound and self._like is not None and self._like.video:
            following = self._like.indices.start + self._written * self._like.indices.step
            is_last = self._like.video.count(following + 1, exact=False) <= following
            # Sound that outlasts the clip's last frame is kept.
            self._sound.finish(math.inf if is_last else self._end)

    def _start(self, shape: tuple[int, ...], time: float) -> None:
        like, codec, (height, width) = self._like, self._stream.codec_context, shape[:2]
        self._shape, self._origin = shape, time
        codec.height, codec.width = height + height % 2, width + width % 2
        codec.sample_aspect_ratio = self._aspect * Fraction(width, height) / Fraction(codec.width, codec.height)
        if like is not None and like.video and like.indices.step > 0:
            if like.indices.start == 0:
                self._origin = min(time, like.video.start)
            source = self._files.enter_context(open_container(like.path))
            self._sound = Soundtracks(source, self._container, self._origin)

    def _encode(self, frame: VideoFrame | None) -> None:
        try:
            packets = self._stream.encode(frame)
        except av.FFmpegError as error:
            raise InputError(f"{size_text(self._shape)} cannot be encoded: {error.strerror}") from error
        for packet in packets:
            assert packet.pts is not None
            packet.duration = self._durations.pop(packet.pts)
            self._container.mux(packet)


def _add_stream(container: OutputContainer, rate: Fraction, like: Frames | None) -> VideoStream:
    if container.format.name == "avi":
        # AVI has one rate. Frames that come unevenly get a high one, with most of its places left empty.
        times = np.array([] if like is None else [time for time, _ in like.spans()])
        is_steady = np.allclose((times - times[:1]) * float(rate), np.arange(len(times)), rtol=0, atol=0.25)
        rate = rate if is_steady else _UNEVEN_AVI_RATE
        stream = container.add_stream("mjpeg", rate, options={"qmin": "2", "qmax": "2"}, time_base=1 / rate)
        stream.codec_context.pix_fmt = "yuvj420p"
        return stream
    # With B-frames, MP4 misstates the length of a video whose frames come unevenly.
    stream = container.add_stream("h264", rate, options={"crf": "18", "preset": "veryfast", "bf": "0"}, time_base=_TICK)
    codec = stream.codec_context
    codec.pix_fmt = "yuv420p"
    # Without these tags, players guess the colours from the size.
    codec.colorspace, codec.color_primaries, codec.color_trc = _BT601, _BT709, _BT709
    return stream
