"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DETECTOR_HELP = "A name, a weights file, module:function, or a folder of maps."

Detector = Annotated[str, typer.Option("--detector", "-d", help=DETECTOR_HELP)]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16.")]
Edges = Annotated[Path | None, typer.Option(help="Your own edge map, in place of the detector.")]
Images = Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="A file for one image, else a folder.")]
Picture = Annotated[Path | None, typer.Option(help="Also draw the result: a file for one image, else a folder.")]
Scheduler = Annotated[
    str | None, typer.Option(help="Run on the workers of this Dask scheduler, which must see the same files.")
]
EdgeScale = Annotated[float | None, typer.Option(help="Multiplies the edges. Default: from each map's own statistics.")]


def numbers(text: str, flag: str) -> list[float]:
    """The numbers of an option such as ``--box 10,20,30,40``."""
    from crispflow.types import InputError

    try:
        return [float(part) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"expected {flag} as numbers with commas between them, got {text!r}") from error
