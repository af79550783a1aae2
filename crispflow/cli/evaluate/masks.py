"""``crispflow eval masks``."""

from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Split, Subset, Truth
from crispflow.cli.label_options import Colours, Soft, Void, meaning
from crispflow.cli.options import Scheduler


def masks(
    predictions: Predictions,
    truth: Truth,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    threshold: Annotated[
        float | None, typer.Option(help="Binarise soft masks at this threshold, from 0 to 1. Default: 0.5.")
    ] = None,
    train_ids: Annotated[
        bool | None, typer.Option(help="The predictions are Cityscapes' train ids. Default: as the first one fits.")
    ] = None,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Jaccard for each class and its mean, boundary IoU and trimap accuracy."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        score = cf.eval.masks(
            predictions,
            truth,
            threshold=threshold,
            train_ids=train_ids,
            split=split,
            subset=subset,
            **meaning(void, soft, colours),
            **run,
        )
    show(score, as_json, per_image)
