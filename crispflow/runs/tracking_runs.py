"""Tracking from a clip's files to masks, a table of tracks, and pictures."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from os import PathLike as PathObject
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from crispflow.io.edge_maps import read_edges
from crispflow.io.files import PathLike, require_suffix
from crispflow.io.frames import Frames, read_frames
from crispflow.io.images import write_image
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import VOC_PALETTE, write_labels
from crispflow.io.outputs import require_folder
from crispflow.io.tracks import read_points, tracks_writer
from crispflow.io.videos import VIDEO_SUFFIXES, video_writer
from crispflow.pipelines.tracking import TrackedPoints, TrackingPipeline
from crispflow.pipelines.tracking.inputs import as_first_labels, as_points, as_user_labels
from crispflow.runs.clips import run_frames
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.options import ClipOptions, require_known
from crispflow.types import InputError, naming
from crispflow.viz.track_pictures import objects_picture, tracks_picture

_TRAIL_FRAMES = 12
# Given a frame's index and name, and its result.
_Write = Callable[[int, str, Any], object]


def track(
    frames: Frames | PathLike,
    output: PathLike,
    pipeline: TrackingPipeline,
    *,
    mask: PathLike | None = None,
    box: Any = None,
    clicks: Any = None,
    points: Any = None,
    start: int | None = None,
    correct: Mapping[int, PathLike] | None = None,
    picture: PathLike | None = None,
    edges: PathLike | None = None,
    void: int | Literal["auto"] | None = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    **options: Unpack[ClipOptions],
) -> int:
    """What ``crispflow track`` does: follow a mask, boxes and clicks, or points. Returns the number of frames written.

    Frames are numbered from 0 in the whole clip, also if ``frames`` is a slice of it. If a frame is bad, the results
    before it are kept.

    Args:
        frames: a video, a TIFF stack or a folder; or what `read_frames` gives.
        output: a folder, which gets a palette PNG for each frame; for points, a CSV or its folder.
        mask: a file of labels. One table of colours serves it and the files of ``correct``.
        box: as in `TrackingPipeline.masks`, and so are ``clicks``.
        points: a table or ``.npy``, or rows of ``x, y``; or a list of such. A table may give each point's ``frame``.
        start: the frame that these belong to; by default the first.
        correct: files of labels by their frame, as the ``corrections`` of `TrackingPipeline.masks`.
        picture: a video or a folder, in which the result is drawn.
        edges: a folder of maps, in place of the detector.
        void: the label that counts as background. ``soft`` and ``colours`` also say what the files of labels mean.
    """
    require_known(options, ClipOptions)
    if (mask is not None) + (box is not None or clicks is not None) + (points is not None) != 1:
        raise InputError("expected one thing to track: --mask, or --box and --click, or --points")
    if points is not None and correct:
        raise InputError("--correct takes masks, and does not apply to --points")
    run = _Run(frames if isinstance(frames, Frames) else read_frames(frames), pipeline, edges, picture, options)
    place = 0 if start is None else run.place(start, "--start")
    if points is not None:
        return _track_points(run, Path(output), points, place)

    require_folder(Path(output))
    corrected = {run.place(index, "--correct"): Path(path) for index, path in sorted((correct or {}).items())}
    paths = [*([] if mask is None else [Path(mask)]), *corrected.values()]
    files = LabelFiles.of(paths, "objects", colours)
    coding = files.coding(void, soft)

    def read(path: Path, check: Callable[[Any, tuple[int, ...]], np.ndarray]) -> np.ndarray:
        values = files.read(path)
        with naming(path):
            return check(coding.objects(values).astype(np.int32), run.shape)

    # Objects that were painted in colour keep their colours.
    own = VOC_PALETTE if files.read.table is None else files.read.table.palette
    palette = np.vstack([own, VOC_PALETTE[len(own) :]])

    def write(_: int, name: str, found: np.ndarray) -> None:
        write_labels(Path(output, f"{name}.png"), found, palette)

    labels = None if mask is None else read(Path(mask), as_first_labels)
    corrections = {index: read(path, as_user_labels) for index, path in corrected.items()}
    follow = partial(run.pipeline.masks, labels=labels, box=box, clicks=clicks, start=place, corrections=corrections)
    return run.stream(follow, lambda _: write, objects_picture, paths, per_frame=run.files_in(Path(output)))


def _track_points(run: "_Run", output: Path, points: Any, place: int) -> int:
    table = output / "tracks.csv" if output.is_dir() or not output.suffix else output
    require_suffix(table, (".csv",), "a table of tracks")
    has_files = isinstance(points, list | tuple) and any(isinstance(each, str | PathObject) for each in points)
    paths, positions, starts = [], [], []
    for source in points if has_files else [points]:
        is_file = isinstance(source, str | PathObject)
        given, indices = read_points(source) if is_file else (source, None)
        paths += [Path(source)] if is_file else []
        with naming(source if is_file else "--points"):
            positions.append(as_points(given, run.shape))
        starts += [place] * len(positions[-1]) if indices is None else [run.place(int(k), source) for k in indices]
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_TRAIL_FRAMES)

    def draw(frame: np.ndarray, found: TrackedPoints) -> np.ndarray:
        history.append((found.positions, found.visible))
        return tracks_picture(frame, history)

    def open_table(open_files: ExitStack) -> _Write:
        append = open_files.enter_context(tracks_writer(table))
        return lambda index, _, found: append(index, found.positions, found.visible)

    follow = partial(run.pipeline.points, points=np.concatenate(positions), start=starts)
    return run.stream(follow, open_table, draw, paths, table=table)


class _Run:
    """What tracking masks and points share: the clip, its edges, and its pictures."""

    def __init__(
        self,
        frames: Frames,
        pipeline: TrackingPipeline,
        edges: PathLike | None,
        picture: PathLike | None,
        options: ClipOptions,
    ) -> None:
        first = next(iter(frames), None)
        if first is None:
            raise InputError(f"{frames.path}: there are no frames to track")
        self.shape, self._frames, self._options = first.shape, frames, options
        self._names = list(islice(frames.names(), frames.count))
        provider = EdgeProvider(pipeline.detector, self._names, edges)
        self.pipeline, self._maps = replace(pipeline, detector=provider.detector), list(provider.files.values())
        path = None if picture is None else Path(picture)
        self._video = path if path and path.suffix.lower() in VIDEO_SUFFIXES else None
        self._pictures = None if self._video else path
        if self._pictures:
            require_folder(self._pictures)

    def place(self, index: int, option: object) -> int:
        """The place among the tracked frames of the one with this index in the whole clip."""
        tracked = self._frames.indices[: len(self._names)]
        if index not in tracked:
            raise InputError(f"{option}: frame {index} is not one of the {len(tracked)} tracked, from {tracked[0]}")
        return tracked.index(index)

    def files_in(self, folder: Path | None) -> list[Path]:
        return [folder / f"{name}.png" for name in self._names] if folder else []

    def stream(
        self,
        follow: Callable[..., Iterator[Any]],
        open_output: Callable[[ExitStack], _Write],
        draw: Callable[[np.ndarray, Any], np.ndarray],
        inputs: Sequence[Path],
        *,
        table: Path | None = None,
        per_frame: Sequence[Path] = (),
    ) -> int:
        """Write and draw each result of ``follow(frames, edges=)`` as it comes."""
        frames = self._frames

        def writes(open_files: ExitStack) -> Iterator[Callable[[], object]]:
            results = follow(
                frames, edges=(read_edges(path, self.shape) for path in self._maps) if self._maps else None
            )
            write, images = open_output(open_files), iter(frames)
            append = open_files.enter_context(video_writer(self._video, like=frames)) if self._video else None

            def write_frame(result: Any, index: int, name: str) -> None:
                write(index, name, result)
                if append:
                    append(draw(next(images), result))
                elif self._pictures:
                    write_image(self._pictures / f"{name}.png", draw(next(images), result))

            for entry in zip(results, frames.indices, frames.names(), strict=False):
                yield partial(write_frame, *entry)

        return run_frames(
            writes,
            len(self._names),
            self._options,
            inputs=[frames.path, *frames.files, *self._maps, *inputs],
            files=[table, self._video],
            frames=[*per_frame, *self.files_in(self._pictures)],
        )
