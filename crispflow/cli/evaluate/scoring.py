"""What the ``eval`` commands share: pairing predictions with their ground truth, and printing a score."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from crispflow.cli.cluster import connected
from crispflow.cli.inputs import protect_inputs
from crispflow.cli.messages import say
from crispflow.cli.progress import progress
from crispflow.datasets import ObjectsItem
from crispflow.datasets.ground_truth import Named
from crispflow.eval.items import Lazy
from crispflow.eval.scores import Score, table
from crispflow.io.files import require_suffix
from crispflow.io.labels import marks_void
from crispflow.io.pairing import FileIndex
from crispflow.types import InputError
from crispflow.types.label_coding import Void
from crispflow.types.labels import VOID

T = TypeVar("T", bound=Named)
S = TypeVar("S", bound=Score)

# Cityscapes' results are usually named after the photograph.
_PHOTOGRAPH_ENDING = "_leftImg8bit"


def pair(
    predictions: Path, suffixes: Collection[str], find_ground_truth: Callable[[set[str]], Sequence[T]], subset: bool
) -> list[tuple[Path, T]]:
    """Pair each prediction file with its ground-truth item. A missing or an extra file is an error.

    ``find_ground_truth`` gets the predictions' stems, by which it may choose a split.
    """
    if not predictions.exists():
        raise InputError(f"{predictions}: no such file or folder")
    if not predictions.is_dir():
        items = find_ground_truth({predictions.stem})
        own = [item for item in items if len(items) == 1 or item.name.rpartition("/")[2] == predictions.stem]
        if len(own) != 1:
            raise InputError(
                f"{predictions}: {len(own)} of the {len(items)} ground-truth items have this name; name its file"
            )
        return [(predictions, own[0])]
    index = FileIndex(predictions, suffixes)
    if not index.files:
        raise InputError(f"{predictions}: no predictions, which end in {', '.join(suffixes)}")
    ending = _PHOTOGRAPH_ENDING if index.files[0].stem.endswith(_PHOTOGRAPH_ENDING) else ""
    items = find_ground_truth({file.stem.removesuffix(ending) for file in index.files})
    by_name = [(item.name.removesuffix(ending) + ending, item) for item in items]
    if subset:
        present = set(index.present([name for name, _ in by_name]))
        say("note", f"scoring {len(present)} of the {len(items)} items that have ground truth")
        by_name = [(name, item) for name, item in by_name if name in present]
    files = index.pair([name for name, _ in by_name])
    return [(file, item) for file, (_, item) in zip(files, by_name, strict=True)]


def score_pairs(
    metric: Callable[..., S],
    pairs: Sequence[tuple[Path, T]],
    *loaders: Callable[[Path, T], Any],
    scheduler: str | None,
    **options: Any,
) -> S:
    """Run a metric with a progress bar. Each ``loader(path, item)`` supplies one of its arguments, lazily."""
    columns = [Lazy(lambda both, load=load: load(*both), pairs) for load in loaders]  # type: ignore[misc]
    with connected(scheduler) as executor, progress("scoring") as report:
        return metric(*columns, names=[str(file) for file, _ in pairs], progress=report, executor=executor, **options)


def void_of(stated: int | None, item: ObjectsItem) -> Void:
    """The void label: ``--void``, else 255 if the ground truth's palette marks it as void, else ``auto``."""
    if stated is not None:
        return stated
    return VOID if marks_void(item.class_path) else "auto"


def check_plot(plot: Path | None, inputs: Iterable[Path | None]) -> None:
    """Refuse a plot that could not be written, before the scoring starts."""
    if plot:
        from crispflow.viz.plots import PLOT_SUFFIXES

        require_suffix(plot, PLOT_SUFFIXES, "a plot")
        protect_inputs(inputs, [plot])


def show(score: Score, as_json: bool, per_image: bool, human: Score | None = None) -> None:
    """Print a score on stdout, with the annotators' own if that was measured."""
    if as_json:
        extra = {"human": human.to_dict()} if human else {}
        print(json.dumps(score.to_dict() | extra, indent=1))
        return
    if per_image:
        print(table(score.per_image), end="\n\n")
    print("\n\n".join(f"{each.task}, {len(each.names)} scored\n{each}" for each in (score, human) if each))
