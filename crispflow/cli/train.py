"""``crispflow train``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Device, Precision
from crispflow.cli.progress import progress


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The run's folder. Default: runs/RECIPE.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Train a model from a recipe. The same command resumes a run that was killed."""
    from crispflow.cli.jobs import require_folder
    from crispflow.training import run
    from crispflow.types.errors import printable

    if output:
        require_folder(output)
    with progress("training") as report:
        folder = output or Path("runs") / recipe.stem
        print(printable(str(run.train(recipe, folder, device=device, precision=precision, report=report))))
