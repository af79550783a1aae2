"""A clip's sound, carried into a video that is made from it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import av
from av.audio import AudioStream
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
        self._encoded: dict[int, tuple[AudioStream, AudioResampler]] = {}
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
            elif self._start(packet) > -_PREROLL_SECONDS:
                self._encode(packet)

    def finish(self, seconds: float) -> None:
        """Write the sound up to the output's end."""
        self.write_until(seconds)
        for stream, resampler in self._encoded.values():
            for frame in (*resampler.resample(None), None):
                self._output.mux(stream.encode(frame))

    def _add(self, stream: AudioStream) -> None:
        kind, codec = self._output.format.name, stream.codec_context.codec.canonical_name
        if kind != "avi" and codec in (self._output.supported_codecs if kind == "matroska" else _PLAYABLE):
            added = self._copies[stream.index] = self._output.add_stream_from_template(stream)
        else:
            layout = "mono" if stream.codec_context.channels == 1 else "stereo"
            added = self._output.add_stream("pcm_s16le" if kind == "avi" else "aac", _SAMPLE_RATE, layout=layout)
            # Cuts what is before time 0 and fills gaps with silence, since encoded sound just runs on.
            timing = {"async": "1", "first_pts": "0"}
            resampler = AudioResampler(added.codec_context.format, layout, _SAMPLE_RATE, options=timing)
            self._encoded[stream.index] = added, resampler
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

    def _encode(self, packet: av.Packet) -> None:
        stream, resampler = self._encoded[packet.stream.index]
        # A damaged packet leaves a moment of silence.
        with suppress(av.InvalidDataError):
            for frame in packet.decode():
                start = self._start(packet) if frame.time is None else frame.time - self._origin
                frame.time_base, frame.pts = Fraction(1, frame.sample_rate), round(start * frame.sample_rate)
                for resampled in resampler.resample(frame):
                    self._output.mux(stream.encode(resampled))


def _readable(source: InputContainer, streams: list[AudioStream]) -> Iterator[av.Packet]:
    """The streams' packets up to any damage, which it is for the frames' reader to report."""
    latest = {stream.index: -math.inf for stream in streams}
    shift = dict.fromkeys(latest, 0)
    with suppress(av.FFmpegError):
        for packet in source.demux(streams) if streams else ():
            index = packet.stream.index
            if packet.pts is None or not packet.size or packet.is_corrupt:
                continue
            # A muxer refuses times that go back, as they do where two recordings were joined.
            if packet.pts + shift[index] <= latest[index]:
                shift[index] = int(latest[index]) + (packet.duration or 1) - packet.pts
            packet.pts = packet.dts = latest[index] = packet.pts + shift[index]
            yield packet
