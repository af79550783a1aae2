"""What the ``eval`` commands show: progress, the score, and a plot."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from crispflow.cli.cluster import connected
from crispflow.cli.progress import progress
from crispflow.eval.scores import Score, table
from crispflow.io.files import list_files, require_suffix
from crispflow.io.outputs import claiming


@contextmanager
def scoring(scheduler: str | None) -> Iterator[dict[str, Any]]:
    """The options with which a scorer shows its progress, and runs on a cluster."""
    with connected(scheduler) as executor, progress("scoring") as report:
        yield {"progress": report, "executor": executor}


def claiming_reports(
    plot: Path | None, others: Sequence[Path], inputs: Sequence[Path], overwrite: bool
) -> AbstractContextManager[None]:
    """Refuse reports that may not be written, before the scoring starts."""
    pictures = []
    if plot:
        from crispflow.viz.plots import PLOT_SUFFIXES

        require_suffix(plot, PLOT_SUFFIXES, "a plot")
        around = [folder for folder in inputs if folder.resolve() in plot.resolve().parents]
        pictures = [file for folder in around for file in list_files(folder, [".png"], recursive=True)]
    return claiming([plot, *others], [*inputs, *pictures], overwrite=overwrite)


def show(score: Score, as_json: bool, per_image: bool, **others: Score | None) -> None:
    """Print a score on stdout, and the others that were measured with it."""
    further = {key: each for key, each in others.items() if each}
    if as_json:
        print(json.dumps(score.to_dict() | {key: each.to_dict() for key, each in further.items()}, indent=1))
        return
    if per_image:
        print(table(score.per_image), end="\n\n")
    print("\n\n".join(f"{each.task}, {len(each.names)} scored\n{each}" for each in (score, *further.values())))
