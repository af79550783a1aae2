"""Ground-truth boundaries and regions by one or more annotators: BSDS ``.mat``, ``.npy`` stacks and pictures."""

from pathlib import Path

import numpy as np

from crispflow.io.arrays import grey_values, load_mat, load_picture
from crispflow.io.files import PathLike, reading
from crispflow.io.stored_labels import StoredLabels
from crispflow.types import InputError
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.label_coding import as_true_regions


def read_segmentations(path: PathLike) -> list[np.ndarray]:
    """One ``(H, W)`` label image per annotator."""
    with reading(path, "segmentations") as file:
        return [as_true_regions(plane, path) for plane in _planes(file, "Segmentation")]


def read_boundaries(path: PathLike) -> list[np.ndarray]:
    """One ``(H, W)`` bool map per annotator, from files of two values with lines bright on dark."""
    with reading(path, "true boundaries") as file:
        return [as_lines(plane) for plane in _planes(file, "Boundaries")]


def as_lines(values: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool from a map that is 0 off the lines and has one value on them."""
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"expected true boundaries of shape (H, W), got {values.shape}")
    lines = values != 0
    marks = values[lines]
    if (marks != marks[:1]).any():
        raise InputError("expected true boundaries of two values, 0 and one other; got soft values, labels or NaN")
    return lines


def _planes(path: Path, field: str) -> list[np.ndarray]:
    suffix = path.suffix.lower()
    if suffix == ".mat" and (cells := load_mat(path).get("groundTruth")) is not None:
        return [cell[field][0, 0] for cell in cells.ravel()]
    # Lines are what the picture shows, whichever palette index stands for white.
    if field == "Boundaries" and suffix not in (".mat", ".npy"):
        grey = grey_values(load_picture(path))
        if grey is not None:
            return [grey]
    values = drop_unit_axes(StoredLabels.load(path).regions, 3)
    if values.ndim != 3:
        return [values]
    return list(np.moveaxis(values, 2, 0) if values.shape[2] < min(values.shape[:2]) else values)
