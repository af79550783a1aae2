"""Options that several commands share."""

from typing import Annotated

import typer

Detector = Annotated[
    str,
    typer.Option("--detector", "-d", help="A name, a weights file, module:function, or a folder of maps."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16.")]
