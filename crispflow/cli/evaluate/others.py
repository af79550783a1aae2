"""``crispflow eval`` for flow, proposals, regions and masks."""

from functools import partial
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset, Thresholds, Truth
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
    from crispflow.datasets.truths import flow_truths
    from crispflow.io.flow import FLOW_SUFFIXES, read_flow

    pairs = pair(predictions, FLOW_SUFFIXES, lambda _: flow_truths(truth), subset)
    score = score_pairs(
        scores.flow,
        pairs,
        lambda file, _: read_flow(file),
        lambda _, item: item.flow(),
        lambda _, item: item.occluded(),
        scheduler=scheduler,
    )
    show(score, as_json, per_image)


def proposals(
    predictions: Predictions,
    truth: Truth,
    boxes: Annotated[bool, typer.Option("--boxes", help="Compare the masks' bounding boxes.")] = False,
    split: Split = None,
    subset: Subset = False,
    plot: Plot = None,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Best overlap and recall against the number of proposals, for masks or boxes."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import check_plot, pair, score_pairs, show
    from crispflow.datasets.truths import object_truths
    from crispflow.io.labels import read_instances
    from crispflow.io.proposals import PROPOSAL_SUFFIXES, read_proposals_or_boxes

    pairs = pair(predictions, PROPOSAL_SUFFIXES, partial(object_truths, truth, split), subset)
    check_plot(plot, [item.instance_path for _, item in pairs])
    score = score_pairs(
        scores.proposals,
        pairs,
        lambda file, _: read_proposals_or_boxes(file),
        lambda _, item: item.annotation() if item.dataset else read_instances(item.class_path),
        boxes=boxes or None,
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
    if plot:
        from crispflow.viz import plots

        plots.save_plot(plot, plots.plot_proposals({predictions.stem: score}))


def regions(
    predictions: Predictions,
    truth: Truth,
    thresholds: Thresholds = 99,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Covering, PRI and VI of hierarchies (ucm2 or our .npz) or of label images."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.scoring import pair, score_pairs, show
    from crispflow.datasets.truths import annotator_truths
    from crispflow.io.hierarchies import REGION_SUFFIXES, read_regions

    pairs = pair(predictions, REGION_SUFFIXES, partial(annotator_truths, truth, split), subset)
    score = score_pairs(
        scores.regions,
        pairs,
        lambda file, item: read_regions(file, item.segmentations()[0].shape),
        lambda _, item: item.segmentations(),
        thresholds=thresholds,
        scheduler=scheduler,
    )
    show(score, as_json, per_image)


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
