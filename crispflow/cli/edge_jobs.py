"""What ``crispflow edges`` writes, for an image and for the frames of a clip."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import call, itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.cli.batches import file_threads
from crispflow.cli.inputs import EdgeProvider
from crispflow.cli.jobs import Job, require_folder
from crispflow.cli.progress import progress
from crispflow.io.class_edges import class_map_path, write_class_maps
from crispflow.io.contours import CONTOUR_SUFFIXES, write_contours
from crispflow.io.edge_maps import write_edges
from crispflow.io.frames import Frames, read_frames
from crispflow.io.images import IMAGE_SUFFIXES, write_image
from crispflow.io.videos import VIDEO_SUFFIXES, video_writer
from crispflow.ops import suppression
from crispflow.ops.contours import contours
from crispflow.ops.streaming import prefetch, threaded_map
from crispflow.pipelines.batching import with_batched_edges
from crispflow.pipelines.runner import StageRunner
from crispflow.types import EdgeMap, InputError
from crispflow.viz.edge_pictures import class_picture, sides_picture

Append = Callable[[np.ndarray], None]


@dataclass(frozen=True)
class EdgeWork:
    """The command's settings.

    Attributes:
        tracing: ``low``, ``high`` and ``tolerance`` of `contours`.
        pictures: files by each job's name, as are ``sides``.
    """

    provider: EdgeProvider
    nms: bool
    invert: bool
    tracing: dict[str, Any]
    snap: bool
    class_maps: Path | None
    pictures: dict[str, Path]
    sides: dict[str, Path]

    def outputs(self, jobs: Sequence[Job]) -> Iterator[Path]:
        """Every file that will be written, once."""
        yield from dict.fromkeys(job.output for job in jobs)
        yield from (*self.pictures.values(), *self.sides.values())
        if self.class_maps:
            numbers = range(1, len(getattr(self.provider.detector, "class_names", ())) + 1)
            yield from (class_map_path(self.class_maps, job.name, number) for job in jobs for number in numbers)

    def __call__(
        self, job: Job, image: np.ndarray, append: Append | None = None, edges: EdgeMap | None = None
    ) -> Callable[[], None]:
        """Detect edges, unless they are given, and return a function that writes the results.

        ``append`` takes the map in place of the job's file.
        """
        detector: Any = self.provider.detector
        found = StageRunner().edges(detector, image, edges or self.provider.stored(job.name, image))
        return partial(self._write, job, image, found, detector.sides(image) if self.sides else {}, append)

    def _write(
        self, job: Job, image: np.ndarray, found: EdgeMap, activations: dict[str, np.ndarray], append: Append | None
    ) -> None:
        record = {"detector": self.provider.identity, "nms": self.nms}
        if job.output.suffix.lower() in CONTOUR_SUFFIXES:
            lines = contours(found, image if self.snap else None, **self.tracing)
            settings = {"detector": self.provider.identity, **self.tracing, "snap": self.snap}
            write_contours(job.output, lines, title=job.image.name, record=settings)
        else:
            strength = np.asarray(suppression.nms(found) if self.nms else found)
            map_record = record | {"invert": True} if self.invert else record
            write = append or partial(write_edges, job.output, record=map_record)
            write(1 - strength if self.invert else strength)
        if self.class_maps:
            write_class_maps(self.class_maps, job.name, found, record=record)
        if self.pictures:
            write_image(self.pictures[job.name], 1 - found.strength if found.classes is None else class_picture(found))
        if self.sides:
            write_image(self.sides[job.name], sides_picture(activations))


def is_clip(inputs: Sequence[Path], output: Path) -> bool:
    """Whether to work frame by frame: a video is read or written, or a stack or an animation goes into a folder."""
    if _is_video(output) or any(map(_is_video, inputs)):
        return True
    path, into_folder = inputs[0], output.is_dir() or not output.suffix
    if len(inputs) == 1 and path.is_file() and (into_folder or path.suffix.lower() not in IMAGE_SUFFIXES):
        # What cannot be read is reported as any image would be.
        with suppress(InputError):
            return read_frames(path)[:2].count > 1
    return False


def plan_frames(frames: Frames, output: Path, suffix: str) -> list[Job]:
    """A job for each frame. All share an ``output`` that is a video; any other is a folder of ``suffix`` files."""
    if not _is_video(output):
        require_folder(output)
    names = list(islice(frames.names(), frames.count))
    if not names:
        raise InputError(f"{frames.path}: there are no frames to work on")
    return [Job(name, frames.path, output if _is_video(output) else output / f"{name}{suffix}") for name in names]


def run_frames(frames: Frames, jobs: Sequence[Job], work: EdgeWork) -> None:
    """Detect and write frame by frame. What has been written stays if a later frame is bad."""
    detector, output = work.provider.detector, jobs[0].output

    def writes(files: ExitStack) -> Iterator[Callable[[], None]]:
        append = None
        # The frames come first, so that the reader gets to report damage after the last whole one.
        decoded = prefetch(zip(frames, jobs, strict=False))
        for (frame, job), edges in with_batched_edges(detector, decoded, itemgetter(0)):
            if append is None and _is_video(output):
                append = files.enter_context(video_writer(output, like=frames))
            yield work(job, frame, append, edges)

    # A video takes its frames in order.
    threads = 1 if _is_video(output) else file_threads(detector)
    done, input_error = 0, None
    with progress("edges") as report, ExitStack() as files:
        try:
            for done, _ in enumerate(threaded_map(call, writes(files), threads), 1):
                report(done, len(jobs))
        except InputError as error:
            if not done:
                raise
            input_error = error
    if input_error:
        raise InputError(f"{input_error}; the edges of {done} frames were written.") from input_error


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()
