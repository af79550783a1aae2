"""Video files, decoded by PyAV one frame at a time and up to the first sign of damage."""

import math
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from typing import Any, cast

import av
import av.logging
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from av.video.codeccontext import VideoCodecContext

from crispflow.io.files import reading
from crispflow.io.video_pictures import deinterlaced, is_on_its_side, raw_frame
from crispflow.types import InputError
from crispflow.types.images import RawImage
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

USUAL_RATE = 25.0
_LOG_LOCK = threading.Lock()
# A title need not be UTF-8. PyAV 19 allows for that by itself, and has dropped the option.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_HEADER_BYTES = 2**16
_SIZE_FIELDS = {
    "flv": (rb"\x00\x08filesize\x00(.{8})", ">d"),
    # The File Properties Object: its GUID, its own size and the file's id come first.
    "asf": (rb"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11.{32}(.{8})", "<Q"),
}


def open_container(path: Path) -> InputContainer:
    """Open a file for reading. FFmpeg would take a relative name with a colon in it for a URL."""
    return av.open(str(path.resolve()), "r", **_LENIENT_TAGS)


class Video:
    """A video file. Its length is what the decoder gives: the count in a header is often wrong for a whole file.

    Attributes:
        rate: the mean number of frames a second, if it says.
        start: when the first picture or sound is played, in seconds.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._counts: dict[tuple[int, bool], int] = {}
        self._spans: dict[int, tuple[float, float]] = {}
        with self._opened() as (container, stream, _):
            rate = stream.average_rate or stream.guessed_rate
            self.rate = float(rate) if rate and 0 < rate < 1000 else None
            self.start = (container.start_time or 0) / av.time_base

    def count(self, most: int, *, exact: bool) -> int:
        """The number of frames before any damage, up to ``most``; unless ``exact``, that of their packets."""
        if (most, exact) not in self._counts:
            count = 0
            with suppress(InputError), self._opened() as (container, stream, complaints):
                packets = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)
                for _ in islice(self._timed(container, stream, complaints) if exact else packets, most):
                    count += 1
            self._counts[most, exact] = count
        return self._counts[most, exact]

    def load(self, indices: range) -> Iterator[RawImage]:
        """Those of the frames that exist, deinterlaced and upright."""
        with self._opened() as opened:
            for frame in islice(deinterlaced(self._timed(*opened)), indices.start, indices.stop, indices.step):
                yield raw_frame(frame, str(self.path))

    def spans(self) -> Iterator[tuple[float, float]]:
        """Each frame's time and duration in seconds, up to any damage. Frames that were read are not decoded again."""
        with suppress(InputError), self._opened() as opened:
            frames = self._timed(*opened)
            for index in count():
                while index not in self._spans:
                    if next(frames, None) is None:
                        return
                yield self._spans[index]

    def pixel_aspect(self) -> Fraction:
        """The width over the height of an upright frame's pixel on the screen."""
        with self._opened() as (container, stream, complaints):
            stored = stream.sample_aspect_ratio or Fraction(1)
            aspect = Fraction(stored.numerator, stored.denominator)
            is_turned = aspect != 1 and is_on_its_side(next(_decoded(container, stream, complaints)))
            return 1 / aspect if is_turned else aspect

    def _timed(self, container: InputContainer, stream: VideoStream, complaints: list[str]) -> Iterator[VideoFrame]:
        """Decode, and note each frame's span."""
        tick, usual = float(stream.time_base or 0), 1 / (self.rate or USUAL_RATE)
        # AVI stores no times of display, and FFmpeg's guesses at them are out of order where there are B-frames.
        has_times = not (container.format.name == "avi" and stream.codec_context.has_b_frames)
        time, duration, shift = -math.inf, usual, 0.0
        for index, frame in enumerate(_decoded(container, stream, complaints)):
            in_turn = time + duration if index else self.start
            stated = frame.pts * tick + shift if has_times and frame.pts is not None else in_turn
            if stated <= time:
                # The clock starts again where two recordings were joined.
                stated, shift = in_turn, shift + in_turn - stated
            time, duration = stated, frame.duration * tick if has_times and frame.duration > 0 else usual
            self._spans[index] = time, duration
            yield frame

    @contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, VideoStream, list[str]]]:
        complaints: list[str] = []
        with reading(self.path, "a video"):
            try:
                with _matroska_errors(complaints):
                    container = open_container(self.path)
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
    done, has_started, decoder = 0, False, _decoder(stream)

    def damage(cause: str) -> InputError:
        claimed = f" of {stream.frames}" if stream.frames > done else ""
        return InputError(f"the video stops after {done}{claimed} frames, as if it were truncated or damaged: {cause}")

    try:
        for packet in _packets(container, stream, at_opening):
            has_started |= packet.is_keyframe
            try:
                frames = decoder.decode(packet)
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


def _decoder(stream: VideoStream) -> VideoCodecContext:
    """The stream's own, unless that would drop the alpha which WebM stores beside VP8 and VP9."""
    library = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    has_alpha = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    if not (library and has_alpha):
        return stream.codec_context
    return cast(VideoCodecContext, av.CodecContext.create(library, "r"))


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
    listed_end = entries[-1].pos + entries[-1].size if len(entries) else 0
    return max(listed_end, _stated_size(container)) > (container.size or math.inf)


def _stated_size(container: InputContainer) -> float:
    """The bytes that an FLV or WMV file claims to have, which FFmpeg does not pass on; else 0."""
    if container.format.name not in _SIZE_FIELDS:
        return 0
    pattern, layout = _SIZE_FIELDS[container.format.name]
    with Path(container.name).open("rb") as file:
        found = re.search(pattern, file.read(_HEADER_BYTES), re.DOTALL)
    return struct.unpack(layout, found[1])[0] if found else 0
