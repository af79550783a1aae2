"""``crispflow eval proposals``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset
from crispflow.cli.label_options import Colours, Soft, Void, meaning
from crispflow.cli.options import Overwrite, Scheduler

Truth = Annotated[
    Path, typer.Argument(help="A file, a plain folder, a data set in its official layout, or COCO's .json.")
]


def proposals(
    predictions: Predictions,
    truth: Truth,
    boxes: Annotated[bool, typer.Option("--boxes", help="Compare the masks' bounding boxes.")] = False,
    with_coco: Annotated[bool, typer.Option("--coco", help="Add COCO's average recall, by pycocotools.")] = False,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    split: Split = None,
    subset: Subset = False,
    plot: Plot = None,
    overwrite: Overwrite = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Best overlap and recall against the number of proposals and by object size, for masks or boxes."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import claiming_reports, scoring, show

    with claiming_reports(plot, [], [predictions, truth], overwrite):
        with scoring(scheduler) as run:
            options = {"boxes": boxes or None, "split": split, "subset": subset, **meaning(void, soft, colours), **run}
            recall = cf.eval.coco_recall(predictions, truth, **options) if with_coco else None
            score = cf.eval.proposals(predictions, truth, **options)
        show(score, as_json, per_image, coco=recall)
        if plot:
            cf.viz.plots.save_plot(plot, cf.viz.plots.plot_proposals({predictions.stem: score}))
