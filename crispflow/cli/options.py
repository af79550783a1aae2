"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Detector = Annotated[
    str,
    typer.Option("--detector", "-d", help="A name, a weights file, module:function, or a folder of maps."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16.")]
Edges = Annotated[Path | None, typer.Option(help="Your own edge map, in place of the detector.")]
Images = Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="A file for one image, else a folder.")]
