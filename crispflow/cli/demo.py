"""``crispflow demo``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Detector, Device, Overwrite, Precision


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")] = Path("demo"),
    detector: Detector = "ced",
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Run every pipeline on scikit-image's sample photographs. Nothing is downloaded."""
    from crispflow import runs
    from crispflow.edges.sources import open_detector

    figures = runs.demo(output, open_detector(detector, device=device, precision=precision), overwrite=overwrite)
    flow, (before, after) = figures["flow"], figures["segmentation"].values()
    print(f"flow on the motorcycle pair: AEE {flow['aee']:.2f} px, Fl {100 * flow['fl']:.1f} %")
    print(f"proposals on the astronaut: {figures['proposals']['count']} masks")
    print(f"the cup's mask, shrunk and refined: Jaccard with itself {before:.3f} before, {after:.3f} after")
    print(f"The pictures and scores.json are in {output}")
