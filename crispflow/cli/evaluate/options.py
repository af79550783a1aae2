"""Options that the ``eval`` commands share."""

from pathlib import Path
from typing import Annotated

import typer

Predictions = Annotated[Path, typer.Argument(help="A file, or a folder of them.")]
Truth = Annotated[
    Path, typer.Argument(help="Ground truth: a file, a plain folder, or a data set in its official layout.")
]
Json = Annotated[bool, typer.Option("--json", help="Print everything, protocol included, as JSON.")]
PerImage = Annotated[bool, typer.Option("--per-image", help="Also print a row for each image.")]
Subset = Annotated[bool, typer.Option("--subset", help="Score only the items that have a prediction.")]
Split = Annotated[str | None, typer.Option(help="A data set's split. Default: the one that the predictions fit.")]
Void = Annotated[
    int | None,
    typer.Option(help="The ground-truth label to ignore; -1 for none. Default: 255, unless it is a mask's white."),
]
Thresholds = Annotated[int, typer.Option(help="The number of thresholds, evenly spaced between 0 and 1.")]
Plot = Annotated[Path | None, typer.Option(help="Draw the curve into this .png, .pdf or .svg file.")]
