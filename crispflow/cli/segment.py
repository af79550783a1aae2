"""``crispflow segment``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.label_options import Colours, Soft, Void, meaning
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
    numbers,
)

_SHOWN = 10


def segment(
    images: Images,
    output: Output,
    detector: Detector = "ced",
    regions: Annotated[int | None, typer.Option(help="So many regions.")] = None,
    level: Annotated[float | None, typer.Option(help="The regions between contours above this strength.")] = None,
    superpixels: Annotated[int | None, typer.Option(help="So many regions of about one size.")] = None,
    objects: Annotated[bool, typer.Option("--objects", help="Every object, without the ground.")] = False,
    min_area: Annotated[float | None, typer.Option(help="Leave out objects of fewer pixels.")] = None,
    max_area: Annotated[float | None, typer.Option(help="Leave out objects of more pixels.")] = None,
    drop_cut: Annotated[bool, typer.Option("--drop-cut", help="Leave out objects that touch the frame.")] = False,
    table: Annotated[
        Path | None, typer.Option(help="A CSV file of each object's measures, or of how a data set's changed.")
    ] = None,
    pixel_size: Annotated[float | None, typer.Option(help="A pixel's side, in the table's unit.")] = None,
    coarse: Annotated[
        Path | None,
        typer.Option(
            help="Labels, a soft mask, (K, h, w) .npy scores or a folder of them; or a COCO, LabelMe or YOLO set."
        ),
    ] = None,
    instances: Annotated[
        Path | None, typer.Option(help="(N, h, w) .npy masks or logits of an object each, to refine; or a folder.")
    ] = None,
    soft: Soft = None,
    logits: Annotated[
        bool | None, typer.Option(help="Scores are logits, or probabilities. Default: decided for the whole set.")
    ] = None,
    void: Void = None,
    colours: Colours = None,
    own_resolution: Annotated[
        bool, typer.Option("--own-resolution", help="The masks were not enlarged, though their outlines lie on a grid.")
    ] = False,
    framing: Annotated[
        str | None, typer.Option(help="For masks of another aspect than the image's: stretched, letterboxed or padded.")
    ] = None,
    reach: Annotated[float | None, typer.Option(help="Refine only within so many pixels of an outline.")] = None,
    click: Annotated[
        list[str] | None,
        typer.Option(help="X,Y on an object, or X,Y,0 beside it; with --objects, on an example. Repeatable."),
    ] = None,
    scribbles: Annotated[Path | None, typer.Option(help="Labels: 1 on the object, 2 on the background.")] = None,
    box: Annotated[list[str] | None, typer.Option(help="X0,Y0,X1,Y1 round an object. Repeat it for more.")] = None,
    preset: Annotated[
        str, typer.Option(help="default, fast (one scale), open, sam2 (needs the hub extra), propagation or voting.")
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
    snapper: Annotated[Path | None, typer.Option(help="Likewise, for masks at full size.")] = None,
    picker: Annotated[Path | None, typer.Option(help="Your own object picker from `crispflow train`.")] = None,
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
    """Cut images into regions, find every object, refine a coarse segmentation, or cut out one object."""
    from dataclasses import replace

    from crispflow import runs
    from crispflow.cli.running import open_edges, running, stage_options
    from crispflow.pipelines.segmentation import LearnedPicker, LearnedRefiner, SegmentationPipeline
    from crispflow.runs.data_set_runs import holds_objects
    from crispflow.types import InputError

    others = (regions, level, superpixels, instances, soft, logits, void, colours, framing, scribbles, box, scores)
    is_data_set = coarse is not None and holds_objects(coarse, images)
    if is_data_set and (
        any((objects, click, class_names, picture, fill_holes, own_resolution, file_format != "png", pixel_size))
        or any(each is not None for each in others)
    ):
        raise InputError("a data set keeps its own format and classes, and takes only --table, --reach and --tolerance")
    others += (coarse, reach)  # type: ignore[assignment]
    if objects and (own_resolution or len(class_names or ()) > 1 or any(each is not None for each in others)):
        raise InputError("--objects takes one --class, and none of the options for regions, coarse masks or boxes")
    if not objects and (drop_cut or any(each is not None for each in (min_area, max_area, pixel_size))):
        raise InputError("--min-area, --max-area, --drop-cut and --pixel-size need --objects")
    if table and not (objects or is_data_set):
        raise InputError("a --table would need --objects, or a data set as --coarse")
    clicks = [numbers(each, "--click") for each in click] if click else None
    if objects and any(len(each) != 2 for each in clicks or ()):
        raise InputError("with --objects, each --click is X,Y on an example of what to keep")
    if pixel_size is not None and table is None:
        raise InputError("--pixel-size is the unit of --table; --min-area and --max-area are in pixels")
    source, maps = open_edges(
        detector, edges, device=device, precision=precision, remote=bool(scheduler), detail=detail
    )
    stages: dict[str, Any] = {}
    if refiner or snapper:
        files = {"weights": refiner, "snapper": snapper}
        usual = LearnedRefiner(weights=None) if preset == "open" else LearnedRefiner()
        stages["refine"] = replace(usual, **{name: file for name, file in files.items() if file})  # type: ignore[arg-type]
    stages |= {"pick": LearnedPicker(picker)} if picker else {}
    pipeline = SegmentationPipeline.from_preset(
        preset, source, **stage_options(edge_scale, max_size, device, precision), **stages
    )
    with running("segments", overwrite, scheduler, intensity_range) as options:
        options["record"] = {"preset": preset} | {name: stage.model.checksum for name, stage in stages.items()}
        if coarse and is_data_set:
            choices: dict[str, Any] = {"table": table, "reach": reach, "tolerance": tolerance, "edges": maps}
            return _show_changes(runs.refine_annotations(images, coarse, output, pipeline, **choices, **options))
        common: dict[str, Any] = {"format": file_format, "picture": picture, "edges": maps, **options}
        common |= {"tolerance": tolerance, "fill_holes": fill_holes}
        if objects:
            common |= {"min_area": min_area, "max_area": max_area, "drop_cut": drop_cut, "examples": clicks}
            common |= {"table": table, "pixel_size": 1.0 if pixel_size is None else pixel_size}
            outcomes = runs.objects(
                images, output, pipeline, class_name=class_names[0] if class_names else None, **common
            )
            counts = [f"{each.image}: {len(each.result['label'])}" for each in outcomes if not each.error]
            return typer.echo("\n".join(counts).encode(errors="backslashreplace"))
        runs.segment(
            images,
            output,
            pipeline,
            regions=regions,
            level=level,
            superpixels=superpixels,
            coarse=coarse,
            instances=instances,
            logits=logits,
            **meaning(void, soft, colours),
            own_resolution=own_resolution,
            framing=framing,
            reach=reach,
            clicks=clicks,
            scribbles=scribbles,
            box=[numbers(each, "--box") for each in box] if box else None,
            scores=scores,
            class_names=class_names or (),
            **common,
        )


def _show_changes(outcomes: list[Any]) -> None:
    from crispflow.eval.scores import table
    from crispflow.runs.data_set_runs import most_changed

    rows = most_changed(outcomes)
    changed = [row for row in rows if row["iou"] < 1 or row["was_box"]]
    lines = [f"{len(changed)} of {len(rows)} objects changed" + "; most of all:" * bool(changed)]
    lines += [table(changed[:_SHOWN])] if changed else []
    typer.echo("\n".join(lines).encode(errors="backslashreplace"))
