"""Flow from files to files, for a pair of frames and for a clip."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crispflow.io.cache import file_digest
from crispflow.io.edge_maps import write_edges
from crispflow.io.files import PathLike, require_suffix
from crispflow.io.flow import FLOW_SUFFIXES, read_flow, write_flow
from crispflow.io.frames import Frames, as_frames
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, read_images, write_image
from crispflow.io.matches import read_matches
from crispflow.io.outputs import claiming
from crispflow.io.videos import names_video, video_writer
from crispflow.ops.streaming import prefetch
from crispflow.pipelines.flow import FlowPipeline, FlowResult
from crispflow.runs.clips import run_frames
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.jobs import Inputs, as_paths, require_folder
from crispflow.runs.options import ClipOptions, require_known
from crispflow.types import InputError, IntensityRange, require_same_size
from crispflow.viz.flow_pictures import flow_colours

# The suffixes that each output may have; a folder gets the first.
_KINDS = {
    "flow": FLOW_SUFFIXES,
    "picture": WRITABLE_IMAGE_SUFFIXES,
    "backward": FLOW_SUFFIXES,
    "occlusion": (".png", ".npy"),
    "confidence": (".png", ".npy"),
}


def flow(
    frames: Inputs | Frames,
    output: PathLike,
    pipeline: FlowPipeline,
    *,
    edges: PathLike | None = None,
    matches: PathLike | None = None,
    start: PathLike | None = None,
    picture: PathLike | None = None,
    max_flow: float | None = None,
    backward: PathLike | None = None,
    occlusion: PathLike | None = None,
    confidence: PathLike | None = None,
    intensity_range: IntensityRange = None,
    **options: Unpack[ClipOptions],
) -> dict[str, Any]:
    """Write the flow from each frame to the next. A bad frame raises, once the pairs before it are written.

    Args:
        frames: the paths of two images; or a clip: a video, a stack, an animation, a folder or `Frames`.
        output: a flow file for a pair, or a folder, in which each pair is named after its first frame. For a clip it
            may also be a video of the flow's colours.
        pipeline: what computes the flow.
        edges: the first frame's edge map, or a folder of maps, in place of the pipeline's detector.
        matches: a file of a pair's matches, in place of the matcher.
        start: a file of a pair's dense flow, which is only sharpened.
        picture: also write the flow's colours; a file, a folder or a video, as ``output``.
        max_flow: the motion in pixels at which colours saturate. A clip takes it from its first pair by default.
        backward: also write the flow from the second frame back; a file or a folder.
        occlusion: likewise, a mask that is white where a pixel is occluded.
        confidence: likewise, a confidence map.
        intensity_range: that of `read_image`; one for all frames.

    Returns:
        The ``detector``'s identity and each stage's seconds as ``timings``. For a pair also the ``edge_scale``, and
        how many ``matches`` were found and ``kept``.
    """
    require_known(options, ClipOptions)
    if max_flow is not None and not max_flow > 0:
        raise InputError(f"expected --max-flow above 0, got {max_flow}")
    given = zip(_KINDS, (output, picture, backward, occlusion, confidence), strict=True)
    outputs = {kind: Path(path) for kind, path in given if path}
    paths = [frames.path] if isinstance(frames, Frames) else as_paths(frames)
    if len(paths) == 1:
        if matches or start:
            raise InputError(f"{'--matches' if matches else '--start'} needs two frames")
        clip = as_frames(frames if isinstance(frames, Frames) else paths[0], intensity_range)
        return _run_clip(clip, outputs, pipeline, edges, max_flow, options)
    if len(paths) != 2:
        raise InputError(f"expected two frames or one clip, got {len(paths)} paths")
    name = f"{paths[0].resolve().parent.name}/{paths[0].stem}"
    provider, files = EdgeProvider(pipeline.detector, [name], edges), _files(outputs, paths[0].stem)
    read = [*paths, *provider.files.values(), *(Path(path) for path in (matches, start) if path)]
    with claiming(files.values(), read, overwrite=options.get("overwrite", False)):
        first, second = read_pair(paths[0], paths[1], intensity_range)
        result = pipeline(
            first,
            second,
            edges=provider.stored(name, first),
            matches=read_matches(matches) if matches else None,
            start=read_flow(start) if start else None,
            backward="backward" in files,
        )
        _write(files, result, max_flow)
    counts = {"edge_scale": result.edge_scale, "matches": len(result.matches), "kept": len(result.kept)}
    return {"detector": provider.identity, **counts, "timings": result.timings}


def read_pair(first: Path, second: Path, intensity_range: IntensityRange = None) -> tuple[np.ndarray, np.ndarray]:
    """Two images of one size, with one intensity range."""
    frames = read_images([first, second], intensity_range=intensity_range)
    require_same_size(str(first), frames[0].shape, str(second), frames[1].shape)
    return frames[0], frames[1]


def _run_clip(
    frames: Frames,
    outputs: dict[str, Path],
    pipeline: FlowPipeline,
    edges: PathLike | None,
    max_flow: float | None,
    options: ClipOptions,
) -> dict[str, Any]:
    video = next(
        (outputs[kind] for kind in ("flow", "picture") if kind in outputs and names_video(outputs[kind])), None
    )
    folders = {kind: path for kind, path in outputs.items() if path is not video}
    for folder in folders.values():
        require_folder(folder)
    names = list(islice(frames.names(), max(0, frames.count - 1)))
    provider, seconds = EdgeProvider(pipeline.detector, names, edges), Counter[str]()

    def writes(files: ExitStack) -> Iterator[Callable[[], None]]:
        append, saturation = None, max_flow
        for name, result in _results(pipeline, provider, frames, "backward" in folders):
            # One scale for all frames, or the colours would flicker.
            saturation = saturation or _usual_max_flow(result.flow)
            if video and append is None:
                append = files.enter_context(video_writer(video, like=frames))
            seconds.update(result.timings)
            yield partial(_write, _files(folders, name, are_folders=True), result, saturation, append)

    planned = [path for name in names for path in _files(folders, name, are_folders=True).values()]
    maps, colours = provider.files.values(), "picture" in folders and (max_flow, max_flow or frames.indices.start)
    key = [frames.digest(), frames.indices.step, pipeline, *map(file_digest, maps), colours] if planned else None
    read = [frames.path, *frames.files, *maps]
    if not run_frames(writes, len(names), options, inputs=read, files=[video], frames=planned, key=key):
        raise InputError(f"{frames.path}: expected two frames, a video or a folder of frames, got fewer")
    return {"detector": provider.identity, "timings": dict(seconds)}


def _results(
    pipeline: FlowPipeline, provider: EdgeProvider, frames: Frames, backward: bool
) -> Iterator[tuple[str, FlowResult]]:
    names = frames.names()
    if not provider.files:
        return zip(names, pipeline.stream(frames, backward=backward, prefetch=True), strict=False)
    pairs = zip(names, pairwise(prefetch(frames)), strict=False)
    return ((name, pipeline(*pair, edges=provider.stored(name, pair[0]), backward=backward)) for name, pair in pairs)


def _files(outputs: dict[str, Path], stem: str, *, are_folders: bool = False) -> dict[str, Path]:
    """One pair's files by kind."""
    files = {}
    for kind, path in outputs.items():
        files[kind] = path / f"{stem}{_KINDS[kind][0]}" if are_folders or path.is_dir() or not path.suffix else path
        require_suffix(files[kind], _KINDS[kind], f"a {kind} file")
    return files


def _write(
    files: dict[str, Path], result: FlowResult, max_flow: float | None, append: Callable[[Any], None] | None = None
) -> None:
    for kind, path in files.items():
        if kind == "picture":
            write_image(path, flow_colours(result.flow, max_flow))
        elif kind in ("flow", "backward"):
            write_flow(path, getattr(result, kind))
        else:
            write_edges(path, getattr(result, kind))
    if append:
        append(flow_colours(result.flow, max_flow))


def _usual_max_flow(flow: np.ndarray) -> float:
    """The 99th percentile of the flow's magnitude, and at least a hundredth of the frame's longer side."""
    return float(max(np.quantile(np.linalg.norm(flow, axis=2), 0.99), max(flow.shape) / 100))
