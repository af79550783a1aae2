"""Video files, decoded and encoded by PyAV one frame at a time."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video import VideoFrame, VideoStream

from crispflow.io.files import PathLike, atomic, reading, require_suffix
from crispflow.types import InputError, naming, require_same_size, size_text
from crispflow.types.images import RawImage, as_alpha, as_picture
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
VIDEO_SUFFIXES = tuple(_CONTAINERS)
_LOG_LOCK = threading.Lock()
# A title need not be UTF-8. PyAV 19 allows for that by itself, and has dropped the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
# FFmpeg's numbers for the BT.601 matrix, which is what it converts RGB by, and for BT.709's colours.
_BT601, _BT709 = 6, 1


class Video:
    """A video file. Its length is what the decoder gives: the count in a header is often wrong for a whole file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._counts: dict[tuple[int, bool], int] = {}
        with self._opened() as (_, stream, _):
            rate = stream.average_rate or stream.guessed_rate
            self.rate = float(rate) if rate and 0 < rate < 1000 else None

    def count(self, most: int, *, exact: bool) -> int:
        """The number of frames before any damage, up to ``most``; unless ``exact``, that of their packets."""
        if (most, exact) not in self._counts:
            count = 0
            with suppress(InputError), self._opened() as (container, stream, complaints):
                packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
                for _ in islice(_decoded(container, stream, complaints) if exact else packets, most):
                    count += 1
            self._counts[most, exact] = count
        return self._counts[most, exact]

    def load(self, indices: range) -> Iterator[RawImage]:
        """Those of the frames that exist, upright."""
        with self._opened() as (container, stream, complaints):
            for index, frame in enumerate(islice(_decoded(container, stream, complaints), indices.stop)):
                if index in indices:
                    yield _raw_frame(frame, str(self.path))

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, VideoStream, list[str]]]:
        complaints: list[str] = []
        with reading(self.path, "a video"):
            try:
                # FFmpeg would take a relative name with a colon in it for a URL.
                with _matroska_errors(complaints):
                    container = av.open(str(self.path.resolve()), **_LENIENT_TAGS)
            except av.FFmpegError as error:
                raise InputError(f"cannot be read as a video: {error.strerror}") from error
            with container:
                stream = container.streams.best("video")
                # FFmpeg would show a text file as a film of a terminal.
                if not isinstance(stream, VideoStream) or not stream.codec_context or container.format.name == "tty":
                    raise InputError("this file holds no video that can be decoded")
                require_pixels((stream.codec_context.height, stream.codec_context.width), PICTURE_PIXELS, "a picture")
                yield container, stream, complaints


@contextmanager
def _matroska_errors(complaints: list[str]) -> Iterator[None]:
    """Collect the errors of FFmpeg's Matroska reader, which skips over damage and reports it only in the log."""
    with _LOG_LOCK, av.logging.Capture() as entries:
        level, skips_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            yield
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeated)
    complaints.extend(text.strip() for _, name, text in entries if name.startswith("matroska"))


def _decoded(container: InputContainer, stream: VideoStream, at_opening: list[str]) -> Iterator[VideoFrame]:
    """The frames up to the first sign of damage, which raises."""
    done, has_started = 0, False

    def damage(cause: str) -> InputError:
        claimed = f" of {stream.frames}" if stream.frames > done else ""
        return InputError(f"the video stops after frame {done}{claimed}, as if it were truncated or damaged: {cause}")

    try:
        for packet in _packets(container, stream, at_opening):
            has_started |= packet.is_keyframe
            try:
                frames = stream.decode(packet)
            except av.InvalidDataError:
                # A recording of a broadcast begins with packets that refer to what came before it.
                if has_started:
                    raise
                continue
            for frame in frames:
                if frame.is_corrupt:
                    raise InputError("the next frame has errors")
                yield frame
                done += 1
        if not done:
            raise InputError("no frame can be decoded")
    except av.FFmpegError as error:
        raise damage(str(error.strerror)) from error
    except InputError as error:
        raise damage(str(error)) from error


def _packets(container: InputContainer, stream: VideoStream, at_opening: list[str]) -> Iterator[av.Packet]:
    """The stream's packets, and the empty one that flushes the decoder if the file ends as it should."""
    packets, is_matroska = container.demux(), container.format.name.startswith("matroska")
    complaints: list[str] = []
    ends_early, last_time, count = False, -1, 0
    while True:
        with _matroska_errors(complaints) if is_matroska else nullcontext():
            packet = next(packets, None)
        if packet is None:
            return
        is_ours, is_end = packet.stream.index == stream.index, packet.size == 0 and packet.dts is None
        # Opening reads ahead, so what it found may lie anywhere.
        if complaints or (is_end and at_opening):
            raise InputError((complaints or at_opening)[0])
        if (is_end and ends_early) or (is_ours and packet.is_corrupt):
            raise InputError("a packet is incomplete")
        if is_end and _lacks_frames(container, stream, count, last_time):
            raise InputError("the file lacks packets that its header lists")
        # Damage to the sound matters only if the file ends there.
        ends_early = packet.is_corrupt
        if is_ours and (packet.size or is_end):
            last_time = last_time if packet.dts is None else packet.dts
            count += 1
            yield packet


def _lacks_frames(container: InputContainer, stream: VideoStream, count: int, last_time: int) -> bool:
    """Whether a file that gave ``count`` packets was cut between two, or its reader skipped some in silence."""
    entries = stream.index_entries
    if container.format.name == "avi":
        # FFmpeg shortens the duration of a file that has fewer bytes than it claims. Time is in frames.
        return count < len(entries) or max(stream.duration or 0, last_time + 1) < stream.frames
    return len(entries) > 0 and entries[-1].pos + entries[-1].size > (container.size or math.inf)


def _raw_frame(frame: VideoFrame, source: str) -> RawImage:
    components = frame.format.components
    is_deep, has_alpha = components[0].bits > 8, any(component.is_alpha for component in components)
    if frame.format.name in ("gray10le", "gray12le"):
        return RawImage(_as_shown(frame.to_ndarray()[..., None], frame), bits=components[0].bits, source=source)
    layout = ("rgba64le" if has_alpha else "rgb48le") if is_deep else ("rgba" if has_alpha else "rgb24")
    if is_deep and len(components) == 1:
        layout = "gray16le"
    pixels = _as_shown(np.atleast_3d(frame.to_ndarray(format=layout)), frame)
    return RawImage(pixels[..., :3], as_alpha(pixels[..., 3]) if has_alpha else None, source=source)


def _as_shown(pixels: np.ndarray, frame: VideoFrame) -> np.ndarray:
    """Apply the quarter turns and mirroring of the display matrix, which shows (x, y) at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


@contextmanager
def video_writer(path: PathLike, shape: tuple[int, ...], rate: float) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends a frame of ``(H, W)`` ``shape``: RGB or grey, uint8 or float in [0, 1].

    The file appears when the block ends. It is H.264 as browsers play it, or Motion JPEG in ``.avi``. An odd side
    gets its last row or column repeated, since 4:2:0 colour needs even ones.
    """
    kind = _CONTAINERS[require_suffix(path, VIDEO_SUFFIXES, "a video")]
    down, across = shape[0] % 2, shape[1] % 2
    # With its index first, a browser plays a file while it loads.
    options = {"movflags": "+faststart"} if kind in ("mp4", "mov") else {}
    with atomic(path) as partial, av.open(str(partial.resolve()), "w", kind, container_options=options) as container:
        stream = _add_stream(container, kind, Fraction(rate).limit_denominator(1001))
        stream.codec_context.height, stream.codec_context.width = shape[0] + down, shape[1] + across
        written = 0

        def append(image: Any) -> None:
            nonlocal written
            with naming(path):
                pixels = as_picture(image)
                require_same_size("the video", shape, f"frame {written + 1}", pixels.shape)
                frame = VideoFrame.from_ndarray(np.pad(pixels, ((0, down), (0, across), (0, 0)), "edge"), "rgb24")
                frame.pts = written
                try:
                    packets = stream.encode(frame)
                except av.FFmpegError as error:
                    raise InputError(f"{size_text(shape)} cannot be encoded: {error.strerror}") from error
            container.mux(packets)
            written += 1

        yield append
        if not written:
            raise InputError(f"{path}: there are no frames to write")
        container.mux(stream.encode())


def _add_stream(container: OutputContainer, kind: str, rate: Fraction) -> VideoStream:
    if kind == "avi":
        stream = container.add_stream("mjpeg", rate, options={"qmin": "2", "qmax": "2"})
        stream.codec_context.pix_fmt = "yuvj420p"
        return stream
    stream = container.add_stream("h264", rate, options={"crf": "18", "preset": "veryfast"})
    stream.codec_context.pix_fmt = "yuv420p"
    # Without these tags, players guess the colours from the size.
    codec = stream.codec_context
    codec.colorspace, codec.color_primaries, codec.color_trc = _BT601, _BT709, _BT709
    return stream
