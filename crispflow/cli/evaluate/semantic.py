"""``crispflow eval semantic``."""

import re
from pathlib import Path
from typing import Annotated

import typer

from crispflow.cli.evaluate.options import Json, PerImage, Split, Subset, Thresholds, Truth
from crispflow.cli.label_options import Colours, Soft, Void, meaning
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
    labels: Annotated[
        str | None, typer.Option(help="The true label of each map in turn, such as 0-20 or 7,15; 0 is not scored.")
    ] = None,
    void: Void = None,
    soft: Soft = None,
    colours: Colours = None,
    split: Split = None,
    subset: Subset = False,
    per_image: PerImage = False,
    as_json: Json = False,
    scheduler: Scheduler = None,
) -> None:
    """MF and AP of edges by category, for each class, under a named benchmark's rules."""
    import crispflow as cf
    from crispflow.cli.evaluate.reports import scoring, show

    with scoring(scheduler) as run:
        score = cf.eval.semantic(
            predictions,
            truth,
            preset=preset,
            tolerance=tolerance,
            thresholds=thresholds,
            labels=None if labels is None else _parse_labels(labels),
            instance_labels=instances,
            split=split,
            subset=subset,
            **meaning(void, soft, colours),
            **run,
        )
    show(score, as_json, per_image)


def _parse_labels(text: str) -> list[int]:
    spans = [re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part) for part in text.split(",")]
    if not all(spans):
        from crispflow.types import InputError

        raise InputError(f"expected --labels as numbers or ranges, such as 0-20 or 7,15, got {text!r}")
    return [label for span in filter(None, spans) for label in range(int(span[1]), int(span[2] or span[1]) + 1)]
