"""``crispflow label``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Detail, Device, Precision, Range, WorkingSize, parse_range


def label(
    images: Annotated[list[Path], typer.Argument(help="Image files, folders of them, or one video.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The data set's folder or file. It may exist.")],
    detector: Annotated[
        str, typer.Option("--detector", "-d", help="A name, a weights file or module:function.")
    ] = "ced",
    preset: Annotated[str, typer.Option(help="default, open, or sam2 (needs the hub extra).")] = "default",
    file_format: Annotated[
        str | None,
        typer.Option("--format", help="coco, coco-polygons, labelme or yolo. Default: the set's own, or coco."),
    ] = None,
    class_names: Annotated[list[str] | None, typer.Option("--class", help="A class to offer. Repeatable.")] = None,
    port: Annotated[int, typer.Option(help="Default: a free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, or only print its link.")] = True,
    max_size: WorkingSize = None,
    detail: Detail = None,
    intensity_range: Range = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Label objects in the browser, by clicks, boxes and a brush. Every change is saved at once."""
    import sys

    from crispflow.cli.running import open_edges, stage_options
    from crispflow.labelling.serving import label
    from crispflow.pipelines.segmentation import SegmentationPipeline

    def announce(link: str) -> None:
        print(link, flush=True)
        print("The page is at this link, until you press Ctrl-C.", file=sys.stderr)

    loaded, _ = open_edges(detector, device=device, precision=precision, detail=detail)
    label(
        images,
        output,
        SegmentationPipeline.from_preset(preset, loaded, **stage_options(None, max_size, device, precision)),
        format=file_format,
        class_names=class_names or (),
        intensity_range=parse_range(intensity_range),
        port=port,
        browser=browser,
        announce=announce,
    )
