"""The BSDS boundary benchmark: ODS, OIS, AP and R50."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.eval.boundary_counts import MATCHING, NMS, as_edges_and_boundaries, benchmark_nms, boundary_counts
from crispflow.eval.curves import RULES, Curve
from crispflow.eval.files.edge_maps import edge_columns, pair_edge_maps
from crispflow.eval.files.pairs import are_files
from crispflow.eval.input_warnings import edge_map_warnings, warn_once_each
from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score
from crispflow.io.files import PathLike, write_text

OFFICIAL_FILES = ("eval_bdry.txt", "eval_bdry_img.txt", "eval_bdry_thr.txt")


@dataclass(frozen=True, eq=False, repr=False)
class BoundaryScore(Score):
    """Boundary quality; `curve` has the precision-recall points and each image's counts."""

    task = "boundaries"

    curve: Curve

    @property
    def ods(self) -> float:
        """F at the best threshold for the whole set."""
        return self.curve.best.f

    @property
    def ois(self) -> float:
        """F with each image at its own best threshold."""
        return self.curve.best_per_image.f

    @property
    def ap(self) -> float:
        """Average precision by the official rule."""
        return self.curve.ap

    @property
    def r50(self) -> float:
        """Recall at a precision of one half."""
        return self.curve.r50

    @property
    def summary(self) -> Row:
        best, recalls = self.curve.best, [point.recall for point in self.curve.points]
        figures = {"ods": self.ods, "ois": self.ois, "ap": self.ap, "r50": self.r50}
        at_ods = {"threshold": best.threshold, "recall": best.recall, "precision": best.precision}
        return {**figures, **at_ods, "lowest_recall": min(recalls), "highest_recall": max(recalls)}

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **self.curve.of_image(i).best._asdict()} for i, name in enumerate(self.names)]

    @property
    def per_threshold(self) -> list[Row]:
        """Recall, precision and F at each threshold."""
        return [point._asdict() for point in self.curve.points]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"per_image": self.per_image, "per_threshold": self.per_threshold}

    def write_official(self, folder: PathLike) -> None:
        """Write the MATLAB benchmark's three ``eval_bdry*.txt`` files; images are numbered as in `names`."""
        overall = [(*self.curve.best, *self.curve.best_per_image[1:], self.ap)]
        images = [(index + 1, *self.curve.of_image(index).best) for index in range(len(self.names))]
        tables: list[Sequence[Sequence[float]]] = [overall, images, self.curve.points]
        for name, rows in zip(OFFICIAL_FILES, tables, strict=True):
            write_text(Path(folder) / name, "".join(" ".join(f"{v:10g}" for v in row) + "\n" for row in rows))


def boundaries(
    maps: Any,
    truths: Any,
    *,
    tolerance: float = 0.0075,
    thresholds: int = 99,
    nms: bool | None = None,
    thin: bool = True,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> BoundaryScore:
    """Score edge maps as the BSDS benchmark does (Arbeláez et al. 2011), but with an exact matcher.

    Args:
        maps: for each image an `EdgeMap`, or an ``(H, W)`` array in [0, 1] or of uint8 or uint16. Or the path
            of a map, or of a folder of them.
        truths: for each image a list of ``(H, W)`` masks, one per annotator, or a single mask. Or the path of a
            file, of a plain folder, or of a data set in its official layout.
        tolerance: the matching radius as a share of the diagonal.
        thresholds: the number of thresholds, evenly spaced between 0 and 1.
        nms: apply non-maximum suppression. By default it is, unless the files are ``ucm2``; pass False for other maps
            that are thin already.
        thin: thin the binary map at each threshold.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file. Otherwise a missing file is an error, as an extra one always is.
        names: what tables and errors call arrays. Files go by their paths.
        progress: called with the number of images done and in all.
        executor: runs the images in place of this machine's threads.
    """
    if are_files(maps, truths, split=split, subset=subset):
        names, maps, truths, nms = edge_columns(pair_edge_maps(maps, truths, split, subset), nms)
    nms = True if nms is None else nms

    def record(edges: Any, masks: Any) -> tuple[np.ndarray, list[str]]:
        strength, lines = as_edges_and_boundaries(edges, masks)
        counts = boundary_counts(benchmark_nms(strength) if nms else strength, lines, [tolerance], thresholds, thin)
        return counts[0], edge_map_warnings(strength, lines, nms)

    labels, records = score_items(record, maps, truths, item_ndim=2, names=names, progress=progress, executor=executor)
    warn_once_each(labels, [found for _, found in records])
    curve = Curve(np.stack([counts for counts, _ in records]))
    return BoundaryScore(boundary_protocol(tolerance, thresholds, nms, thin), labels, curve)


def boundary_protocol(tolerance: float, thresholds: int, nms: bool, thin: bool) -> dict[str, Any]:
    """The protocol of a boundary score: its settings and rules."""
    settings = {"tolerance": tolerance, "thresholds": thresholds, "nms": nms, "thin": thin}
    return {**settings, **({"nms_rule": NMS} if nms else {}), "matching": MATCHING, **RULES}
