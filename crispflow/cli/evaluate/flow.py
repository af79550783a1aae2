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
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        score = cf.eval.flow(predictions, truth, subset=subset, **run)
    show(score, as_json, per_image)
