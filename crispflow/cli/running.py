"""What the commands share to turn their options into those of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from crispflow.cli.messages import say
from crispflow.cli.options import parse_range
from crispflow.cli.progress import progress

if TYPE_CHECKING:
    from crispflow.edges.detector import Detector
    from crispflow.runs.options import RunOptions


def open_edges(spec: str, edges: Path | None = None, **options: Any) -> "tuple[Detector | None, Path | None]":
    """The detector that ``--detector`` names, or else the maps that it or ``--edges`` names.

    The options are `load_detector`'s. With ``remote``, a cluster's workers will resolve the device for themselves.
    """
    from crispflow.edges.sources import open_source
    from crispflow.types import InputError

    if edges and any(value is not None for name, value in options.items() if name in ("detail", "max_size")):
        raise InputError("--edges takes the detector's place, so the detector's options do not apply")
    source = edges or open_source(spec, **options)
    return (None, source) if isinstance(source, Path) else (source, None)


def stage_options(edge_scale: float | None, max_size: int | None, device: str, precision: str) -> dict[str, Any]:
    """The options that every pipeline takes, less those that are left to it. Only detectors have int8."""
    from crispflow.ops.resizing import require_max_size

    options = {"edge_scale": edge_scale, "device": device, "precision": "auto" if precision == "int8" else precision}
    return options if max_size is None else options | {"max_size": require_max_size(max_size)}


@contextmanager
def running(title: str, overwrite: bool, scheduler: str | None, intensity_range: str | None) -> "Iterator[RunOptions]":
    """Yield the options of a run over images. Each image's error is shown, and any makes the exit status 2."""
    from crispflow.cli.cluster import connected

    errors: list[Exception] = []

    def show(error: Exception) -> None:
        say("error", error)
        errors.append(error)

    bounds = parse_range(intensity_range)
    with connected(scheduler) as cluster, progress(title) as report:
        yield {
            "overwrite": overwrite,
            "intensity_range": bounds,
            "executor": cluster,
            "progress": report,
            "on_error": show,
        }
    if errors:
        raise typer.Exit(2)
