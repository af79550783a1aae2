"""``crispflow eval masks``."""

from functools import partial
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Split, Subset, Truth
from crispflow.cli.options import Scheduler


def masks(
    predictions: Predictions,
    truth: Truth,
    void: Annotated[int, typer.Option(help="The true label that is ignored; -1 for none.")] = 255,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Jaccard for each class and its mean, boundary IoU and trimap accuracy."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import pair, score_pairs, show
    from crispflow.datasets.truths import object_truths
    from crispflow.io.labels import LABEL_SUFFIXES, read_classes
    from crispflow.types.labels import VOC_CLASSES

    pairs = pair(predictions, LABEL_SUFFIXES, partial(object_truths, truth, split), subset)
    score = score_pairs(
        scores.masks,
        pairs,
        lambda file, _: read_classes(file),
        lambda _, item: item.labels(),
        void=void,
        class_names=("background", *VOC_CLASSES) if pairs[0][1].dataset in ("voc", "sbd") else (),
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
