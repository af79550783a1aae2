"""Segmentations for files and folders of images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from crispflow.io.arrays import write_npy
from crispflow.io.files import PathLike, require_suffix
from crispflow.io.hierarchies import WRITABLE_HIERARCHY_SUFFIXES, write_hierarchy
from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import VOC_PALETTE, WRITABLE_LABEL_SUFFIXES, mask_suffixes, write_labels
from crispflow.io.pairing import partners
from crispflow.pipelines.segmentation import SegmentationPipeline, SegmentationResult
from crispflow.runs.annotating import collecting, plan_output
from crispflow.runs.coarse_files import CoarseFiles
from crispflow.runs.edge_provider import EdgeProvider
from crispflow.runs.images import Outcome, run_jobs
from crispflow.runs.jobs import Inputs, Job, beside
from crispflow.runs.options import RunOptions
from crispflow.types import InputError
from crispflow.types.instances import DEFAULT_CLASS, Instances, as_names
from crispflow.types.label_coding import LabelCoding, Void
from crispflow.viz.region_pictures import label_picture


def segment(
    images: Inputs,
    output: PathLike,
    pipeline: SegmentationPipeline,
    *,
    format: str = "png",
    regions: int | None = None,
    level: float | None = None,
    superpixels: int | None = None,
    coarse: PathLike | None = None,
    instances: PathLike | None = None,
    soft: bool | None = None,
    logits: bool | None = None,
    void: Void = "auto",
    colours: PathLike | None = None,
    own_resolution: bool = False,
    framing: str | None = None,
    reach: float | None = None,
    clicks: Any = None,
    scribbles: PathLike | None = None,
    box: Any = None,
    picture: PathLike | None = None,
    scores: PathLike | None = None,
    edges: PathLike | None = None,
    class_names: Sequence[str] = (),
    tolerance: float | None = None,
    fill_holes: bool = False,
    **options: Unpack[RunOptions],
) -> list[Outcome]:
    """Write each image's labels, as ``crispflow segment`` does. A bad image does not stop the others.

    The keywords that are not listed are those of the pipeline's call. ``coarse``, ``instances`` and ``scribbles``
    name a file or a folder of them, and what their values mean is decided once for all.

    Args:
        images: files, or folders of them.
        output: a file for one image or for COCO's annotations, else a folder.
        format: ``png`` or ``npy`` for labels; ``npz`` or ``mat`` (``ucm2``) for the hierarchy; ``coco``,
            ``coco-polygons``, ``labelme`` or ``yolo`` for one annotated data set.
        void: the coarse label that becomes no annotation, as in `crispflow.eval.masks`.
        colours: what the colours of coarse labels and scribbles mean, as in `read_labels`.
        picture: a file or a folder for pictures of the results.
        scores: a file or a folder for ``(K, H, W)`` probabilities, as ``.npy``.
        edges: an edge map's file, or a folder of them, in place of the detector.
        class_names: in a data set, the class of all annotations, of each box, or of the labels from 1.
        tolerance: of a data set's polygons, in pixels.
        fill_holes: in a data set, fill each mask's holes.
    """
    classes, overwrite = as_names(class_names), options.get("overwrite", False)
    jobs, writer = plan_output(images, output, format, tolerance, fill_holes, bool(classes), overwrite)
    names = [job.name for job in jobs]
    is_pointed = any(hint is not None for hint in (clicks, scribbles, box, instances))
    if scores and not (is_pointed or coarse):
        raise InputError("--scores needs --coarse, --instances, clicks, scribbles or a box")
    has_tree = not (is_pointed or coarse or superpixels is not None)
    suffixes = WRITABLE_LABEL_SUFFIXES + (WRITABLE_HIERARCHY_SUFFIXES if has_tree else ())
    suffix = None if writer else require_suffix(jobs[0].output, suffixes, "a segmentation")
    pictures, score_files = (
        beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png"),
        beside(jobs, scores, [".npy"], ".npy"),
    )

    if coarse and instances:
        raise InputError("expected only one of: coarse, instances")
    keyword, rough_path = ("instances", instances) if instances else ("coarse", coarse)
    rough = CoarseFiles(rough_path, jobs, keyword, soft, logits, void, colours) if rough_path else None
    scribble_files = partners(scribbles, names, mask_suffixes(Path(scribbles)) if scribbles else ())
    drawn = LabelFiles.of(scribble_files.values(), "classes", colours, [job.image for job in jobs])
    drawn.require_jpeg_masks()
    provider = EdgeProvider(pipeline.detector, names, edges)
    pipeline = replace(pipeline, detector=provider.detector)
    record = {"detector": provider.identity_on(options.get("executor")), **options.get("record", {})}
    record |= {"edge_scale": pipeline.edge_scale, "max_size": pipeline.max_size, "reach": reach}
    call: dict[str, Any] = {
        "regions": regions,
        "level": level,
        "superpixels": superpixels,
        "clicks": clicks,
        "box": box,
    }
    call |= {"soft": soft, "logits": logits, "own_resolution": own_resolution, "framing": framing, "reach": reach}

    def outputs(job: Job) -> list[Path]:
        return ([] if writer else [job.output]) + [files[job.name] for files in (pictures, score_files) if files]

    def work(job: Job, image: np.ndarray) -> Callable[[], None]:
        given, palette = rough.read(job) if rough else ({}, VOC_PALETTE)
        given["scribbles"] = drawn.read(scribble_files[job.name], job.image) if scribbles else None
        result = pipeline(image, edges=provider.stored(job.name, image), **call | given)
        has_objects = result.hierarchy is None and superpixels is None

        def write() -> None:
            own_record = record | {"detector": provider.identity}
            if writer:
                annotate(job, _instances(result, classes, has_objects, is_pointed, rough.coding if rough else None))
            elif suffix not in WRITABLE_HIERARCHY_SUFFIXES:
                write_labels(job.output, result.labels, palette, record=own_record)
            elif result.hierarchy is None:
                raise InputError(f"{job.output}: classes are no hierarchy; write .png, or pass --regions")
            else:
                write_hierarchy(job.output, result.hierarchy, record=own_record)
            if scores and result.scores is not None:
                write_npy(score_files[job.name], result.scores)
            if pictures:
                write_image(pictures[job.name], label_picture(image, result.labels, tinted=has_objects))

        return write

    read = [*provider.files.values(), *scribble_files.values(), *(rough.files.values() if rough else ())]
    with collecting(
        writer, jobs, images, classes or ((DEFAULT_CLASS,) if is_pointed else ()), record, provider.detector
    ) as annotate:
        return run_jobs(jobs, work, outputs, read, options, detector=provider.detector)


def _instances(
    result: SegmentationResult, names: tuple[str, ...], has_objects: bool, is_pointed: bool, coding: LabelCoding | None
) -> Instances:
    """Every region, each object that was pointed at, or each class but the background, under the given names."""
    if not has_objects:
        if len(names) > 1:
            raise InputError(f"regions take one --class, got {len(names)}")
        return Instances(result.labels.astype(np.int32) + 1, names[0] if names else "region")
    if is_pointed:
        # The masks of several boxes may overlap, which their labels cannot show.
        return Instances(result.masks, names[0] if len(names) == 1 else names or None)
    if coding is None:
        return Instances(result.labels, class_names=names or result.edges.class_names, soft=False)
    labels = coding.objects(result.labels)
    return Instances(labels, class_names=names or [str(label + 1) for label in range(labels.max())], soft=False)
