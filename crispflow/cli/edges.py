"""``crispflow edges``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import (
    Detail,
    Detector,
    Device,
    FrameSlice,
    MaxSize,
    Overwrite,
    Picture,
    Precision,
    Range,
    Scheduler,
    numbers,
    parse_frames,
)


def edges(
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them; or one video or stack.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="For one image .png, .npy, .svg or .geojson; a folder; or .mp4.")
    ],
    detector: Detector = "ced",
    max_size: MaxSize = None,
    detail: Detail = None,
    invert: Annotated[bool, typer.Option("--invert", help="Dark lines on white.")] = False,
    nms: Annotated[bool, typer.Option("--nms", help="Apply non-maximum suppression, as the benchmarks do.")] = False,
    scales: Annotated[str, typer.Option(help="Average a learned detector over sizes, such as 0.5,1,2.")] = "1",
    mirror: Annotated[bool, typer.Option("--mirror", help="Also average over the mirrored image.")] = False,
    file_format: Annotated[
        str, typer.Option("--format", help="In an output folder: png, npy, f32 for EpicFlow, svg or geojson.")
    ] = "png",
    low: Annotated[float | None, typer.Option(help="Lower hysteresis threshold of polylines. Default: 0.15.")] = None,
    high: Annotated[float | None, typer.Option(help="Upper hysteresis threshold. Default: 0.3.")] = None,
    tolerance: Annotated[float, typer.Option(help="Simplify polylines by up to so many pixels.")] = 0.5,
    snap: Annotated[bool, typer.Option(help="Move polylines onto the image's gradient where it is sharp.")] = True,
    class_maps: Annotated[
        Path | None, typer.Option(help="Also write each class's map into class_001, ... of this folder.")
    ] = None,
    picture: Picture = None,
    sides: Annotated[Path | None, typer.Option(help="Also draw a CASENet's side activations, as --picture.")] = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find edges in images or a video. Maps are bright on dark, at the size of their image; .svg has polylines."""
    from crispflow import runs
    from crispflow.cli.running import open_edges, running
    from crispflow.io.frames import read_frames
    from crispflow.types import InputError

    if frame_slice is not None and len(images) > 1:
        raise InputError("--frames needs one video, stack or folder of frames")
    chosen = parse_frames(frame_slice)
    loaded, maps = open_edges(
        detector,
        device=device,
        precision=precision,
        remote=bool(scheduler),
        scales=numbers(scales, "--scales"),
        mirror=mirror,
        max_size=max_size,
        detail=detail,
    )
    with running("edges", overwrite, scheduler, intensity_range) as options:
        runs.edges(
            read_frames(images[0], intensity_range=options.pop("intensity_range"))[chosen] if frame_slice else images,
            output,
            loaded,
            edges=maps,
            format=file_format,
            nms=nms,
            invert=invert,
            low=low,
            high=high,
            tolerance=tolerance,
            snap=snap,
            class_maps=class_maps,
            picture=picture,
            sides=sides,
            **options,
        )
