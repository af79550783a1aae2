"""BSDS500: Arbeláez, Maire, Fowlkes and Malik, TPAMI 2011."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from crispflow.io.files import PathLike, list_files, reading
from crispflow.io.images import read_image
from crispflow.types import InputError


@dataclass(frozen=True)
class BsdsItem:
    """One photograph and its annotators' segmentations, read on demand."""

    name: str
    image_path: Path
    truth_path: Path

    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        return read_image(self.image_path)

    def segmentations(self) -> list[np.ndarray]:
        """One ``(H, W)`` label image an annotator."""
        with reading(self.truth_path, "BSDS ground truth") as file:
            return [cell["Segmentation"][0, 0] for cell in loadmat(file)["groundTruth"].ravel()]


def bsds(root: PathLike, split: str = "test") -> list[BsdsItem]:
    """The items of one split."""
    data = Path(root) / "data"
    images = list_files(data / "images" / split, [".jpg"])
    if not images:
        raise InputError(f"{root}: no BSDS images in the split {split!r}")
    return [BsdsItem(path.stem, path, data / "groundTruth" / split / f"{path.stem}.mat") for path in images]
