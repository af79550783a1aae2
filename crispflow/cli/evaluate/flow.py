"""``crispflow eval flow``."""

from crispflow.cli.evaluate.options import Json, PerImage, Predictions, Subset, Truth
from crispflow.cli.options import Scheduler


def flow(
    predictions: Predictions,
    truth: Truth,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """AEE, Fl, angular error, and AEE by speed, near motion boundaries and by occlusion."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import pair, score_pairs, show
    from crispflow.datasets.ground_truth import find_flow_ground_truth
    from crispflow.io.flow import FLOW_SUFFIXES, read_flow

    pairs = pair(predictions, FLOW_SUFFIXES, lambda _: find_flow_ground_truth(truth), subset)
    score = score_pairs(
        scores.flow,
        pairs,
        lambda file, _: read_flow(file),
        lambda _, item: item.flow(),
        lambda _, item: item.occluded(),
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
