"""``crispflow flow``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import (
    DETECTOR_HELP,
    Detail,
    Device,
    Edges,
    EdgeScale,
    FrameSlice,
    Overwrite,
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
    matcher: Annotated[
        str | None, typer.Option(help="Your own matcher, as module:function from two frames to such rows.")
    ] = None,
    start: Annotated[Path | None, typer.Option(help="A dense flow to start from, and to sharpen.")] = None,
    weights: Annotated[Path | None, typer.Option(help="Your own flow weights from `crispflow train`.")] = None,
    edges: Edges = None,
    edge_scale: EdgeScale = None,
    max_size: Annotated[
        int | None, typer.Option(help="Work at this longer side; the flow returns at full size, on the full edges.")
    ] = None,
    detail: Detail = None,
    picture: Picture = None,
    max_flow: Annotated[float | None, typer.Option(help="The motion in pixels at which pictures saturate.")] = None,
    backward: Annotated[Path | None, typer.Option(help="Also write the flow from the second frame back.")] = None,
    occlusion: Annotated[Path | None, typer.Option(help="Also write a mask, white where a pixel is occluded.")] = None,
    confidence: Annotated[Path | None, typer.Option(help="Also write a confidence map, as .png or .npy.")] = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    timings: Annotated[bool, typer.Option("--timings", help="Print each stage's seconds.")] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the settings, the weights' checksum and the timings.")
    ] = False,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Compute dense optical flow from each frame to the next. For a video, every output is a folder."""
    import json
    from dataclasses import replace

    from crispflow import runs
    from crispflow.cli.progress import progress
    from crispflow.cli.running import open_edges, stage_options
    from crispflow.edges.sources import import_function
    from crispflow.io.frames import read_frames
    from crispflow.pipelines.flow import FlowPipeline
    from crispflow.types import InputError
    from crispflow.version import __version__

    if matches and matcher:
        raise InputError("expected either --matches or --matcher")
    if second and frame_slice:
        raise InputError("--frames needs a video, a stack or a folder of frames, not a pair")
    bounds, chosen = parse_range(intensity_range), parse_frames(frame_slice)
    pipeline = FlowPipeline.from_preset(preset, None, **stage_options(edge_scale, max_size, device, precision))
    detector = detector or ("ced-tiny" if preset == "fast" else "ced")
    loaded, maps = open_edges(detector, edges, device=device, precision=precision, detail=detail)
    pipeline = replace(pipeline.with_weights(weights) if weights else pipeline, detector=loaded)
    if matcher:
        pipeline = replace(pipeline, match=import_function(matcher, "matcher"))
    with progress("flow") as report:
        record = runs.flow(
            (first, second) if second else read_frames(first, intensity_range=bounds)[chosen],
            output,
            pipeline,
            edges=maps,
            matches=matches,
            start=start,
            picture=picture,
            max_flow=max_flow,
            backward=backward,
            occlusion=occlusion,
            confidence=confidence,
            intensity_range=bounds if second else None,
            overwrite=overwrite,
            progress=report,
        )
    if as_json:
        print(json.dumps({"crispflow": __version__, "preset": preset, **record}))
    elif timings:
        for stage, spent in record["timings"].items():
            print(f"{stage:12}{spent:7.3f} s")
