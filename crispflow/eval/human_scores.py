"""How well annotators agree with each other, which is the reference for detectors."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.eval.boundary_counts import as_true_boundaries, boundary_counts
from crispflow.eval.boundary_scores import boundary_protocol
from crispflow.eval.crispness_scores import crispness_tolerances
from crispflow.eval.curves import Curve
from crispflow.eval.files.edge_maps import annotator_files
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score, table
from crispflow.io.files import PathLike
from crispflow.types import InputError


@dataclass(frozen=True, eq=False, repr=False)
class HumanScore(Score):
    """Each annotator scored against the others; ``curves`` has a one-point curve for each tolerance."""

    task = "human agreement"

    curves: dict[float, Curve]

    @property
    def summary(self) -> Row:
        figures = (curve.best.f for curve in self.curves.values())
        return dict(zip(("f", "f_half", "f_quarter"), figures, strict=True))

    @property
    def per_image(self) -> list[Row]:
        return [
            {"name": name}
            | {key: curve.of_image(i).best.f for key, curve in zip(self.summary, self.curves.values(), strict=True)}
            for i, name in enumerate(self.names)
        ]

    @property
    def tables(self) -> dict[str, list[Row]]:
        rows = [
            {"tolerance": tolerance, "recall": curve.best.recall, "precision": curve.best.precision, "f": curve.best.f}
            for tolerance, curve in self.curves.items()
        ]
        return {"per_image": self.per_image, "per_tolerance": rows}

    def __repr__(self) -> str:
        return table(self.tables["per_tolerance"])


def human_agreement(
    truths: Any,
    *,
    tolerance: float = 0.0075,
    maps: PathLike | None = None,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> HumanScore:
    """Score each annotator's lines against the others' at d, d/2 and d/4, adding all counts.

    Args:
        truths: as for `boundaries`: arrays, or the path of a file, a plain folder or a data set.
        maps: a file or folder of edge maps. Only the images that `boundaries` would score with these are taken.
        split: of a data set.
        subset: some images may have no map.
    """
    if are_files(truths, truths, maps=maps, split=split, subset=subset):
        names, truths = annotator_files(truths, maps, split, subset)
    tolerances = crispness_tolerances(tolerance)

    def record(masks: Any) -> np.ndarray:
        lines = as_true_boundaries(masks)
        if len(lines) < 2:
            raise InputError("human agreement needs at least two annotators, got one")
        counts = [
            boundary_counts(own.astype(np.float32), lines[:i] + lines[i + 1 :], tolerances, 1, thin=True)
            for i, own in enumerate(lines)
        ]
        return np.sum(counts, axis=0)

    labels, records = score_items(record, truths, item_ndim=3, names=names, progress=progress, executor=executor)
    protocol = boundary_protocol(tolerance, 1, nms=False, thin=True) | {"tolerances": tolerances}
    return HumanScore(protocol, labels, dict(zip(tolerances, map(Curve, np.stack(records, axis=1)), strict=True)))
