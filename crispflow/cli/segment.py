"""``crispflow segment``."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crispflow.cli.annotating import FORMATS_HELP, FillHoles, Tolerance, collecting, plan_output, written_files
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

    from crispflow.pipelines.segmentation import SegmentationResult
    from crispflow.types.instances import Instances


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
    instances: Annotated[
        Path | None, typer.Option(help="(N, h, w) .npy masks or logits of an object each, to refine; or a folder.")
    ] = None,
    reach: Annotated[float | None, typer.Option(help="Refine only within so many pixels of an outline.")] = None,
    click: Annotated[list[str] | None, typer.Option(help="X,Y on an object, or X,Y,0 beside it. Repeatable.")] = None,
    scribbles: Annotated[Path | None, typer.Option(help="Labels: 1 on the object, 2 on the background.")] = None,
    box: Annotated[list[str] | None, typer.Option(help="X0,Y0,X1,Y1 round an object. Repeat it for more.")] = None,
    preset: Annotated[
        str, typer.Option(help="default, fast (one scale), sam2 (objects; needs the hub extra), propagation or voting.")
    ] = "default",
    file_format: Annotated[
        str,
        typer.Option(
            "--format", help=f"A file an image: png or npy; the hierarchy as mat (ucm2) or npz. {FORMATS_HELP}"
        ),
    ] = "png",
    tolerance: Tolerance = None,
    fill_holes: FillHoles = False,
    class_names: Annotated[
        list[str] | None,
        typer.Option("--class", help="The annotations' class. Repeat it for each box, or for the labels from 1."),
    ] = None,
    picture: Picture = None,
    scores: Annotated[Path | None, typer.Option(help="Also write (K, H, W) probabilities: .npy, or a folder.")] = None,
    refiner: Annotated[Path | None, typer.Option(help="Your own refiner from `crispflow train`.")] = None,
    picker: Annotated[Path | None, typer.Option(help="Your own object picker from `crispflow train`.")] = None,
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
    import numpy as np

    from crispflow.cli.batches import run_jobs
    from crispflow.cli.inputs import EdgeProvider, partners, protect_inputs
    from crispflow.cli.jobs import Job, beside
    from crispflow.io.files import atomic, require_suffix
    from crispflow.io.hierarchies import WRITABLE_HIERARCHY_SUFFIXES, write_hierarchy
    from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
    from crispflow.io.labels import VOC_PALETTE, WRITABLE_LABEL_SUFFIXES, mask_suffixes, read_class_values, write_labels
    from crispflow.ops.resizing import require_max_size
    from crispflow.pipelines.segmentation import LearnedPicker, LearnedRefiner, SegmentationPipeline
    from crispflow.pipelines.working_size import MaxSize
    from crispflow.types import InputError
    from crispflow.types.instances import as_names
    from crispflow.viz.region_pictures import label_picture

    bounds = parse_range(intensity_range)
    size: MaxSize = "auto" if max_size is None else require_max_size(max_size)
    classes = as_names(class_names or ())
    jobs, writer = plan_output(images, output, file_format, tolerance, fill_holes, bool(classes))
    names, is_hinted = [job.name for job in jobs], any((coarse, instances, click, scribbles, box))
    suffixes = WRITABLE_LABEL_SUFFIXES + (() if is_hinted or superpixels is not None else WRITABLE_HIERARCHY_SUFFIXES)
    suffix = None if writer else require_suffix(jobs[0].output, suffixes, "a segmentation")
    pictures = beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png")
    score_files = beside(jobs, scores, (".npy",), ".npy")
    if scores and not is_hinted:
        raise InputError("--scores needs --coarse, --instances, clicks, scribbles or a box")
    clicks = [numbers(each, "--click") for each in click] if click else None
    corners = [numbers(each, "--box") for each in box] if box else None
    instance_files = partners(instances, names, (".npy",))
    coarse_files, scribble_files = (partners(path, names, mask_suffixes(path)) for path in (coarse, scribbles))
    provider = EdgeProvider(detector, names, device, precision, edges, remote=bool(scheduler), detail=detail)
    stages: dict[str, Any] = {"refine": LearnedRefiner(refiner)} if refiner else {}
    stages |= {"pick": LearnedPicker(picker)} if picker else {}
    settings: dict[str, Any] = {"edge_scale": edge_scale, "max_size": size, "device": device}
    pipeline = SegmentationPipeline.from_preset(preset, provider.detector, **settings, **stages)
    record = {"detector": provider.identity_on(scheduler), "preset": preset, "edge_scale": edge_scale}
    record |= {"max_size": size, "reach": reach, **{name: stage.model.checksum for name, stage in stages.items()}}
    read = [path for files in (provider.files, coarse_files, instance_files, scribble_files) for path in files.values()]
    protect_inputs(
        [*(job.image for job in jobs), *read], [*written_files(jobs, writer), *pictures.values(), *score_files.values()]
    )

    def work(job: Job, image: Any) -> Callable[[], None]:
        rough, palette = _read_coarse(coarse_files[job.name]) if coarse else (None, VOC_PALETTE)
        drawn = read_class_values(scribble_files[job.name]) if scribbles else None
        hints: dict[str, Any] = {"coarse": rough, "clicks": clicks, "scribbles": drawn, "box": corners}
        hints |= {"instances": _read_coarse(instance_files[job.name])[0] if instances else None, "reach": reach}
        cuts: dict[str, Any] = {"regions": regions, "level": level, "superpixels": superpixels}
        result = pipeline(image, edges=provider.stored(job.name, image), **cuts, **hints)
        has_objects = result.hierarchy is None and superpixels is None

        def write() -> None:
            if writer:
                is_pointed = any((click, scribbles, box, instances))
                annotate(job, _instances(result, classes, has_objects, is_pointed, coarse is not None))
            elif suffix in WRITABLE_HIERARCHY_SUFFIXES:
                if result.hierarchy is None:
                    raise InputError(f"{job.output}: classes are no hierarchy; write .png, or pass --regions")
                write_hierarchy(job.output, result.hierarchy, record=record | {"detector": provider.identity})
            else:
                write_labels(job.output, result.labels, palette, record=record | {"detector": provider.identity})
            if scores and result.scores is not None:
                with atomic(score_files[job.name]) as partial, partial.open("wb") as stream:
                    np.save(stream, result.scores)
            if pictures:
                write_image(pictures[job.name], label_picture(image, result.labels, tinted=has_objects))

        return write

    with collecting(writer, jobs, images, record) as annotate:
        run_jobs("segments", jobs, work, scheduler, bounds, detector=provider.detector)


def _instances(
    result: "SegmentationResult", names: tuple[str, ...], has_objects: bool, is_pointed: bool, is_refined: bool
) -> "Instances":
    """Every region, each object that was pointed at, or each class but the background, under the ``--class`` names."""
    from crispflow.types import InputError
    from crispflow.types.instances import Instances

    if not has_objects:
        if len(names) > 1:
            raise InputError(f"regions take one --class, got {len(names)}")
        return Instances(result.labels + 1, names[0] if names else "region")
    if is_pointed:
        # The masks of several boxes may overlap, which their labels cannot show.
        return Instances(result.masks, names[0] if len(names) == 1 else names or None)
    if names or not is_refined:
        return Instances(result.labels, class_names=names or result.edges.class_names)
    labels = Instances(result.labels).masks
    return Instances(labels, class_names=[str(label) for label in range(1, int(labels.max()) + 1)])


def _read_coarse(path: Path) -> "tuple[np.ndarray, np.ndarray | None]":
    from crispflow.io.files import reading
    from crispflow.io.labels import VOC_PALETTE, load_labels, require_flat_colours
    from crispflow.types.label_coding import looks_soft

    with reading(path, "a coarse segmentation") as file:
        values, palette = load_labels(file)
        require_flat_colours(values, palette)
    return values, palette if values.ndim == 2 and not looks_soft(values) else VOC_PALETTE
