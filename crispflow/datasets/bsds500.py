"""BSDS500: Arbeláez, Maire, Fowlkes and Malik, TPAMI 2011."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crispflow.datasets.layout import find_root
from crispflow.io.annotators import read_boundaries, read_segmentations
from crispflow.io.files import PathLike, list_files
from crispflow.io.images import read_image
from crispflow.types import InputError, choose

_SPLITS = ("test", "val", "train")


@dataclass(frozen=True)
class BsdsItem:
    """One photograph and its annotators' work, in one file or several, read on demand."""

    name: str
    image_path: Path | None
    truth_paths: tuple[Path, ...]

    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        if self.image_path is None:
            raise InputError(f"{self.truth_paths[0]}: this ground truth comes with no photograph")
        return read_image(self.image_path)

    def segmentations(self) -> list[np.ndarray]:
        """One ``(H, W)`` label image per annotator."""
        return [labels for path in self.truth_paths for labels in read_segmentations(path)]

    def boundaries(self) -> list[np.ndarray]:
        """One ``(H, W)`` bool map of thin lines per annotator."""
        return [lines for path in self.truth_paths for lines in read_boundaries(path)]


def bsds(root: PathLike, split: str | None = None) -> list[BsdsItem]:
    """The items of ``train``, ``val`` or ``test``, in the byte order of their names, as the benchmark has them.

    By default the split is the one that ``root`` lies in, or else the first that is there of test, val, train.
    """
    data, inside = find_root(root, "BSDS500", [f"groundTruth/{name}/*.mat" for name in _SPLITS], ["images"])
    splits = {path.name: path for path in (data / "groundTruth").glob("*/")}
    split = split or next(name for name in (*inside[1:2], *_SPLITS) if name in splits or name in inside)
    truths = sorted(list_files(choose(splits, split, "BSDS split"), [".mat"]), key=lambda path: path.name)
    if not truths:
        raise InputError(f"{root}: no BSDS ground truth in the split {split!r}")
    return [BsdsItem(path.stem, data / "images" / split / f"{path.stem}.jpg", (path,)) for path in truths]
