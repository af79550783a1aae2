"""Slow motion: a clip with new frames between its own."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Unpack

import numpy as np

from crispflow.io.files import PathLike
from crispflow.io.frames import Frames, as_frames
from crispflow.io.images import write_image
from crispflow.io.outputs import require_folder
from crispflow.io.videos import names_video, video_writer
from crispflow.ops.frame_interpolation import FrameInterpolator
from crispflow.pipelines.flow import FlowPipeline
from crispflow.runs.clips import run_frames
from crispflow.runs.options import ClipOptions, require_known
from crispflow.types import InputError, IntensityRange

_MOST_TIMES = 64
# Between frames with less confidence than this on average lies a cut, across which nothing moves.
_LEAST_CONFIDENCE = 0.1


def slow_motion(
    frames: PathLike | Frames,
    output: PathLike,
    pipeline: FlowPipeline,
    times: int = 2,
    *,
    intensity_range: IntensityRange = None,
    **options: Unpack[ClipOptions],
) -> int:
    """Write a clip ``times`` as slow, at its own frame rate and with no sound. Returns the number of frames written.

    Args:
        frames: a video, a stack, an animation, a folder or `Frames`.
        output: a video, or a folder for ``frame_000000.png`` and so on.
        pipeline: what computes the flow.
        times: each frame but the last is followed by ``times - 1`` new ones. At a cut they repeat the nearer frame.
        intensity_range: that of `read_image`; one for all frames.
    """
    require_known(options, ClipOptions)
    if not (isinstance(times, Integral) and 2 <= times <= _MOST_TIMES):
        raise InputError(f"expected times as a whole number from 2 to {_MOST_TIMES}, got {times!r}")
    clip, output = as_frames(frames, intensity_range), Path(output)
    if len(list(islice(clip, 2))) < 2:
        raise InputError(f"{clip.path}: expected two or more frames")
    count, video = (clip.count - 1) * times + 1, output if names_video(output) else None
    if not video:
        require_folder(output)

    def path_of(number: int) -> Path:
        return output / f"frame_{number:06d}.png"

    def writes(files: ExitStack) -> Iterator[Callable[[], object]]:
        append = video and files.enter_context(video_writer(video, fps=clip.rate, pixel_aspect=clip.pixel_aspect))
        for number, picture in enumerate(_slowed(clip, pipeline, times)):
            yield partial(append, picture) if append else partial(write_image, path_of(number), picture)

    planned = [] if video else list(map(path_of, range(count)))
    key = [clip.digest(), clip.indices.start, clip.indices.step, pipeline, times] if planned else None
    return run_frames(writes, count, options, inputs=[clip.path, *clip.files], files=[video], frames=planned, key=key)


def _slowed(clip: Frames, pipeline: FlowPipeline, times: int) -> Iterator[np.ndarray]:
    for number, result in enumerate(pipeline.stream(clip, backward=True, prefetch=True)):
        between = FrameInterpolator(*result.frames, result.flow, result.backward)
        moments = np.arange(number > 0, times + 1) / times
        is_cut = result.confidence.mean() < _LEAST_CONFIDENCE
        yield from map(between, (np.rint(moments) if is_cut else moments).tolist())
