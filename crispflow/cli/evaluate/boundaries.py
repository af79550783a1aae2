"""``crispflow eval boundaries``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Plot, Predictions, Split, Subset, Thresholds, Truth
from crispflow.cli.options import Scheduler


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
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """ODS, OIS, AP and R50, as the BSDS benchmark gives them."""
    from crispflow.cli.evaluate.boundary_report import BoundaryRun
    from crispflow.cli.evaluate.scoring import check_plot, pair, show
    from crispflow.cli.inputs import protect_inputs
    from crispflow.datasets.ground_truth import find_bsds_ground_truth
    from crispflow.io.edge_maps import EDGE_SUFFIXES
    from crispflow.types import InputError

    if crispness and not thin:
        raise InputError("--crispness gives the score with and without thinning, so it takes no --no-thin")
    pairs = pair(predictions, EDGE_SUFFIXES, partial(find_bsds_ground_truth, truth, split), subset)
    inputs = [path for file, item in pairs for path in (file, *item.truth_paths, item.image_path)]
    drawn = [pictures / f"{item.name}.png" for _, item in pairs] if pictures else []
    check_plot(plot, inputs)
    protect_inputs(inputs, drawn)

    run = BoundaryRun(pairs, tolerance, thresholds, nms, thin, scheduler)
    humans = run.humans() if human else None
    score, plain = run.score(crispness)
    show(score, as_json, per_image, humans)
    if official:
        plain.write_official(official)
    if plot:
        run.plot(plot, predictions.stem, score, plain, humans)
    if drawn:
        run.draw(drawn, plain.curve.best.threshold)
