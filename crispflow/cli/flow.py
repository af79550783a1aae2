"""``crispflow flow``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import (
    DETECTOR_HELP,
    Device,
    Edges,
    EdgeScale,
    FrameSlice,
    Picture,
    Precision,
    Range,
    parse_frames,
    parse_range,
)


def flow(
    first: Annotated[Path, typer.Argument(help="The first frame; or a video, a TIFF stack or a folder of frames.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help=".flo, KITTI .png, .pfm, .npy or a folder; for a video also .mp4.")
    ],
    second: Annotated[Path | None, typer.Argument(help="The second frame.")] = None,
    detector: Annotated[
        str | None, typer.Option("--detector", "-d", help=f"{DETECTOR_HELP} Default: the preset's.")
    ] = None,
    preset: Annotated[str, typer.Option(help="default, fast (on ced-tiny), accurate or epicflow.")] = "default",
    matches: Annotated[Path | None, typer.Option(help="Your own matches: rows of x1 y1 x2 y2.")] = None,
    edges: Edges = None,
    edge_scale: EdgeScale = None,
    picture: Picture = None,
    longest: Annotated[float | None, typer.Option(help="The motion in pixels that pictures saturate at.")] = None,
    backward: Annotated[Path | None, typer.Option(help="Also write the flow from the second frame back.")] = None,
    occlusion: Annotated[Path | None, typer.Option(help="Also write a mask, white where a pixel gets hidden.")] = None,
    confidence: Annotated[Path | None, typer.Option(help="Also write a confidence map, as .png or .npy.")] = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    timings: Annotated[bool, typer.Option("--timings", help="Print each stage's seconds.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the settings, the weights' checksum and the timings.")
    ] = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Compute dense optical flow from each frame to the next. For a video, every output is a folder."""
    import json

    from crispflow.cli import flow_jobs
    from crispflow.cli.inputs import EdgeSupply
    from crispflow.io.frames import read_frames
    from crispflow.pipelines.flow import FlowPipeline
    from crispflow.types import InputError
    from crispflow.version import __version__

    FlowPipeline.from_preset(preset, None)
    if second is None and matches:
        raise InputError("--matches needs two frames")
    if second and frame_slice:
        raise InputError("--frames needs a video, a stack or a folder of frames, not a pair")
    bounds, chosen = parse_range(intensity_range), parse_frames(frame_slice)
    frames = None if second else read_frames(first, intensity_range=bounds)[chosen]
    names = [f"{first.resolve().parent.name}/{first.stem}"] if frames is None else flow_jobs.pair_names(frames)
    supply = EdgeSupply(detector or ("ced-tiny" if preset == "fast" else "ced"), names, device, precision, edges)
    pipeline = FlowPipeline.from_preset(preset, supply.detector, edge_scale=edge_scale)
    outputs = flow_jobs.Outputs(output, picture, backward, occlusion, confidence, longest)
    if frames is not None:
        seconds = flow_jobs.run_stream(pipeline, supply, frames, outputs)
        record = {}
    else:
        assert second is not None
        result = flow_jobs.run_pair(pipeline, supply, names[0], (first, second, matches), outputs, bounds)
        seconds = result.timings
        record = {"edge_scale": result.edge_scale, "matches": len(result.matches), "kept": len(result.kept)}
    if as_json:
        settings = {"crispflow": __version__, "preset": preset, "detector": supply.identity}
        print(json.dumps({**settings, **record, "timings": seconds}))
    elif timings:
        for stage, spent in seconds.items():
            print(f"{stage:12}{spent:7.3f} s")
