"""What the runs of proposals and of segmentations share to write their masks as one annotated data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from crispflow.io.annotations import FORMATS, AnnotationWriter, common_folder
from crispflow.io.files import PathLike
from crispflow.io.outputs import require_folder
from crispflow.runs.jobs import Inputs, Job, as_paths, named_images, plan_jobs
from crispflow.types import InputError


def plan_output(
    images: Inputs,
    output: PathLike,
    format: str,
    tolerance: float | None,
    fill_holes: bool,
    is_named: bool,
    overwrite: bool,
) -> tuple[list[Job], AnnotationWriter | None]:
    """The jobs, and a writer if ``format`` is a data set's, not a suffix. ``is_named`` says that classes were given."""
    output = Path(output)
    if format not in FORMATS:
        if suggestions := get_close_matches(format.lower(), FORMATS, n=1):
            raise InputError(f"unknown format {format!r}; did you mean {suggestions[0]!r}?")
        if tolerance is not None or fill_holes or is_named:
            raise InputError(f"--tolerance, --fill-holes and --class need a --format of {', '.join(FORMATS)}")
        return plan_jobs(images, output, f".{format}"), None
    writer = AnnotationWriter(output, format, tolerance, fill_holes, overwrite)
    if writer.file != output:
        require_folder(output)
    return [Job(name, image, output) for image, name in named_images(images, output).items()], writer


@contextmanager
def collecting(
    writer: AnnotationWriter | None,
    jobs: Sequence[Job],
    images: Inputs,
    classes: Sequence[str],
    record: Mapping[str, Any],
    detector: Any = None,
    is_by_class: bool = False,
) -> Iterator[Callable[[Job, Any], None]]:
    """Check the jobs and the ``classes`` that they may use, then yield ``add(job, masks)``. It writes on exit.

    Classes keep the category ids that the ``detector`` was trained with, where those are free. A run that
    ``is_by_class`` finds only its ``classes``, so it may not replace objects of others.
    """
    if writer is None:
        yield lambda job, masks: None
        return
    root = common_folder([path if path.is_dir() else path.parent for path in as_paths(images)])
    writer = replace(writer, category_ids=getattr(detector, "card", {}).get("category_ids", {}))
    with writer.adding([job.image for job in jobs], root, classes, record) as add:
        if is_by_class:
            writer.require_no_other_classes([job.image for job in jobs], root, classes)
        yield lambda job, masks: add(job.image, masks)
