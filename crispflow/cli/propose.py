"""``crispflow propose``."""

from typing import Annotated

import typer

from crispflow.cli.options import (
    FORMATS_HELP,
    Detail,
    Detector,
    Device,
    Edges,
    EdgeScale,
    FillHoles,
    Images,
    Output,
    Overwrite,
    Picture,
    Precision,
    Range,
    Scheduler,
    Tolerance,
    WorkingSize,
)


def propose(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    preset: Annotated[str, typer.Option(help="mcg, scg (one scale), open, or accurate (needs the hub extra).")] = "mcg",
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
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Propose object masks, best first. The picture is a contact sheet of the best."""
    from crispflow.cli.running import open_edges, running, stage_options
    from crispflow.pipelines.proposals import CoverageDiversifier, LearnedRanker, ProposalPipeline, TupleGrouper
    from crispflow.runs import proposal_runs

    most = proposal_runs.written_count(count, file_format) or CoverageDiversifier.count
    source, maps = open_edges(
        detector, edges, device=device, precision=precision, remote=bool(scheduler), detail=detail
    )
    pipeline = ProposalPipeline.from_preset(
        preset,
        source,
        diversify=CoverageDiversifier(most),
        **stage_options(edge_scale, max_size, device, precision),
        **({"group": TupleGrouper(ranker), "rank": LearnedRanker(ranker)} if ranker else {}),
    )
    with running("proposals", overwrite, scheduler, intensity_range) as options:
        options["record"] = {"preset": preset}
        proposal_runs.propose(
            images,
            output,
            pipeline.for_boxes(most) if boxes else pipeline,
            format=file_format,
            count=count,
            picture=picture,
            edges=maps,
            class_name=class_name,
            tolerance=tolerance,
            fill_holes=fill_holes,
            **options,
        )
