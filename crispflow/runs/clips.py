"""Running over the frames of a clip: what has been written stays if a later frame is bad."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from operator import call
from pathlib import Path
from typing import Any

from crispflow.io.outputs import claiming
from crispflow.ops.streaming import threaded_map
from crispflow.runs.options import ClipOptions
from crispflow.types import InputError


def run_frames(
    writes: Callable[[ExitStack], Iterable[Callable[[], object]]],
    count: int,
    options: ClipOptions,
    *,
    inputs: Iterable[Path | None],
    files: Iterable[Path | None] = (),
    frames: Iterable[Path] = (),
    key: Any = None,
    threads: int = 1,
) -> int:
    """Claim the outputs as `claiming` does, then write frame by frame. Returns how many frames were written.

    Args:
        writes: yields a function for each frame, which writes its results. It gets a stack on which to open videos
            and tables: those are completed even if a later frame is bad.
        count: the frames to expect.
        threads: how many frames are written at once. With 1 they are written in order.
    """
    done, fault, progress = 0, None, options.get("progress")
    claim = claiming(files, inputs, overwrite=options.get("overwrite", False), frames=frames, key=key)
    with claim, ExitStack() as open_files:
        try:
            for done, _ in enumerate(threaded_map(call, writes(open_files), threads), 1):
                if progress:
                    progress(done, max(done, count))
        except InputError as error:
            if not done:
                raise
            fault = error
    if fault:
        raise InputError(f"{fault}; the results of {done} frames were written.") from fault
    return done
