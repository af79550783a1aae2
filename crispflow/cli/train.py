"""``crispflow train``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Device, Overwrite, Precision
from crispflow.cli.progress import progress


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. Default: runs/RECIPE.")
    ] = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a model from a recipe. The same command resumes a run that was killed."""
    import crispflow as cf
    from crispflow.types.errors import printable

    with progress("training") as report:
        weights = cf.train(recipe, output, overwrite=overwrite, device=device, precision=precision, report=report)
    print(printable(str(weights)))
