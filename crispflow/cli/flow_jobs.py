"""What ``crispflow flow`` reads and writes, for a pair of frames and for a stream of them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from crispflow.cli.inputs import EdgeProvider, protect_inputs, read_pair
from crispflow.cli.progress import progress
from crispflow.io.edge_maps import write_edges
from crispflow.io.files import require_suffix
from crispflow.io.flow import FLOW_SUFFIXES, read_flow, write_flow
from crispflow.io.frames import Frames
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.matches import read_matches
from crispflow.io.videos import VIDEO_SUFFIXES, video_writer
from crispflow.ops.streaming import prefetch, threaded_map
from crispflow.pipelines.flow import FlowPipeline, FlowResult
from crispflow.types import InputError, IntensityRange
from crispflow.viz.flow_pictures import flow_colours

# The suffixes that each output may have; a folder gets the first.
_KINDS = {
    "flow": FLOW_SUFFIXES,
    "picture": WRITABLE_IMAGE_SUFFIXES,
    "backward": FLOW_SUFFIXES,
    "occlusion": (".png", ".npy"),
    "confidence": (".png", ".npy"),
}


@dataclass(frozen=True)
class Outputs:
    """The output paths, each optional, and the flow magnitude at which pictures saturate."""

    flow: Path | None
    picture: Path | None
    backward: Path | None
    occlusion: Path | None
    confidence: Path | None
    max_flow: float | None

    def __post_init__(self) -> None:
        if self.max_flow is not None and not self.max_flow > 0:
            raise InputError(f"expected --max-flow above 0, got {self.max_flow}")

    def files(self, stem: str, *, are_folders: bool) -> dict[str, Path]:
        """One pair's files by kind."""
        files = {kind: getattr(self, kind) for kind in _KINDS if getattr(self, kind)}
        for kind, path in files.items():
            if path.is_dir() or not path.suffix:
                files[kind] = path / f"{stem}{_KINDS[kind][0]}"
            elif are_folders:
                raise InputError(f"{path}: expected a folder for each frame's {kind}")
            require_suffix(files[kind], _KINDS[kind], f"a {kind} file")
        return files

    def write(self, files: dict[str, Path], result: FlowResult) -> None:
        for kind, path in files.items():
            if kind == "picture":
                write_image(path, flow_colours(result.flow, self.max_flow))
            elif kind in ("flow", "backward"):
                write_flow(path, getattr(result, kind))
            else:
                write_edges(path, getattr(result, kind))


def run_pair(
    pipeline: FlowPipeline,
    provider: EdgeProvider,
    name: str,
    inputs: tuple[Path, Path, Path | None, Path | None],
    outputs: Outputs,
    intensity_range: IntensityRange,
) -> FlowResult:
    """Compute and write one pair's flow. ``inputs`` are the two frames, and optional matches and initial flow."""
    first, second, matches, start = inputs
    files = outputs.files(first.stem, are_folders=False)
    protect_inputs([*inputs, *provider.files.values()], files.values())
    frames, given = read_pair(first, second, intensity_range), read_matches(matches) if matches else None
    edges, dense = provider.stored(name, frames[0]), read_flow(start) if start else None
    result = pipeline(*frames, edges=edges, matches=given, start=dense, backward="backward" in files)
    outputs.write(files, result)
    return result


def pair_names(frames: Frames) -> list[str]:
    """Each pair is named after its first frame: a folder's own names, or else numbers from 0."""
    return list(islice(frames.names(), max(0, frames.count - 1)))


def run_stream(pipeline: FlowPipeline, provider: EdgeProvider, frames: Frames, outputs: Outputs) -> dict[str, float]:
    """Compute and write the flow pair by pair, and return each stage's seconds. A bad frame loses no earlier pair."""
    video = next((p for p in (outputs.flow, outputs.picture) if p and p.suffix.lower() in VIDEO_SUFFIXES), None)
    if video:
        outputs = replace(outputs, flow=None) if video == outputs.flow else replace(outputs, picture=None)
    names = pair_names(frames)
    planned = [path for name in names for path in outputs.files(name, are_folders=True).values()]
    protect_inputs([frames.path, *frames.files, *provider.files.values()], [video, *planned])
    append: Callable[[np.ndarray], None] | None = None

    def write(named: tuple[str, FlowResult]) -> FlowResult:
        nonlocal outputs, append
        name, result = named
        if outputs.max_flow is None:
            # One scale for all frames, or the colours would flicker.
            outputs = replace(outputs, max_flow=_default_max_flow(result.flow))
        if video and append is None:
            append = files.enter_context(video_writer(video, like=frames))
        outputs.write(outputs.files(name, are_folders=True), result)
        if append:
            append(flow_colours(result.flow, outputs.max_flow))
        return result

    seconds, done, input_error = Counter[str](), 0, None
    with progress("flow") as report, ExitStack() as files:
        try:
            results = _results(pipeline, provider, frames, bool(outputs.backward))
            for done, result in enumerate(threaded_map(write, results, 1), 1):
                seconds.update(result.timings)
                report(done, max(done, len(names)))
        except InputError as error:
            input_error = error
    if input_error:
        message = f"{input_error}; the flow of {done} pairs was written." if done else str(input_error)
        raise InputError(message) from input_error
    if not done:
        raise InputError(f"{frames.path}: expected two frames, a video or a folder of frames, got fewer")
    return dict(seconds)


def _default_max_flow(flow: np.ndarray) -> float:
    """The 99th percentile of the flow's magnitude, and at least a hundredth of the frame's longer side."""
    return float(max(np.quantile(np.linalg.norm(flow, axis=2), 0.99), max(flow.shape) / 100))


def _results(
    pipeline: FlowPipeline, provider: EdgeProvider, frames: Frames, backward: bool
) -> Iterator[tuple[str, FlowResult]]:
    names = frames.names()
    if not provider.files:
        return zip(names, pipeline.stream(frames, backward=backward, prefetch=True), strict=False)
    pairs = zip(names, pairwise(prefetch(frames)), strict=False)
    return ((name, pipeline(*pair, edges=provider.stored(name, pair[0]), backward=backward)) for name, pair in pairs)
