"""``crispflow export``."""

from pathlib import Path
from typing import Annotated

import typer


def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file to write.")],
    detector: Annotated[str, typer.Option("--detector", "-d", help="A learned detector or its weights file.")] = "ced",
) -> None:
    """Write a detector as ONNX, with free batch, height and width."""
    from crispflow.edges.export import export_onnx
    from crispflow.edges.registry import weights_file

    export_onnx(weights_file(detector), output)
