"""``crispflow eval proposals``."""

from functools import partial
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset, Truth, Void
from crispflow.cli.options import Scheduler


def proposals(
    predictions: Predictions,
    truth: Truth,
    boxes: Annotated[bool, typer.Option("--boxes", help="Compare the masks' bounding boxes.")] = False,
    void: Void = None,
    split: Split = None,
    subset: Subset = False,
    plot: Plot = None,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Best overlap and recall against the number of proposals, for masks or boxes."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import check_plot, pair, score_pairs, show, void_of
    from crispflow.datasets.objects import with_coding
    from crispflow.datasets.truths import object_truths
    from crispflow.io.labels import read_instance_values
    from crispflow.io.proposals import PROPOSAL_SUFFIXES, read_proposals_or_boxes

    pairs = pair(predictions, PROPOSAL_SUFFIXES, partial(object_truths, truth, split), subset)
    check_plot(plot, [item.instance_path for _, item in pairs])
    files, items = zip(*pairs, strict=True)
    if items[0].dataset:
        pairs = list(zip(files, with_coding(items, void_of(void, items[0])), strict=True))
    score = score_pairs(
        scores.proposals,
        pairs,
        lambda file, item: read_proposals_or_boxes(file, read_instance_values(item.class_path).shape),
        lambda _, item: item.annotation() if item.dataset else read_instance_values(item.class_path),
        boxes=boxes or None,
        void=void_of(void, items[0]),
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
    if plot:
        from crispflow.viz import plots

        plots.save_plot(plot, plots.plot_proposals({predictions.stem: score}))
