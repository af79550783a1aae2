"""``crispflow eval masks``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Split, Subset, Truth, Void
from crispflow.cli.options import Scheduler


def masks(
    predictions: Predictions,
    truth: Truth,
    void: Void = None,
    threshold: Annotated[
        float | None, typer.Option(help="Binarise soft masks at this threshold, from 0 to 1. Default: 0.5.")
    ] = None,
    train_ids: Annotated[
        bool | None, typer.Option(help="The predictions are Cityscapes' train ids. Default: as the first one fits.")
    ] = None,
    colours: Annotated[
        Path | None,
        typer.Option(help="Lines of name:R,G,B for masks in colour. Default: labelmap.txt, if any."),
    ] = None,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Jaccard for each class and its mean, boundary IoU and trimap accuracy."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import pair, score_pairs, show, void_of
    from crispflow.datasets.ground_truth import find_object_ground_truth
    from crispflow.io.label_colours import find_colour_table, read_colour_table
    from crispflow.io.labels import mask_suffixes, read_class_values
    from crispflow.types.labels import VOC_CLASSES

    pairs = pair(predictions, mask_suffixes(predictions), partial(find_object_ground_truth, truth, split), subset)
    first = pairs[0][1]
    table = colours or find_colour_table(first.class_path)
    usual_names = ("background", *VOC_CLASSES) if first.dataset in ("voc", "sbd") else ()
    score = score_pairs(
        scores.masks,
        pairs,
        lambda file, _: read_class_values(file, table),
        lambda _, item: item.labels() if item.dataset == "cityscapes" else read_class_values(item.class_path, table),
        void=void_of(void, first),
        threshold=threshold,
        train_ids=train_ids,
        class_names=read_colour_table(table).names if table else usual_names,
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
