"""``crispflow demo``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.options import Detector, Device, Precision


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")] = Path("demo"),
    detector: Detector = "ced",
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Run every pipeline on scikit-image's sample photographs. Nothing is downloaded."""
    import json

    from crispflow.cli import demo_jobs
    from crispflow.cli.inputs import EdgeProvider
    from crispflow.cli.jobs import require_folder
    from crispflow.io.files import write_text
    from crispflow.types import InputError

    require_folder(output)
    provider = EdgeProvider(detector, [], device, precision)
    if provider.detector is None:
        raise InputError(f"{detector}: the demo needs a detector, not a folder of maps")
    jobs = (demo_jobs.flow, demo_jobs.proposals, demo_jobs.segmentation)
    scores = {"detector": provider.identity} | {job.__name__: job(provider, output) for job in jobs}
    write_text(output / "scores.json", json.dumps(scores, indent=1))
    print(f"The pictures and scores.json are in {output}")
