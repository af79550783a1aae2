"""``crispflow eval semantic``."""

from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Split, Subset, Thresholds, Truth, Void
from crispflow.cli.options import Scheduler

_PRESETS = "sbd, seal-thin, seal-raw, cityscapes, cityscapes-raw, voc or voc-seal. Default: the data set's own."


def semantic(
    predictions: Annotated[Path, typer.Argument(help="Folders class_001, ... of maps; or (K, H, W) .npy files.")],
    truth: Truth,
    preset: Annotated[str | None, typer.Option(help=_PRESETS)] = None,
    tolerance: Annotated[float | None, typer.Option(help="The matching radius, in place of the preset's.")] = None,
    thresholds: Thresholds = 99,
    instances: Annotated[
        Path | None, typer.Option(help="Instance label images, beside a plain folder of class images.")
    ] = None,
    void: Void = None,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """MF and AP of edges by category, for each class, under a named benchmark's rules."""
    from crispflow import eval as scores
    from crispflow.cli.evaluate.class_maps import ClassMaps
    from crispflow.cli.evaluate.scoring import score_pairs, show

    maps = ClassMaps(predictions, truth, instances, split, subset, void)
    score = score_pairs(
        scores.semantic,
        maps.pairs,
        maps.read,
        maps.truth,
        preset=preset or maps.pairs[0][1].dataset or "sbd",
        tolerance=tolerance,
        thresholds=thresholds,
        labels=maps.labels,
        void="auto" if void is None else void,
        scheduler=scheduler,
    )
    show(score, as_json, per_image)
