"""A clip's sound, carried into a video that is made from it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.audio import AudioFrame, AudioStream
from av.audio.resampler import AudioResampler
from av.container import InputContainer, OutputContainer

# What players expect beside H.264 in MP4. Matroska takes whatever FFmpeg can put there.
_PLAYABLE = ("aac", "ac3", "mp3")
_SAMPLE_RATE = 48_000
# MP4 can hold sound from before its start, unplayed. A decoder needs some to get going.
_PREROLL_SECONDS = 0.2


class Soundtracks:
    """Adds the audio streams of ``source`` to ``output``, whose time 0 is ``origin`` seconds of the source.

    They are copied where the format takes them, and else encoded as AAC; in AVI, as PCM.
    """

    def __init__(self, source: InputContainer, output: OutputContainer, origin: float) -> None:
        self._output, self._origin = output, origin
        self._copies: dict[int, AudioStream] = {}
        self._encoders: dict[int, _Encoder] = {}
        streams = [stream for stream in source.streams.audio if stream.codec_context and stream.codec_context.format]
        for stream in streams:
            self._add(stream)
        self._packets = _readable(source, streams)
        self._next = next(self._packets, None)

    def write_until(self, seconds: float) -> None:
        """Write the sound that starts before this time of the output."""
        while self._next is not None and self._start(self._next) < seconds:
            packet, self._next = self._next, next(self._packets, None)
            if packet.stream.index in self._copies:
                self._copy(packet)
            elif self._start(packet) + (packet.duration or 0) * float(packet.time_base) > -_PREROLL_SECONDS:
                # A damaged packet leaves a moment of silence.
                with suppress(av.InvalidDataError):
                    self._output.mux(self._encoders[packet.stream.index].encode(packet))

    def finish(self, seconds: float) -> None:
        """Write the sound up to the output's end."""
        self.write_until(seconds)
        for encoder in self._encoders.values():
            self._output.mux(encoder.finish())

    def _add(self, stream: AudioStream) -> None:
        kind, codec = self._output.format.name, stream.codec_context.codec.canonical_name
        if kind != "avi" and codec in (self._output.supported_codecs if kind == "matroska" else _PLAYABLE):
            added = self._copies[stream.index] = self._output.add_stream_from_template(stream)
        else:
            layout = "mono" if stream.codec_context.channels == 1 else "stereo"
            added = self._output.add_stream("pcm_s16le" if kind == "avi" else "aac", _SAMPLE_RATE, layout=layout)
            self._encoders[stream.index] = _Encoder(added, self._origin)
        if stream.language:
            added.metadata["language"] = stream.language

    def _start(self, packet: av.Packet) -> float:
        assert packet.pts is not None
        return packet.pts * float(packet.time_base) - self._origin

    def _copy(self, packet: av.Packet) -> None:
        start = self._start(packet)
        if start >= (-1e-6 if self._output.format.name == "matroska" else -_PREROLL_SECONDS):
            packet.pts = packet.dts = round(start / float(packet.time_base))
            packet.stream = self._copies[packet.stream.index]
            self._output.mux(packet)


class _Encoder:
    """Encodes one stream's sound again. What is before ``origin`` is cut, and gaps are filled with silence."""

    def __init__(self, stream: AudioStream, origin: float) -> None:
        self._stream, self._origin = stream, origin
        self._resampler: AudioResampler | None = None
        self._form: tuple[str, str, int] | None = None

    def encode(self, packet: av.Packet) -> list[av.Packet]:
        packets, codec = [], self._stream.codec_context
        for frame in packet.decode():
            # A broadcast changes between stereo and surround, and a resampler takes only one form.
            if self._form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                packets += self._resampled(None)
                timing = {"async": "1"} if self._form else {"async": "1", "first_pts": "0"}
                self._form, self._resampler = (
                    form,
                    AudioResampler(codec.format, codec.layout, _SAMPLE_RATE, options=timing),
                )
            pts = None if frame.time is None else round((frame.time - self._origin) * frame.sample_rate)
            frame.time_base, frame.pts = Fraction(1, frame.sample_rate), pts
            packets += self._resampled(frame)
        return packets

    def finish(self) -> list[av.Packet]:
        return [*self._resampled(None), *self._stream.encode(None)]

    def _resampled(self, frame: AudioFrame | None) -> list[av.Packet]:
        frames = self._resampler.resample(frame) if self._resampler else []
        return [packet for each in frames for packet in self._stream.encode(each)]


def _readable(source: InputContainer, streams: list[AudioStream]) -> Iterator[av.Packet]:
    """The streams' packets, with times that never go back. It is for the frames' reader to report damage."""
    latest: dict[int, int] = {}
    shifts = Counter[int]()
    with suppress(av.FFmpegError):
        for packet in source.demux(streams) if streams else ():
            if packet.pts is None or not packet.size or packet.is_corrupt:
                continue
            index, duration = packet.stream.index, packet.duration or 0
            time = packet.pts + shifts[index]
            if index in latest and time <= latest[index]:
                # The clock starts again where two recordings were joined. A small step back is only rounding.
                if (latest[index] - time) * float(packet.time_base) > _PREROLL_SECONDS:
                    shifts[index] += latest[index] + duration - time
                time = max(packet.pts + shifts[index], latest[index] + duration // 2)
            packet.pts = packet.dts = latest[index] = time
            yield packet
