"""``crispflow edges``."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.options import (
    Detector,
    Device,
    Images,
    Output,
    Picture,
    Precision,
    Range,
    Scheduler,
    numbers,
    parse_range,
)


def edges(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    nms: Annotated[bool, typer.Option("--nms", help="Thin the map as the benchmarks do.")] = False,
    scales: Annotated[str, typer.Option(help="Average a learned detector over sizes, such as 0.5,1,2.")] = "1",
    mirror: Annotated[bool, typer.Option("--mirror", help="And over the mirrored image.")] = False,
    file_format: Annotated[
        str, typer.Option("--format", help="In an output folder: png, npy, or f32 for EpicFlow.")
    ] = "png",
    class_maps: Annotated[
        Path | None, typer.Option(help="Also write each class's map into class_001, ... of this folder.")
    ] = None,
    picture: Picture = None,
    sides: Annotated[Path | None, typer.Option(help="Also draw a CASENet's side activations, likewise.")] = None,
    intensity_range: Range = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find edges in images. Maps are bright on dark, at the size of their image."""
    from crispflow.cli.batches import run_jobs
    from crispflow.cli.inputs import EdgeSupply, protect_inputs
    from crispflow.cli.jobs import Job, beside, plan_jobs, require_folder
    from crispflow.io.class_edges import class_map_path, write_class_maps
    from crispflow.io.edge_maps import WRITABLE_EDGE_SUFFIXES, write_edges
    from crispflow.io.files import require_suffix
    from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
    from crispflow.ops import suppression
    from crispflow.pipelines.runner import StageRunner
    from crispflow.types import InputError
    from crispflow.viz.class_pictures import class_picture, sides_picture

    bounds = parse_range(intensity_range)
    jobs = plan_jobs(images, output, f".{file_format}")
    require_suffix(jobs[0].output, WRITABLE_EDGE_SUFFIXES, "an edge file")
    pictures, side_pictures = (beside(jobs, path, WRITABLE_IMAGE_SUFFIXES, ".png") for path in (picture, sides))
    views: dict[str, Any] = {"scales": numbers(scales, "--scales"), "mirror": mirror}
    supply = EdgeSupply(detector, [job.name for job in jobs], device, precision, **views)
    source: Any = supply.detector
    if (class_maps or sides) and not getattr(source, "class_names", ()):
        raise InputError(f"--class-maps and --sides need one detector with classes, such as casenet, not {detector}")
    outputs = [*(job.output for job in jobs), *pictures.values(), *side_pictures.values()]
    if class_maps:
        require_folder(class_maps)
        outputs += [class_map_path(class_maps, job.name, k + 1) for job in jobs for k in range(len(source.class_names))]
    protect_inputs([*(job.image for job in jobs), *supply.files.values()], outputs)
    record = {"detector": supply.identity, "nms": nms}

    def work(job: Job, image: Any) -> Callable[[], None]:
        found = StageRunner().edges(source, image, supply.stored(job.name, image))
        activations = source.sides(image) if sides else {}

        def write() -> None:
            write_edges(job.output, suppression.nms(found) if nms else found, record=record)
            if class_maps:
                write_class_maps(class_maps, job.name, found, record=record)
            if pictures:
                write_image(pictures[job.name], 1 - found.strength if found.classes is None else class_picture(found))
            if sides:
                write_image(side_pictures[job.name], sides_picture(activations))

        return write

    run_jobs("edges", jobs, work, scheduler, bounds)
