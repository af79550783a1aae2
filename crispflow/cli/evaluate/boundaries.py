"""``crispflow eval boundaries``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset, Thresholds, Truth
from crispflow.cli.options import Overwrite, Scheduler


def boundaries(
    predictions: Predictions,
    truth: Truth,
    tolerance: Annotated[float, typer.Option(help="The matching radius as a share of the diagonal.")] = 0.0075,
    thresholds: Thresholds = 99,
    nms: Annotated[bool | None, typer.Option(help="Apply NMS. Default: yes, unless the maps are ucm2.")] = None,
    thin: Annotated[bool, typer.Option(help="Thin the binary map at each threshold.")] = True,
    crispness: Annotated[
        bool, typer.Option("--crispness", help="Also score at half and a quarter of the tolerance, and raw.")
    ] = False,
    human: Annotated[bool, typer.Option("--human", help="Also score each annotator against the others.")] = False,
    split: Split = None,
    subset: Subset = False,
    official: Annotated[Path | None, typer.Option(help="Write the eval_bdry*.txt files into this folder.")] = None,
    plot: Plot = None,
    pictures: Annotated[
        Path | None, typer.Option(help="Draw each image's true, missed and false edges into this folder.")
    ] = None,
    overwrite: Overwrite = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """ODS, OIS, AP and R50, as the BSDS benchmark gives them."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import claiming_reports, scoring, show
    from crispflow.eval.boundary_scores import OFFICIAL_FILES

    if crispness and not thin:
        raise cf.InputError("--crispness gives the score with and without thinning, so it takes no --no-thin")
    tables = [official / name for name in OFFICIAL_FILES] if official else []
    chosen: dict[str, Any] = {"split": split, "subset": subset, "tolerance": tolerance}
    with claiming_reports(plot, tables, [predictions, truth], overwrite):
        with scoring(scheduler) as run:
            humans = cf.eval.human_agreement(truth, maps=predictions, **chosen, **run) if human else None
            options = {"thresholds": thresholds, "nms": nms, **chosen, **run}
            crisp = cf.eval.crispness(predictions, truth, **options) if crispness else None
            score = (
                crisp.by_tolerance[tolerance] if crisp else cf.eval.boundaries(predictions, truth, thin=thin, **options)
            )
        show(crisp or score, as_json, per_image, human=humans)
        if pictures:
            threshold = score.curve.best.threshold
            cf.runs.boundary_pictures(
                predictions, truth, pictures, threshold, nms=nms, thin=thin, overwrite=overwrite, **chosen
            )
        if official:
            score.write_official(official)
        if plot:
            plots, title = cf.viz.plots, predictions.stem
            figure = (
                plots.plot_tolerance({title: crisp}, humans)
                if crisp
                else plots.plot_precision_recall({title: score}, humans)
            )
            plots.save_plot(plot, figure)
