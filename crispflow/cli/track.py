"""``crispflow track``."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.label_options import Colours, Soft, Void, meaning
from crispflow.cli.options import (
    Detector,
    Device,
    EdgeScale,
    FrameSlice,
    Overwrite,
    Precision,
    Range,
    WorkingSize,
    numbers,
    parse_frames,
    parse_range,
)
from crispflow.cli.progress import progress
from crispflow.cli.running import open_edges, stage_options


def track(
    video: Annotated[Path, typer.Argument(help="A video, a TIFF stack or a folder of frames.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder, which gets a palette PNG a frame; for --points, a .csv.")
    ],
    mask: Annotated[
        Path | None, typer.Option(help="The objects' labels: 0, and a value or a colour for each object.")
    ] = None,
    box: Annotated[list[str] | None, typer.Option(help="X0,Y0,X1,Y1 round an object. Repeat it for more.")] = None,
    click: Annotated[list[str] | None, typer.Option(help="X,Y on one object, or X,Y,0 beside it. Repeatable.")] = None,
    points: Annotated[
        list[str] | None, typer.Option(help="A table or .npy of x, y and any frame; or one X,Y. Repeatable.")
    ] = None,
    start: Annotated[
        int | None,
        typer.Option(help="The frame, from 0, that these belong to. They are followed both ways. Default: the first."),
    ] = None,
    correct: Annotated[
        list[str] | None,
        typer.Option(metavar="FRAME=MASK", help="A frame's true labels, or new objects alone to add. Repeatable."),
    ] = None,
    preset: Annotated[str, typer.Option(help="default, or accurate (masks by DINOv2; the hub extra).")] = "default",
    segment: Annotated[
        str, typer.Option(help="The segmentation preset for boxes and clicks, such as default or sam2.")
    ] = "open",
    picture: Annotated[Path | None, typer.Option(help="Also draw the result: an .mp4, or a folder.")] = None,
    detector: Detector = "ced",
    edge_scale: EdgeScale = None,
    max_size: WorkingSize = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    device: Device = "auto",
    precision: Precision = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Follow objects or points through a video, from where they are in one of its frames."""
    from crispflow import runs
    from crispflow.io.frames import read_frames
    from crispflow.pipelines.segmentation import SegmentationPipeline
    from crispflow.pipelines.tracking import TrackingPipeline

    frames = read_frames(video, intensity_range=parse_range(intensity_range))[parse_frames(frame_slice)]
    found, maps = open_edges(detector, device=device, precision=precision)
    settings = stage_options(edge_scale, max_size, device, precision)
    cutter = SegmentationPipeline.from_preset(segment, None, **settings)
    pipeline = TrackingPipeline.from_preset(preset, found, segment=cutter, **settings)
    with progress("tracking") as report:
        runs.track(
            frames,
            output,
            pipeline,
            mask=mask,
            box=[numbers(each, "--box") for each in box] if box else None,
            clicks=[numbers(each, "--click") for each in click] if click else None,
            points=[_point_or_file(each) for each in points] if points else None,
            start=start,
            correct=_corrections(correct or []),
            picture=picture,
            edges=maps,
            **meaning(void, soft, colours),
            overwrite=overwrite,
            progress=report,
        )


def _point_or_file(text: str) -> Any:
    return numbers(text, "--points") if re.fullmatch(r"[-+\d.,\s]+", text) else Path(text)


def _corrections(options: list[str]) -> dict[int, Path]:
    from crispflow.types import InputError

    files = {}
    for option in options:
        parts = re.fullmatch(r"(\d+)[=:](.+)", option)
        if parts is None:
            raise InputError(f"expected --correct as FRAME=MASK, such as 12=fixed.png, got {option!r}")
        if int(parts[1]) in files:
            raise InputError(f"--correct: frame {parts[1]} is given twice; put its objects in one mask")
        files[int(parts[1])] = Path(parts[2])
    return files
