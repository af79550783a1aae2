"""``crispflow track``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import (
    Detector,
    Device,
    EdgeScale,
    FrameSlice,
    Precision,
    Range,
    WorkingSize,
    parse_frames,
    parse_range,
)


def track(
    video: Annotated[Path, typer.Argument(help="A video, a TIFF stack or a folder of frames.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, which gets a palette PNG a frame; for --points, a .csv.")
    ],
    mask: Annotated[
        Path | None, typer.Option(help="The first frame's labels: 0, and a value or a colour for each object.")
    ] = None,
    box: Annotated[
        list[str] | None, typer.Option(help="X0,Y0,X1,Y1 round an object in the first frame. Repeat it for more.")
    ] = None,
    click: Annotated[
        list[str] | None, typer.Option(help="X,Y on one object in the first frame, or X,Y,0 beside it. Repeatable.")
    ] = None,
    points: Annotated[
        list[str] | None, typer.Option(help="A table or .npy of x, y in the first frame; or one X,Y. Repeatable.")
    ] = None,
    correct: Annotated[
        list[str] | None, typer.Option(metavar="FRAME=MASK", help="The true labels of a frame, from 0. Repeatable.")
    ] = None,
    preset: Annotated[str, typer.Option(help="default, or accurate (masks by DINOv2; the hub extra).")] = "default",
    picture: Annotated[Path | None, typer.Option(help="Also draw the result: an .mp4, or a folder.")] = None,
    detector: Detector = "ced",
    edge_scale: EdgeScale = None,
    max_size: WorkingSize = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Follow objects or points through a video, from where they are in its first frame."""
    from crispflow.cli.track_jobs import Clip, Hints, track_masks, track_points
    from crispflow.io.frames import read_frames
    from crispflow.pipelines.tracking import TrackingPipeline
    from crispflow.types import InputError

    if bool(mask) + bool(box or click) + bool(points) != 1:
        raise InputError("expected one thing to track: --mask, or --box and --click, or --points")
    if points and correct:
        raise InputError("--correct takes masks, and does not apply to --points")
    # int8 is for the detector alone.
    settings = {"edge_scale": edge_scale, "device": device, "precision": "auto" if precision == "int8" else precision}
    pipeline = TrackingPipeline.from_preset(preset, None, max_size="auto" if max_size is None else max_size, **settings)
    frames = read_frames(video, intensity_range=parse_range(intensity_range))[parse_frames(frame_slice)]
    clip = Clip(frames, detector, device, precision, picture)
    if points:
        track_points(pipeline, clip, points, output)
    else:
        track_masks(pipeline, clip, Hints(mask, box or [], click or [], correct or []), output)
