"""``crispflow compare``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.label_options import Colours, Soft, Void, meaning
from crispflow.cli.options import DETECTOR_HELP, Device, Overwrite, Precision, Range, Scheduler, parse_range

_DETECTOR_HELP = f"{DETECTOR_HELP} NAME=DETECTOR gives it a display name. Repeatable."
_DATASET_HELP = (
    "NAME=DIR, where NAME is one of the options above, pairs or coco; NAME alone, for its folder under "
    "$CRISPFLOW_DATA; or module:object for your own. Repeatable."
)
_TASK_HELP = (
    "Only this task, such as boundaries, crispness, regions, flow, proposals, refinement or semantic; "
    "or module:object for your own. Repeatable."
)

DataSet = Annotated[list[Path] | None, typer.Option(help="That data set, in its official layout.", metavar="DIR")]


def compare(
    detector: Annotated[list[str], typer.Option("--detector", "-d", help=_DETECTOR_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the report and its cache.")],
    bsds: DataSet = None,
    sintel: DataSet = None,
    middlebury: DataSet = None,
    kitti: DataSet = None,
    voc: DataSet = None,
    sbd: DataSet = None,
    own: Annotated[
        list[Path] | None,
        typer.Option(help="A folder with images, and boundaries, regions, objects or flow.", metavar="DIR"),
    ] = None,
    dataset: Annotated[list[str] | None, typer.Option(help=_DATASET_HELP)] = None,
    baseline: Annotated[str | None, typer.Option(help="The detector to compare with. Default: the first.")] = None,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Also spoil the baseline's maps, to see what each task needs.")
    ] = False,
    task: Annotated[list[str] | None, typer.Option(help=_TASK_HELP)] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Boundary matching radius, as a share of the diagonal. Default: 0.0075.")
    ] = None,
    coarse: Annotated[
        Path | None,
        typer.Option(help="A network's masks for refinement. Default: the ground truth, shrunk.", metavar="DIR"),
    ] = None,
    split: Annotated[str | None, typer.Option(help="The split of VOC and SBD. Default: val.")] = None,
    limit: Annotated[int | None, typer.Option(help="Only the first N items of each data set.")] = None,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    overwrite: Overwrite = False,
    intensity_range: Range = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find which detector is best for each job, and whether the difference is significant."""
    from crispflow.cli.cluster import connected
    from crispflow.cli.messages import say
    from crispflow.cli.progress import progress
    from crispflow.comparison import study
    from crispflow.types.errors import printable

    with connected(scheduler) as executor, progress("comparing") as report:
        result = study.compare(
            detector,
            datasets=dataset,
            bsds=bsds,
            sintel=sintel,
            middlebury=middlebury,
            kitti=kitti,
            voc=voc,
            sbd=sbd,
            own=own,
            output=output,
            baseline=baseline,
            sensitivity=sensitivity,
            tasks=task,
            tolerance=tolerance,
            coarse=coarse,
            split=split,
            limit=limit,
            **meaning(void, soft, colours),
            overwrite=overwrite,
            intensity_range=parse_range(intensity_range),
            device=device,
            precision=precision,
            executor=executor,
            progress=report,
        )
    print(printable(f"{result}\nThe report is {output / 'report.html'}"))
    for failure in result.failures:
        tasks = ", ".join(failure["tasks"])
        say("error", f"{failure['dataset']}, {failure['name']} was left out of {tasks}: {failure['cause']}")
    if result.failures:
        raise typer.Exit(2)
