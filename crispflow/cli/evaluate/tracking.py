"""``crispflow eval tracking``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, Subset
from crispflow.cli.label_options import Colours, Soft, Void, meaning
from crispflow.cli.options import Scheduler


def tracking(
    predictions: Annotated[Path, typer.Argument(help="A folder with a mask a frame, or a folder of such folders.")],
    truth: Annotated[Path, typer.Argument(help="The same, or DAVIS in its official layout.")],
    split: Annotated[str | None, typer.Option(help="A split of DAVIS, such as val. Default: all its clips.")] = None,
    subset: Subset = False,
    sparse: Annotated[bool, typer.Option("--sparse", help="Only some frames have ground truth.")] = False,
    in_order: Annotated[
        bool, typer.Option("--in-order", help="Pair a clip's files in their order, whatever their names.")
    ] = False,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    per_object: Annotated[
        bool, typer.Option("--per-object", "--per-image", help="Also print a row for each object of each clip.")
    ] = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """DAVIS's region similarity J and contour accuracy F, with their recall and decay."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        score = cf.eval.tracking(
            predictions,
            truth,
            split=split,
            subset=subset,
            sparse=sparse,
            in_order=in_order,
            **meaning(void, soft, colours),
            **run,
        )
    show(score, as_json, per_object)
