"""Every object of files and folders of images, with a table of their measurements."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crispflow.io.files import PathLike, require_suffix
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.labels import VOC_PALETTE, WRITABLE_LABEL_SUFFIXES, write_labels
from crispflow.io.measurements import add_measurements
from crispflow.io.outputs import claiming
from crispflow.ops.measuring import measure, require_pixel_size
from crispflow.pipelines.segmentation import SegmentationPipeline
from crispflow.runs.annotating import collecting, plan_output
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.images import Outcome, run_jobs
from crispflow.runs.jobs import Inputs, Job, beside
from crispflow.runs.options import RunOptions
from crispflow.types import InputError
from crispflow.types.instances import DEFAULT_CLASS, as_names
from crispflow.viz.region_pictures import objects_picture


def objects(
    images: Inputs,
    output: PathLike,
    pipeline: SegmentationPipeline,
    *,
    format: str = "png",
    min_area: float | None = None,
    max_area: float | None = None,
    drop_cut: bool = False,
    examples: Any = None,
    table: PathLike | None = None,
    pixel_size: float = 1.0,
    picture: PathLike | None = None,
    edges: PathLike | None = None,
    class_name: str | None = None,
    tolerance: float | None = None,
    fill_holes: bool = False,
    **options: Unpack[RunOptions],
) -> list[Outcome]:
    """Write each image's objects, as ``crispflow segment --objects`` does. Each outcome's result is its `measure`.

    The keywords that are not listed are those of `SegmentationPipeline.objects` and of `segment`.

    Args:
        format: ``png`` or ``npy`` for labels; ``coco``, ``coco-polygons``, ``labelme`` or ``yolo`` for a data set.
        table: a CSV file with a row for each object, and a column for its image. Later runs add their images to it.
        pixel_size: as in `measure`.
    """
    require_pixel_size(pixel_size)
    overwrite, (name,) = options.get("overwrite", False), as_names(class_name or DEFAULT_CLASS)
    jobs, writer = plan_output(images, output, format, tolerance, fill_holes, bool(class_name), overwrite)
    if examples is not None and len(jobs) > 1:
        raise InputError(f"examples are places in one image, but there are {len(jobs)}")
    if writer is None:
        require_suffix(jobs[0].output, WRITABLE_LABEL_SUFFIXES, "objects' labels")
    if table is not None:
        require_suffix(table, [".csv"], "a table")
    pictures = beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png")
    provider = EdgeProvider(pipeline.detector, [job.name for job in jobs], edges)
    pipeline = replace(pipeline, detector=provider.detector)
    choices: dict[str, Any] = {"min_area": min_area, "max_area": max_area, "drop_cut": drop_cut}
    record = {"detector": provider.identity_on(options.get("executor")), **options.get("record", {}), **choices}

    def outputs(job: Job) -> list[Path]:
        return ([] if writer else [job.output]) + ([pictures[job.name]] if pictures else [])

    def work(job: Job, image: np.ndarray) -> Callable[[], Any]:
        found = pipeline.objects(image, edges=provider.stored(job.name, image), examples=examples, **choices)

        def write() -> dict[str, np.ndarray]:
            if writer:
                annotate(
                    job, found if found.class_names and not class_name else replace(found, classes=name, class_names=())
                )
            else:
                # In VOC's colours, 255 would be void.
                palette = VOC_PALETTE if len(found) < 255 else None
                write_labels(job.output, found.labels, palette, record=record | {"detector": provider.identity})
            if pictures:
                write_image(pictures[job.name], objects_picture(image, found))
            return measure(found, job.image, pixel_size=pixel_size)

        return write

    read, known = list(provider.files.values()), getattr(provider.detector, "class_names", ())
    is_by_class = bool(known and not class_name)
    classes = known if is_by_class else [name]
    with claiming([Path(table)] if table else [], read, overwrite=overwrite):
        with collecting(writer, jobs, images, classes, record, provider.detector, is_by_class) as annotate:
            outcomes = run_jobs(jobs, work, outputs, read, options, detector=provider.detector)
        if table:
            add_measurements(Path(table), {each.image: each.result for each in outcomes if not each.error}, pixel_size)
    return outcomes
