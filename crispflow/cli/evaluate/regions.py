"""``crispflow eval regions``."""

from functools import partial
from typing import Annotated, Any

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Split, Subset, Thresholds, Truth
from crispflow.cli.options import Scheduler


def regions(
    predictions: Predictions,
    truth: Truth,
    thresholds: Thresholds = 99,
    superpixels: Annotated[
        bool, typer.Option("--superpixels", help="Score label images by boundary recall and undersegmentation error.")
    ] = False,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Covering, PRI and VI of hierarchies (ucm2 or our .npz) or of label images."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        scorer: Any = cf.eval.superpixels if superpixels else partial(cf.eval.regions, thresholds=thresholds)
        score = scorer(predictions, truth, split=split, subset=subset, **run)
    show(score, as_json, per_image)
