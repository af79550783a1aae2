"""Proposals for files and folders of images."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Unpack

import numpy as np

from crispflow.io.annotations import FORMATS
from crispflow.io.files import PathLike, require_suffix
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.proposals import WRITABLE_PROPOSAL_SUFFIXES, write_proposals
from crispflow.pipelines.proposals import ProposalPipeline
from crispflow.runs.annotating import collecting, plan_output
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.images import Outcome, run_jobs
from crispflow.runs.jobs import Inputs, Job, beside
from crispflow.runs.options import RunOptions
from crispflow.types import InputError
from crispflow.types.instances import Instances, as_names
from crispflow.viz.region_pictures import contact_sheet


def propose(
    images: Inputs,
    output: PathLike,
    pipeline: ProposalPipeline,
    *,
    format: str = "npz",
    count: int | None = None,
    picture: PathLike | None = None,
    edges: PathLike | None = None,
    class_name: str | None = None,
    tolerance: float | None = None,
    fill_holes: bool = False,
    **options: Unpack[RunOptions],
) -> list[Outcome]:
    """Write each image's proposals, best first, as ``crispflow propose`` does. A bad image does not stop the others.

    Args:
        images: files, or folders of them.
        output: a file for one image or for COCO's annotations, else a folder.
        pipeline: one from `ProposalPipeline.for_boxes` suits ``csv``.
        format: ``npz``, ``json`` (COCO's results), ``mat`` (MCG) or ``csv`` (boxes) for a file an image; ``coco``,
            ``coco-polygons``, ``labelme`` or ``yolo`` for one annotated data set.
        count: the most proposals an image. By default all that the pipeline gives, or 100 in a data set.
        picture: a file or a folder for contact sheets of the best.
        edges: an edge map's file, or a folder of them, in place of the detector.
        class_name: in a data set, the class of all annotations.
        tolerance: of a data set's polygons, in pixels.
        fill_holes: in a data set, fill each mask's holes.
    """
    count = written_count(count, format)
    named = () if class_name is None else as_names(class_name)
    jobs, writer = plan_output(
        images, output, format, tolerance, fill_holes, bool(named), options.get("overwrite", False)
    )
    if writer is None:
        require_suffix(jobs[0].output, WRITABLE_PROPOSAL_SUFFIXES, "a proposals file")
    pictures = beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png")
    provider = EdgeProvider(pipeline.detector, [job.name for job in jobs], edges)
    pipeline = replace(pipeline, detector=provider.detector)
    ranker = getattr(pipeline.rank, "settings", {"name": type(pipeline.rank).__name__})
    record = {
        "detector": provider.identity_on(options.get("executor")),
        **options.get("record", {}),
        "ranker": ranker | {"boxes": True} if pipeline.boxes else ranker,
        "edge_scale": pipeline.edge_scale,
        "max_size": pipeline.max_size,
    }

    def outputs(job: Job) -> list[Path]:
        return ([] if writer else [job.output]) + ([pictures[job.name]] if pictures else [])

    def work(job: Job, image: np.ndarray) -> Callable[[], None]:
        found = pipeline(image, edges=provider.stored(job.name, image)).proposals[:count]

        def write() -> None:
            if writer:
                annotate(job, Instances(found, named[0] if named else None))
            else:
                own_record = record | {"detector": provider.identity}
                write_proposals(job.output, found, image_id=job.image.stem, record=own_record)
            if pictures:
                write_image(pictures[job.name], contact_sheet(image, found))

        return write

    classes = named or getattr(provider.detector, "class_names", None) or ("object",)
    with collecting(writer, jobs, images, classes, record, provider.detector) as annotate:
        return run_jobs(jobs, work, outputs, provider.files.values(), options, detector=provider.detector)


def written_count(count: int | None, format: str) -> int | None:
    """The most proposals to write for an image, or None for all. Nobody would review thousands of annotations."""
    if count is not None and not (isinstance(count, Integral) and count > 0):
        raise InputError(f"expected a count of 1 or more, got {count!r}")
    return 100 if count is None and format in FORMATS else count
