"""Edges from files to files, for images and for the frames of a clip."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crispflow.io.cache import file_digest
from crispflow.io.class_edges import class_map_path, write_class_maps
from crispflow.io.contours import CONTOUR_SUFFIXES, write_contours
from crispflow.io.edge_maps import WRITABLE_EDGE_SUFFIXES, write_edges
from crispflow.io.files import PathLike, require_suffix
from crispflow.io.frames import Frames, as_frames, read_frames
from crispflow.io.images import IMAGE_SUFFIXES, WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.videos import VIDEO_SUFFIXES, names_video, video_writer
from crispflow.ops import suppression
from crispflow.ops.contours import checked_settings, contours
from crispflow.ops.streaming import prefetch
from crispflow.pipelines.batching import with_batched_edges
from crispflow.pipelines.runner import StageRunner
from crispflow.runs.clips import run_frames
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.images import Outcome, file_threads, run_jobs
from crispflow.runs.jobs import Inputs, Job, as_paths, beside, plan_jobs, require_folder
from crispflow.runs.options import RunOptions, require_known
from crispflow.types import EdgeDetector, EdgeMap, InputError
from crispflow.viz.edge_pictures import class_picture, sides_picture

_Append = Callable[[np.ndarray], None]
# A map is almost empty if under this share of its pixels have this strength.
_ALMOST_EMPTY, _CLEAR_EDGE = 0.003, 0.5


def edges(
    images: Inputs | Frames,
    output: PathLike,
    detector: EdgeDetector | None,
    *,
    edges: PathLike | None = None,
    format: str = "png",
    nms: bool = False,
    invert: bool = False,
    low: float | None = None,
    high: float | None = None,
    tolerance: float = 0.5,
    snap: bool = True,
    class_maps: PathLike | None = None,
    picture: PathLike | None = None,
    sides: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> list[Outcome]:
    """Write the edges of some images, or of a clip's frames. Returns an outcome for each.

    A bad image does not stop the others. A bad frame raises, once the frames before it are written.

    Args:
        images: files and folders; or one clip: a video, a stack, an animation or `Frames`.
        output: a file for one image, a folder, or a video, which makes a clip of a folder of images too.
        detector: any ``image -> edges``; None with ``edges``.
        edges: a map or a folder of maps to convert, in place of the detector's.
        format: of the files in a folder: ``png``, ``npy``, ``f32``, or as polylines ``svg`` or ``geojson``.
        nms: thin the maps as `nms` does.
        invert: draw dark lines on white.
        low: for polylines, as in `contours`; so are ``high`` and ``tolerance``.
        snap: move polylines onto the image's gradient.
        class_maps: a folder for each class's map, from a detector with classes.
        picture: also draw the edges, in their classes' colours if they have any; a file or a folder, as ``output``.
        sides: also draw a CASENet's side activations, likewise.
    """
    require_known(options, RunOptions)
    output, frames = Path(output), _clip(images, Path(output), options)
    jobs = (
        _frame_jobs(frames, output, format) if isinstance(frames, Frames) else plan_jobs(frames, output, f".{format}")
    )
    suffixes = WRITABLE_EDGE_SUFFIXES + CONTOUR_SUFFIXES + (VIDEO_SUFFIXES if jobs[0].output == output else ())
    require_suffix(jobs[0].output, suffixes, "an edge file")
    low, high = checked_settings(low, high, tolerance)
    tracing = {"low": low, "high": high, "tolerance": tolerance}
    pictures, side_pictures = (beside(jobs, path, WRITABLE_IMAGE_SUFFIXES, ".png") for path in (picture, sides))
    provider = EdgeProvider(detector, [job.name for job in jobs], edges)
    if (class_maps or sides) and not getattr(provider.detector, "class_names", ()):
        raise InputError("--class-maps and --sides need one detector with classes, such as casenet")
    if class_folder := Path(class_maps) if class_maps else None:
        require_folder(class_folder)
    record = options.get("record", {})
    work = _Work(provider, nms, invert, tracing, snap, class_folder, pictures, side_pictures, record)
    if isinstance(frames, Frames):
        return _run_clip(frames, jobs, work, options)
    return run_jobs(
        jobs, work, work.outputs, provider.files.values(), options, detector=provider.detector, batched=True
    )


@dataclass(frozen=True)
class _Work:
    """The settings of `edges`. ``pictures`` and ``sides`` are files by each job's name."""

    provider: EdgeProvider
    nms: bool
    invert: bool
    tracing: dict[str, Any]
    snap: bool
    class_maps: Path | None
    pictures: dict[str, Path]
    sides: dict[str, Path]
    record: Mapping[str, Any]

    def outputs(self, job: Job) -> Iterator[Path]:
        yield job.output
        yield from (files[job.name] for files in (self.pictures, self.sides) if files)
        if self.class_maps:
            numbers = range(1, len(getattr(self.provider.detector, "class_names", ())) + 1)
            yield from (class_map_path(self.class_maps, job.name, number) for number in numbers)

    def __call__(
        self, job: Job, image: np.ndarray, append: _Append | None = None, edges: EdgeMap | None = None
    ) -> Callable[[], None]:
        """Detect edges, unless they are given, and return a function that writes the results.

        ``append`` takes the map in place of the job's file.
        """
        detector: Any = self.provider.detector
        found = StageRunner().edges(detector, image, edges or self.provider.stored(job.name, image))
        _suggest_detail(detector, image, found)
        return partial(self._write, job, image, found, detector.sides(image) if self.sides else {}, append)

    def _write(
        self, job: Job, image: np.ndarray, found: EdgeMap, activations: dict[str, np.ndarray], append: _Append | None
    ) -> None:
        origin = {**self.record, "detector": self.provider.identity}
        record = origin | {"nms": self.nms}
        if job.output.suffix.lower() in CONTOUR_SUFFIXES:
            lines = contours(found, image if self.snap else None, **self.tracing)
            write_contours(job.output, lines, title=job.image.name, record=origin | self.tracing | {"snap": self.snap})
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


def _suggest_detail(detector: Any, image: np.ndarray, found: EdgeMap) -> None:
    """The default draws the outlines of objects, of which gravel, text or cells may have none."""
    if not getattr(detector, "is_detail_unset", False):
        return
    is_almost_empty = np.count_nonzero(found.strength > _CLEAR_EDGE) < _ALMOST_EMPTY * found.strength.size
    if is_almost_empty and np.ptp(image):
        warnings.warn("a map is almost empty; --detail 1 (detail=1) also draws texture, text and cells", stacklevel=2)


def _clip(images: Inputs | Frames, output: Path, options: RunOptions) -> Frames | list[Path]:
    """The frames, if the work goes frame by frame; else the images' paths."""
    paths = [images.path] if isinstance(images, Frames) else as_paths(images)
    if not (isinstance(images, Frames) or any(map(names_video, (output, *paths))) or _is_stack(paths, output)):
        return paths
    if len(paths) != 1 or options.get("executor"):
        raise InputError("a clip is one video, stack or folder of frames, and runs with no --scheduler or executor")
    return as_frames(images if isinstance(images, Frames) else paths[0], options.get("intensity_range"))


def _is_stack(paths: Sequence[Path], output: Path) -> bool:
    """Whether the one file has several frames. A picture's count only where they can go into a folder."""
    into_folder = output.is_dir() or not output.suffix
    if len(paths) == 1 and paths[0].is_file() and (into_folder or paths[0].suffix.lower() not in IMAGE_SUFFIXES):
        # What cannot be read is reported as any image would be.
        with suppress(InputError):
            return read_frames(paths[0])[:2].count > 1
    return False


def _frame_jobs(frames: Frames, output: Path, format: str) -> list[Job]:
    """A job for each frame. All share an ``output`` that is a video; any other is a folder."""
    names = list(islice(frames.names(), frames.count))
    if not names:
        raise InputError(f"{frames.path}: there are no frames to work on")
    if names_video(output):
        return [Job(name, frames.path, output) for name in names]
    require_folder(output)
    return [Job(name, frames.path, output / f"{name}.{format}") for name in names]


def _run_clip(frames: Frames, jobs: Sequence[Job], work: _Work, options: RunOptions) -> list[Outcome]:
    detector, maps = work.provider.detector, work.provider.files.values()
    video = jobs[0].output if names_video(jobs[0].output) else None

    def writes(files: ExitStack) -> Iterator[Callable[[], None]]:
        # The frames come first, so that the reader gets to report damage after the last whole one.
        decoded = prefetch(zip(frames, jobs, strict=False))
        append = files.enter_context(video_writer(video, like=frames)) if video else None
        for (frame, job), found in with_batched_edges(detector, decoded, itemgetter(0)):
            yield work(job, frame, append, found)

    planned = [path for job in jobs for path in work.outputs(job) if path != video]
    settings = [detector, *map(file_digest, maps), work.nms, work.invert, work.tracing, work.snap]
    done = run_frames(
        writes,
        len(jobs),
        options,
        inputs=[frames.path, *frames.files, *maps],
        files=[video],
        frames=planned,
        key=[frames.digest(), settings] if planned else None,
        # A video takes its frames in order.
        threads=1 if video else file_threads(detector),
    )
    return [Outcome(job.name, job.image) for job in jobs[:done]]
