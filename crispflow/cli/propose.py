"""``crispflow propose``."""

from collections.abc import Callable
from typing import Annotated, Any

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
    parse_range,
)


def propose(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    preset: Annotated[str, typer.Option(help="mcg, scg (one scale), or accurate (needs the hub extra).")] = "mcg",
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", help="The most proposals an image. Default: 3000, or 100 in a data set."),
    ] = None,
    file_format: Annotated[
        str,
        typer.Option("--format", help=f"A file an image: npz, json (COCO), mat (MCG) or csv (boxes). {FORMATS_HELP}"),
    ] = "npz",
    tolerance: Tolerance = None,
    fill_holes: FillHoles = False,
    class_name: Annotated[str | None, typer.Option("--class", help="The class of all annotations.")] = None,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Rank and choose proposals by their boxes, not their masks.")
    ] = False,
    picture: Picture = None,
    ranker: Annotated[str | None, typer.Option(help="Your own weights from `crispflow train`.")] = None,
    edges: Edges = None,
    edge_scale: EdgeScale = None,
    max_size: WorkingSize = None,
    detail: Detail = None,
    intensity_range: Range = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Propose object masks, best first. The picture is a contact sheet of the best."""
    from dataclasses import replace

    from crispflow.cli.batches import run_jobs
    from crispflow.cli.inputs import EdgeProvider, protect_inputs
    from crispflow.cli.jobs import Job, beside
    from crispflow.io.files import require_suffix
    from crispflow.io.images import WRITABLE_IMAGE_SUFFIXES, write_image
    from crispflow.io.proposals import WRITABLE_PROPOSAL_SUFFIXES, write_proposals
    from crispflow.ops.resizing import require_max_size
    from crispflow.pipelines.proposals import (
        CoverageDiversifier,
        Dinov2Embedder,
        LearnedRanker,
        ProposalPipeline,
        TupleGrouper,
    )
    from crispflow.pipelines.working_size import MaxSize
    from crispflow.types.instances import Instances, as_names
    from crispflow.viz.region_pictures import contact_sheet

    bounds = parse_range(intensity_range)
    size: MaxSize = "auto" if max_size is None else require_max_size(max_size)
    class_name = None if class_name is None else as_names(class_name)[0]
    jobs, writer = plan_output(images, output, file_format, tolerance, fill_holes, class_name is not None)
    if writer is None:
        require_suffix(jobs[0].output, WRITABLE_PROPOSAL_SUFFIXES, "a proposals file")
    if count is None:
        count = 100 if writer else 3000
    pictures = beside(jobs, picture, WRITABLE_IMAGE_SUFFIXES, ".png")
    diversify = CoverageDiversifier(count)
    pipeline = ProposalPipeline.from_preset(preset, None, edge_scale=edge_scale, max_size=size, diversify=diversify)
    placement = {"device": device, "precision": "auto" if precision == "int8" else precision}
    rank = LearnedRanker(ranker or preset, boxes=boxes, device=placement["device"], precision=placement["precision"])
    embed = pipeline.embed and Dinov2Embedder(**placement)
    provider = EdgeProvider(
        detector, [job.name for job in jobs], device, precision, edges, remote=bool(scheduler), detail=detail
    )
    pipeline = replace(pipeline, detector=provider.detector, embed=embed, group=TupleGrouper(rank.weights), rank=rank)
    pipeline = pipeline.for_boxes(count) if boxes else pipeline
    record = {
        "detector": provider.identity_on(scheduler),
        "preset": preset,
        "ranker": rank.settings,
        "edge_scale": edge_scale,
    }
    record["max_size"] = pipeline.max_size
    protect_inputs(
        [*(job.image for job in jobs), *provider.files.values()], [*written_files(jobs, writer), *pictures.values()]
    )

    def work(job: Job, image: Any) -> Callable[[], None]:
        found = pipeline(image, edges=provider.stored(job.name, image)).proposals

        def write() -> None:
            if writer:
                annotate(job, Instances(found, class_name))
            else:
                write_proposals(
                    job.output, found, image_id=job.image.stem, record=record | {"detector": provider.identity}
                )
            if pictures:
                write_image(pictures[job.name], contact_sheet(image, found))

        return write

    with collecting(writer, jobs, images, record) as annotate:
        run_jobs("proposals", jobs, work, scheduler, bounds, detector=provider.detector)
