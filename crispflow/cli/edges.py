"""``crispflow edges``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.options import (
    Detail,
    Detector,
    Device,
    FrameSlice,
    MaxSize,
    Picture,
    Precision,
    Range,
    Scheduler,
    numbers,
    parse_frames,
    parse_range,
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
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find edges in images or a video. Maps are bright on dark, at the size of their image; .svg has polylines."""
    from crispflow.cli.batches import run_jobs
    from crispflow.cli.edge_jobs import EdgeWork, is_clip, plan_frames, run_frames
    from crispflow.cli.inputs import EdgeProvider, protect_inputs
    from crispflow.cli.jobs import beside, plan_jobs, require_folder
    from crispflow.io.contours import CONTOUR_SUFFIXES
    from crispflow.io.edge_maps import WRITABLE_EDGE_SUFFIXES
    from crispflow.io.files import require_suffix
    from crispflow.io.frames import read_frames
    from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES
    from crispflow.io.videos import VIDEO_SUFFIXES
    from crispflow.ops.contours import checked_settings
    from crispflow.types import InputError

    bounds, suffixes, frames = parse_range(intensity_range), WRITABLE_EDGE_SUFFIXES + CONTOUR_SUFFIXES, None
    low, high = checked_settings(low, high, tolerance)
    if frame_slice is not None or is_clip(images, output):
        if len(images) > 1 or scheduler:
            raise InputError("a clip is one video, stack or folder of frames, and runs with no --scheduler")
        frames = read_frames(images[0], intensity_range=bounds)[parse_frames(frame_slice)]
        jobs = plan_frames(frames, output, f".{file_format}")
    else:
        jobs = plan_jobs(images, output, f".{file_format}")
    require_suffix(jobs[0].output, suffixes + (VIDEO_SUFFIXES if jobs[0].output == output else ()), "an edge file")
    pictures, side_pictures = (beside(jobs, path, WRITABLE_IMAGE_SUFFIXES, ".png") for path in (picture, sides))
    options: dict[str, Any] = {"scales": numbers(scales, "--scales"), "mirror": mirror}
    options |= {"max_size": max_size, "detail": detail}
    provider = EdgeProvider(detector, [job.name for job in jobs], device, precision, remote=bool(scheduler), **options)
    if (class_maps or sides) and not getattr(provider.detector, "class_names", ()):
        raise InputError(f"--class-maps and --sides need one detector with classes, such as casenet, not {detector}")
    if class_maps:
        require_folder(class_maps)
    tracing = {"low": low, "high": high, "tolerance": tolerance}
    work = EdgeWork(provider, nms, invert, tracing, snap, class_maps, pictures, side_pictures)
    read = [job.image for job in jobs] if frames is None else [frames.path, *frames.files]
    protect_inputs([*read, *provider.files.values()], work.outputs(jobs))
    if frames is None:
        run_jobs("edges", jobs, work, scheduler, bounds, detector=provider.detector, batched=True)
    else:
        run_frames(frames, jobs, work)
