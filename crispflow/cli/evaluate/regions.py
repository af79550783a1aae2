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
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import pair, score_pairs, show
    from crispflow.datasets.ground_truth import find_bsds_ground_truth
    from crispflow.eval import superpixel_scores
    from crispflow.io.hierarchies import REGION_SUFFIXES, read_regions

    pairs = pair(predictions, REGION_SUFFIXES, partial(find_bsds_ground_truth, truth, split), subset)
    metric: Any = superpixel_scores.superpixels if superpixels else partial(scores.regions, thresholds=thresholds)
    score = score_pairs(
        metric,
        pairs,
        lambda file, item: read_regions(file, item.segmentations()[0].shape),
        lambda _, item: item.segmentations(),
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
