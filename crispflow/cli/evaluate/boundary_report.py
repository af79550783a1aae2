"""The steps of ``crispflow eval boundaries``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from crispflow import eval as scores
from crispflow.cli.evaluate.scoring import score_pairs
from crispflow.datasets import BsdsItem
from crispflow.eval.scores import Score
from crispflow.io.edge_maps import read_edges_or_ucm
from crispflow.io.images import write_image
from crispflow.types import EdgeMap, InputError


class BoundaryRun:
    """Prediction files paired with their ground truth, and the settings of the boundary benchmark."""

    def __init__(
        self,
        pairs: Sequence[tuple[Path, BsdsItem]],
        tolerance: float,
        thresholds: int,
        nms: bool | None,
        thin: bool,
        scheduler: str | None,
    ) -> None:
        self.pairs, self.tolerance, self.thin = pairs, tolerance, thin
        self.first_is_ucm = self._read(*pairs[0])[1]
        self.nms_is_guessed = nms is None
        self.nms = not self.first_is_ucm if nms is None else nms
        self.options: dict[str, Any] = {
            "tolerance": tolerance,
            "thresholds": thresholds,
            "nms": self.nms,
            "scheduler": scheduler,
        }

    def score(self, crispness: bool) -> tuple[Score, scores.BoundaryScore]:
        """The score to print, and the boundary score at the full tolerance. They differ only with ``crispness``."""
        loaders = (self._edges, lambda _, item: item.boundaries())
        if crispness:
            crisp = score_pairs(scores.crispness, self.pairs, *loaders, **self.options)
            return crisp, crisp.by_tolerance[self.tolerance]
        plain = score_pairs(scores.boundaries, self.pairs, *loaders, thin=self.thin, **self.options)
        return plain, plain

    def humans(self) -> scores.HumanScore:
        """The annotators' agreement on these images."""
        pairs = [(item.truth_paths[0], item) for _, item in self.pairs]
        return score_pairs(
            scores.human_agreement,
            pairs,
            lambda _, item: item.boundaries(),
            tolerance=self.tolerance,
            scheduler=self.options["scheduler"],
        )

    def plot(
        self, path: Path, title: str, score: Score, plain: scores.BoundaryScore, humans: scores.HumanScore | None
    ) -> None:
        """Score against tolerance if crispness was measured, else precision against recall."""
        from crispflow.viz import plots

        if isinstance(score, scores.CrispnessScore):
            plots.save_plot(path, plots.plot_tolerance({title: score}, humans))
        else:
            plots.save_plot(path, plots.plot_precision_recall({title: plain}, humans))

    def draw(self, paths: Sequence[Path], threshold: float) -> None:
        """Draw each image's true positives, false positives and misses at one threshold."""
        from crispflow.viz import boundary_picture

        for path, (file, item) in zip(paths, self.pairs, strict=True):
            options = {"tolerance": self.tolerance, "nms": self.nms, "thin": self.thin}
            write_image(path, boundary_picture(self._edges(file, item), item.boundaries(), threshold, **options))

    def _read(self, file: Path, item: BsdsItem) -> tuple[EdgeMap, bool]:
        return read_edges_or_ucm(file, item.boundaries()[0].shape, warn=False)

    def _edges(self, file: Path, item: BsdsItem) -> EdgeMap:
        edges, is_ucm = self._read(file, item)
        if self.nms_is_guessed and is_ucm != self.first_is_ucm:
            raise InputError(f"{file}: only some of the maps are ucm2; say --nms or --no-nms")
        return edges
