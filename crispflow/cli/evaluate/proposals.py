"""``crispflow eval proposals``."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset, Void
from crispflow.cli.options import Scheduler

Truth = Annotated[
    Path, typer.Argument(help="A file, a plain folder, a data set in its official layout, or COCO's .json.")
]


def proposals(
    predictions: Predictions,
    truth: Truth,
    boxes: Annotated[bool, typer.Option("--boxes", help="Compare the masks' bounding boxes.")] = False,
    with_coco: Annotated[bool, typer.Option("--coco", help="Add COCO's average recall, by pycocotools.")] = False,
    void: Void = None,
    split: Split = None,
    subset: Subset = False,
    plot: Plot = None,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """Best overlap and recall against the number of proposals and by object size, for masks or boxes."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.proposal_pairs import pair_proposals, read_candidates, read_truth
    from crispflow.cli.evaluate.scoring import check_plot, score_pairs, show, void_of
    from crispflow.datasets.coco_objects import CocoItem
    from crispflow.datasets.objects import with_coding
    from crispflow.eval.coco_scores import coco_recall

    pairs = pair_proposals(predictions, truth, split, subset)
    sources, items = zip(*pairs, strict=True)
    is_coco = isinstance(items[0], CocoItem)
    check_plot(plot, [] if is_coco else [item.instance_path for item in items])
    ignored = "auto" if is_coco else void_of(void, items[0])
    if not is_coco and items[0].dataset:
        pairs = list(zip(sources, with_coding(items, ignored), strict=True))

    def scored(metric: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"boxes": boxes or None, "void": ignored, "scheduler": scheduler}
        return score_pairs(metric, pairs, read_candidates, read_truth, **options)

    recall = scored(coco_recall) if with_coco else None
    score = scored(scores.proposals)
    if recall and as_json:
        print(json.dumps(score.to_dict() | {"coco": recall.to_dict()}, indent=1))
    else:
        show(score, as_json, per_image)
        if recall:
            print(f"\nCOCO's average recall\n{recall}")
    if plot:
        from crispflow.viz import plots

        plots.save_plot(plot, plots.plot_proposals({predictions.stem: score}))
