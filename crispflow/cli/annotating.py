"""What ``propose`` and ``segment`` share to write their masks as one annotated data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from crispflow.cli.jobs import Job
    from crispflow.io.annotations import AnnotationWriter

FORMATS_HELP = "All images as one data set: coco, coco-polygons, labelme or yolo."
Tolerance = Annotated[
    float | None, typer.Option(help="Polygon simplification, in pixels. Default: 1, or less on small masks.")
]
FillHoles = Annotated[bool, typer.Option("--fill-holes", help="In annotations, fill each mask's holes.")]


def plan_output(
    images: Sequence[Path], output: Path, file_format: str, tolerance: float | None, fill_holes: bool, is_named: bool
) -> "tuple[list[Job], AnnotationWriter | None]":
    """Plan the jobs, and the writer of an annotation format. ``is_named`` says whether ``--class`` was given."""
    from crispflow.cli.jobs import plan_jobs, require_folder
    from crispflow.io.annotations import FORMATS, AnnotationWriter
    from crispflow.types import InputError

    if file_format not in FORMATS:
        if suggestions := get_close_matches(file_format.lower(), FORMATS, n=1):
            raise InputError(f"unknown format {file_format!r}; did you mean {suggestions[0]!r}?")
        if tolerance is not None or fill_holes or is_named:
            raise InputError(f"--tolerance, --fill-holes and --class need a --format of {', '.join(FORMATS)}")
        return plan_jobs(images, output, f".{file_format}"), None
    writer = AnnotationWriter(output, file_format, tolerance, fill_holes)
    is_one_file = writer.file == output
    if not is_one_file:
        require_folder(output)
    # Only the jobs' names and images count, and they are planned as for a folder.
    jobs = plan_jobs(images, output / "all" if is_one_file else output, "")
    writer.check([job.image for job in jobs], _root(images))
    return [replace(job, output=output) for job in jobs], writer


def written_files(jobs: "Sequence[Job]", writer: "AnnotationWriter | None") -> list[Path | None]:
    """The files that will be written, to check that none is an input."""
    return [writer.file] if writer else [job.output for job in jobs]


@contextmanager
def collecting(
    writer: "AnnotationWriter | None", jobs: "Sequence[Job]", images: Sequence[Path], record: Mapping[str, Any]
) -> "Iterator[Callable[[Job, Any], None]]":
    """Yield ``add(job, masks)``. All masks added are written as one data set on exit, even if some failed."""
    if writer is None:
        yield lambda job, masks: None
        return
    with writer.adding([job.image for job in jobs], _root(images), record=record) as add:
        yield lambda job, masks: add(job.image, masks)


def _root(images: Sequence[Path]) -> Path:
    from crispflow.io.annotations import common_folder

    return common_folder([path if path.is_dir() else path.parent for path in images])
