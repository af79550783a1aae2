"""``crispflow segment``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crispflow.cli.options import (
    Detail,
    Detector,
    Device,
    Edges,
    EdgeScale,
    Images,
    Output,
    Picture,
    Precision,
    Range,
    Scheduler,
    WorkingSize,
    numbers,
    parse_range,
)

if TYPE_CHECKING:
    import numpy as np


def segment(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    regions: Annotated[int | None, typer.Option(help="So many regions.")] = None,
    level: Annotated[float | None, typer.Option(help="The regions between contours above this strength.")] = None,
    superpixels: Annotated[int | None, typer.Option(help="So many regions of about one size.")] = None,
    coarse: Annotated[
        Path | None,
        typer.Option(help="Labels, a soft mask or (K, h, w) .npy scores to refine; or a folder."),
    ] = None,
    click: Annotated[list[str] | None, typer.Option(help="X,Y on an object, or X,Y,0 beside it. Repeatable.")] = None,
    scribbles: Annotated[Path | None, typer.Option(help="Labels: 1 on the object, 2 on the background.")] = None,
    box: Annotated[str | None, typer.Option(help="X0,Y0,X1,Y1 round an object.")] = None,
    preset: Annotated[
        str, typer.Option(help="default, fast (one scale) or propagation (refine by a filter).")
    ] = "default",
    file_format: Annotated[
        str, typer.Option("--format", help="In an output folder: png or npy; the whole hierarchy as mat (ucm2) or npz.")
    ] = "png",
    picture: Picture = None,
    edges: Edges = None,
    edge_scale: EdgeScale = None,
    max_size: WorkingSize = None,
    detail: Detail = None,
    intensity_range: Range = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Cut images into regions, refine a coarse segmentation, or cut out an object; with casenet, label classes."""
    from crispflow.cli.batches import run_jobs
    from crispflow.cli.inputs import EdgeSupply, partners, protect_inputs
    from crispflow.cli.jobs import Job, beside, plan_jobs
    from crispflow.io.files import require_suffix
    from crispflow.io.hierarchies import WRITABLE_HIERARCHY_SUFFIXES, write_hierarchy
    from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
    from crispflow.io.labels import VOC_PALETTE, WRITABLE_LABEL_SUFFIXES, mask_suffixes, read_class_values, write_labels
    from crispflow.ops.resizing import require_max_size
    from crispflow.pipelines.segmentation import SegmentationPipeline
    from crispflow.pipelines.working_size import MaxSize
    from crispflow.types import InputError
    from crispflow.viz.region_pictures import label_picture

    bounds = parse_range(intensity_range)
    size: MaxSize = "auto" if max_size is None else require_max_size(max_size)
    jobs = plan_jobs(images, output, f".{file_format}")
    names, is_hinted = [job.name for job in jobs], any((coarse, click, scribbles, box))
    suffixes = WRITABLE_LABEL_SUFFIXES + (() if is_hinted or superpixels is not None else WRITABLE_HIERARCHY_SUFFIXES)
    suffix = require_suffix(jobs[0].output, suffixes, "a segmentation")
    pictures = beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png")
    clicks, corners = [numbers(each, "--click") for each in click] if click else None, box and numbers(box, "--box")
    coarse_files, scribble_files = (partners(path, names, mask_suffixes(path)) for path in (coarse, scribbles))
    supply = EdgeSupply(detector, names, device, precision, edges, detail=detail)
    pipeline = SegmentationPipeline.from_preset(preset, supply.detector, edge_scale=edge_scale, max_size=size)
    record = {"detector": supply.identity, "preset": preset, "edge_scale": edge_scale}
    record["max_size"] = pipeline.max_size
    read = [path for files in (supply.files, coarse_files, scribble_files) for path in files.values()]
    protect_inputs([*(job.image for job in jobs), *read], [*(job.output for job in jobs), *pictures.values()])

    def work(job: Job, image: Any) -> Callable[[], None]:
        rough, palette = _read_coarse(coarse_files[job.name]) if coarse else (None, VOC_PALETTE)
        drawn = read_class_values(scribble_files[job.name]) if scribbles else None
        hints: dict[str, Any] = {"coarse": rough, "clicks": clicks, "scribbles": drawn, "box": corners}
        cuts: dict[str, Any] = {"regions": regions, "level": level, "superpixels": superpixels}
        result = pipeline(image, edges=supply.stored(job.name, image), **cuts, **hints)
        has_objects = result.hierarchy is None and superpixels is None

        def write() -> None:
            if suffix in WRITABLE_HIERARCHY_SUFFIXES:
                if result.hierarchy is None:
                    raise InputError(f"{job.output}: classes are no hierarchy; write .png, or pass --regions")
                write_hierarchy(job.output, result.hierarchy, record=record)
            else:
                write_labels(job.output, result.labels, palette, record=record)
            if pictures:
                write_image(pictures[job.name], label_picture(image, result.labels, tinted=has_objects))

        return write

    run_jobs("segments", jobs, work, scheduler, bounds)


def _read_coarse(path: Path) -> "tuple[np.ndarray, np.ndarray | None]":
    from crispflow.io.files import reading
    from crispflow.io.labels import VOC_PALETTE, load_labels, require_flat_colours
    from crispflow.types.label_coding import looks_soft

    with reading(path, "a coarse segmentation") as file:
        values, palette = load_labels(file)
        require_flat_colours(values, palette)
    return values, palette if values.ndim == 2 and not looks_soft(values) else VOC_PALETTE
