"""What ``crispflow track`` reads and writes, for masks and for points."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crispflow.cli.inputs import EdgeProvider, protect_inputs
from crispflow.cli.options import numbers
from crispflow.cli.progress import progress
from crispflow.io.edge_maps import read_edges
from crispflow.io.files import require_suffix
from crispflow.io.frames import Frames
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.labels import VOC_PALETTE, marks_void, read_instance_values, write_labels
from crispflow.io.tracks import read_points, tracks_writer
from crispflow.io.videos import VIDEO_SUFFIXES, video_writer
from crispflow.pipelines.tracking import TrackedPoints, TrackingPipeline
from crispflow.pipelines.tracking.inputs import as_first_labels, as_points, as_user_labels
from crispflow.types import EdgeMap, InputError, naming
from crispflow.types.label_coding import LabelCoding
from crispflow.types.labels import VOID
from crispflow.viz.track_pictures import objects_picture, tracks_picture

R = TypeVar("R")

_TRAIL_FRAMES = 12


@dataclass(frozen=True)
class Hints:
    """The options that say which objects to track, as they were typed."""

    mask: Path | None
    boxes: list[str]
    clicks: list[str]
    corrections: list[str]


class Clip:
    """The frames to track, their edges, and where their pictures go. It keeps the last frame read, for drawing.

    Attributes:
        names: of the frames to expect.
        first: the first frame.
    """

    def __init__(self, frames: Frames, detector: str, device: str, precision: str, picture: Path | None) -> None:
        self.frames, self.names = frames, list(islice(frames.names(), frames.count))
        first = next(iter(frames), None)
        if first is None:
            raise InputError(f"{frames.path}: there are no frames to track")
        self.first = self._latest = first
        self._is_film = picture is not None and picture.suffix.lower() in VIDEO_SUFFIXES
        self._picture = picture if picture is None or self._is_film else _as_folder(picture, "a video or a folder")
        self.provider = EdgeProvider(detector, self.names, device, precision)

    def __iter__(self) -> Iterator[np.ndarray]:
        for frame in self.frames:
            self._latest = frame
            yield frame

    def stored_edges(self) -> Iterator[EdgeMap] | None:
        """The frames' maps, if they come from a folder."""
        files = self.provider.files
        return (read_edges(files[name], self.first.shape) for name in self.names) if files else None

    def protect(self, inputs: Iterable[Path | None], outputs: Iterable[Path]) -> None:
        """Raise if one of these outputs or a picture would overwrite an input."""
        pictures = [self._picture]
        if self._picture and not self._is_film:
            pictures = [self._picture / f"{name}.png" for name in self.names]
        read = [self.frames.path, *self.frames.files, *self.provider.files.values(), *inputs]
        protect_inputs(read, [*outputs, *pictures])

    def stream(
        self,
        results: Iterator[R],
        write: Callable[[int, str, R], None],
        draw: Callable[[np.ndarray, R], np.ndarray],
        files: ExitStack,
    ) -> None:
        """Write each frame's result as it comes, and close the open ``files``. All stays if a later frame is bad."""
        done, fault = 0, None
        with files, progress("tracking") as report:
            if self._picture and self._is_film:
                append = files.enter_context(video_writer(self._picture, self.first.shape, self.frames.rate))
            try:
                for result, index, name in zip(results, self.frames.indices, self.frames.names(), strict=False):
                    write(index, name, result)
                    if self._is_film:
                        append(draw(self._latest, result))
                    elif self._picture:
                        write_image(self._picture / f"{name}.png", draw(self._latest, result))
                    done += 1
                    report(done, max(done, len(self.names)))
            except InputError as error:
                if not done:
                    raise
                fault = error
        if fault:
            raise InputError(f"{fault}; the results of {done} frames were written.") from fault


def track_masks(pipeline: TrackingPipeline, clip: Clip, hints: Hints, output: Path) -> None:
    """Write a palette PNG for each frame, named after it."""
    folder, corrected = _as_folder(output, "a folder for the masks"), _correction_files(hints.corrections, clip)
    clip.protect([hints.mask, *corrected.values()], [folder / f"{name}.png" for name in clip.names])
    corrections = {place: _read_mask(path, as_user_labels, clip) for place, path in corrected.items()}
    labels = _read_mask(hints.mask, as_first_labels, clip) if hints.mask else _segmented(pipeline, clip, hints)
    pipeline = replace(pipeline, detector=clip.provider.detector)
    results = pipeline.masks(clip, labels, corrections=corrections, edges=clip.stored_edges())

    def write(_: int, name: str, found: np.ndarray) -> None:
        write_labels(folder / f"{name}.png", found, VOC_PALETTE)

    clip.stream(results, write, objects_picture, ExitStack())


def track_points(pipeline: TrackingPipeline, clip: Clip, sources: list[str], output: Path) -> None:
    """Write one CSV. Each of the ``sources`` is a file of points, or the coordinates of one."""
    table = output / "tracks.csv" if output.is_dir() or not output.suffix else output
    require_suffix(table, (".csv",), "a table of tracks")
    is_typed = [re.fullmatch(r"[-+\d.,\s]+", source) is not None for source in sources]
    clip.protect([Path(source) for source, typed in zip(sources, is_typed, strict=True) if not typed], [table])
    points = []
    for source, typed in zip(sources, is_typed, strict=True):
        with naming("--points" if typed else source):
            points.append(as_points(numbers(source, "--points") if typed else read_points(source), clip.first.shape))
    pipeline = replace(pipeline, detector=clip.provider.detector)
    results = pipeline.points(clip, np.concatenate(points), edges=clip.stored_edges())
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_TRAIL_FRAMES)

    def draw(frame: np.ndarray, found: TrackedPoints) -> np.ndarray:
        history.append((found.positions, found.visible))
        return tracks_picture(frame, history)

    files = ExitStack()
    append = files.enter_context(tracks_writer(table))
    clip.stream(results, lambda index, _, found: append(index, found.positions, found.visible), draw, files)


def _as_folder(path: Path, expected: str) -> Path:
    has_file_suffix = path.suffix.lower() in (*WRITABLE_IMAGE_SUFFIXES, *VIDEO_SUFFIXES, ".csv", ".npy", ".json")
    if not path.is_dir() and (path.exists() or has_file_suffix):
        raise InputError(f"{path}: expected {expected}, got the name of a file")
    return path


def _correction_files(options: list[str], clip: Clip) -> dict[int, Path]:
    """The files of ``--correct``, by the frame's place among those that are tracked."""
    files, tracked = {}, clip.frames.indices[: len(clip.names)]
    for option in options:
        parts = re.fullmatch(r"(\d+)[=:](.+)", option)
        if parts is None:
            raise InputError(f"expected --correct as FRAME=MASK, such as 12=fixed.png, got {option!r}")
        if int(parts[1]) not in tracked:
            raise InputError(f"--correct: frame {parts[1]} is not one of the {len(tracked)} tracked, from {tracked[0]}")
        files[tracked.index(int(parts[1]))] = Path(parts[2])
    return files


def _read_mask(path: Path, check: Callable[[Any, tuple[int, ...]], np.ndarray], clip: Clip) -> np.ndarray:
    """A black and white or soft mask gives 0 and 1. What a palette marks as void is taken for background."""
    values = read_instance_values(path)
    with naming(path):
        values = values * (values != VOID) if marks_void(path) else values
        return check(LabelCoding.of([values]).labels(values), clip.first.shape)


def _segmented(pipeline: TrackingPipeline, clip: Clip, hints: Hints) -> np.ndarray:
    """The first frame's labels: an object for each box, or one for all the clicks."""
    from crispflow.pipelines.segmentation import SegmentationPipeline

    if hints.clicks and len(hints.boxes) > 1:
        raise InputError("clicks describe one object, so they go with one --box at most; for more, use --mask")
    clicks = [numbers(click, "--click") for click in hints.clicks] or None
    boxes: list[Any] = [numbers(box, "--box") for box in hints.boxes] or [None]
    segment = SegmentationPipeline(clip.provider.detector, edge_scale=pipeline.edge_scale, max_size=pipeline.max_size)
    edges = clip.provider.stored(clip.names[0], clip.first)
    masks = [segment(clip.first, edges=edges, clicks=clicks, box=box).labels > 0 for box in boxes]
    labels = np.zeros(clip.first.shape[:2], np.int32)
    # Where objects overlap, the smaller one is kept whole.
    for index in np.argsort([-mask.sum() for mask in masks], kind="stable"):
        labels[masks[index]] = index + 1
    return labels
