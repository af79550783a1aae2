"""``crispflow eval flow``."""

from typing import Annotated, Any

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Subset, Truth
from crispflow.cli.options import Scheduler


def flow(
    predictions: Predictions,
    truth: Truth,
    masks: Annotated[
        bool, typer.Option("--masks", help="The ground truth is a clip's masks, or DAVIS: score the stray share.")
    ] = False,
    step: Annotated[int, typer.Option(help="With --masks: how many frames each flow spans.")] = 1,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """AEE, Fl, angular error, and AEE by speed, near motion boundaries and by occlusion."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        given: dict[str, Any] = {"masks" if masks else "truths": truth}
        score = cf.eval.flow(predictions, **given, step=step, subset=subset, **run)
    show(score, as_json, per_image)
