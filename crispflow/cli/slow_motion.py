"""``crispflow slow-motion``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Device, FrameSlice, Overwrite, Precision, Range, parse_frames, parse_range


def slow_motion(
    clip: Annotated[Path, typer.Argument(help="A video, a TIFF stack or a folder of frames.")],
    output: Annotated[Path, typer.Option("--output", "-o", help=".mp4, .mov, .mkv, .avi, or a folder for frames.")],
    times: Annotated[int, typer.Option(help="How many times as slow.")] = 2,
    detector: Annotated[
        str | None, typer.Option("--detector", "-d", help="A name or a weights file. Default: the preset's.")
    ] = None,
    preset: Annotated[str, typer.Option(help="The flow's: default, fast (on ced-tiny) or accurate.")] = "default",
    max_size: Annotated[
        int | None, typer.Option(help="Find the flow at this longer side; frames keep their size. Default: 0.45 MP.")
    ] = None,
    intensity_range: Range = None,
    frame_slice: FrameSlice = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Slow a clip down, with new frames between its own. The result has no sound."""
    from dataclasses import replace

    from crispflow import runs
    from crispflow.cli.progress import progress
    from crispflow.cli.running import stage_options
    from crispflow.edges.sources import open_detector
    from crispflow.io.frames import read_frames
    from crispflow.pipelines.flow import FlowPipeline

    frames = read_frames(clip, intensity_range=parse_range(intensity_range))[parse_frames(frame_slice)]
    options = {"max_size": "auto"} | stage_options(None, max_size, device, precision)
    pipeline = FlowPipeline.from_preset(preset, None, **options)
    loaded = open_detector(detector or ("ced-tiny" if preset == "fast" else "ced"), device=device, precision=precision)
    with progress("slow motion") as report:
        runs.slow_motion(
            frames, output, replace(pipeline, detector=loaded), times, overwrite=overwrite, progress=report
        )
