"""A video's decoded frames as a player shows them: deinterlaced, upright and in sRGB."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby

import av
import numpy as np
from av.filter import Graph
from av.video import VideoFrame

from crispflow.types import InputError
from crispflow.types.colour_spaces import signal_to_srgb
from crispflow.types.images import RawImage
from crispflow.types.transparency import as_alpha


def deinterlaced(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
    """A frame for each frame. One that is flagged as interlaced shows the moment of its first field."""
    for (is_interlaced, width, height, layout), run in groupby(frames, _kind):
        if not is_interlaced:
            yield from run
            continue
        graph = Graph()
        source = graph.add_buffer(width=width, height=height, format=layout, time_base=Fraction(1, 1000))
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
        try:
            for frame in run:
                yield from _filtered(graph, frame)
        except InputError:
            # The filter holds back one frame, which is whole.
            yield from _filtered(graph, None)
            raise
        yield from _filtered(graph, None)


def _kind(frame: VideoFrame) -> tuple[bool, int, int, str]:
    return frame.interlaced_frame, frame.width, frame.height, frame.format.name


def _filtered(graph: Graph, frame: VideoFrame | None) -> Iterator[VideoFrame]:
    graph.vpush(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.vpull()


def raw_frame(frame: VideoFrame, source: str) -> RawImage:
    """A frame's colours and alpha, upright."""
    components = frame.format.components
    depth, has_alpha = components[0].bits, any(component.is_alpha for component in components)
    bits: int | None
    if depth <= 8:
        layout, bits = "rgba" if has_alpha or frame.format.has_palette else "rgb24", None
    elif frame.format.name in ("gray10le", "gray12le"):
        layout, bits = frame.format.name, depth
    elif len(components) == 1:
        # This is also how cameras store fewer bits.
        layout, bits = "gray16le", None
    else:
        # FFmpeg's packed 16-bit RGB has wrong colours where the width is odd.
        layout, bits = "gbrap16le" if has_alpha else "gbrp16le", 16
    pixels = _as_shown(np.atleast_3d(frame.to_ndarray(format=layout)), frame)
    colours, alpha = pixels[..., :3], as_alpha(pixels[..., 3]) if pixels.shape[2] == 4 else None
    if colours.shape[2] == 3:
        colours = signal_to_srgb(colours, frame.color_primaries, frame.color_trc)
    return RawImage(colours, alpha, bits, source=source)


def is_on_its_side(frame: VideoFrame) -> bool:
    """Whether the frame's rows are shown as columns."""
    a, b, _, _ = _display_matrix(frame)
    return abs(b) > abs(a)


def _display_matrix(frame: VideoFrame) -> list[int]:
    """``a, b, c, d``, by which (x, y) is shown at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return [1, 0, 0, 1] if matrix is None else np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].tolist()


def _as_shown(pixels: np.ndarray, frame: VideoFrame) -> np.ndarray:
    a, b, c, d = _display_matrix(frame)
    if is_on_its_side(frame):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
