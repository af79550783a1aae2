"""``crispflow export``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Overwrite


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    detector: Annotated[str, typer.Option("--detector", "-d", help="A learned detector or its weights file.")] = "ced",
    overwrite: Overwrite = False,
) -> None:
    """Write a detector as ONNX, with free batch, height and width."""
    from crispflow import runs

    runs.export(output, detector, overwrite=overwrite)
