"""The sizes, shapes and intensities of objects."""

import math
import os
from numbers import Real
from typing import Any

import numpy as np
from skimage.measure import regionprops_table

from crispflow.io.files import PathLike
from crispflow.io.images import read_raw_image
from crispflow.types import InputError, as_array, require_same_size
from crispflow.types.instances import Cutout, Instances, cutouts

# Each with the power of a pixel's side that is its unit.
_SHAPE_COLUMNS = {
    "area": 2,
    "perimeter": 1,
    "perimeter_crofton": 1,
    "equivalent_diameter_area": 1,
    "feret_diameter_max": 1,
    "axis_major_length": 1,
    "axis_minor_length": 1,
}


def measure(found: Any, image: Any = None, *, pixel_size: float = 1.0) -> dict[str, np.ndarray]:
    """A table with a row for each object, as ``(N,)`` columns by the names of scikit-image's ``regionprops_table``.

    The columns are ``label``, ``area``, ``perimeter``, ``perimeter_crofton`` (the more exact), ``feret_diameter_max``,
    ``equivalent_diameter_area``, ``axis_major_length``, ``axis_minor_length``, ``centroid-0`` (y), ``centroid-1`` (x)
    and ``touches_frame``; and where they are known, ``score``, ``class`` and ``intensity_mean``. That is over all
    channels, and ``intensity_mean-0`` and so on are each channel's.

    Args:
        found: `Instances`, or the labels or masks that it takes. Masks may overlap.
        image: an ``(H, W)`` or ``(H, W, C)`` array, or a file. Its values are taken as they are, so 16 bits stay 16.
            The last of four channels is alpha, and is left out.
        pixel_size: the side of a pixel, in the unit that lengths, areas and centroids get.
    """
    require_pixel_size(pixel_size)
    found = found if isinstance(found, Instances) else Instances(found)
    objects = list(cutouts(found.masks))
    rows = [regionprops_table(own.mask.view(np.uint8), properties=(*_SHAPE_COLUMNS, "centroid")) for _, own in objects]
    table = {"label": np.array([index + 1 for index, _ in objects], int)}
    for name, power in _SHAPE_COLUMNS.items():
        table[name] = np.array([row[name][0] for row in rows]) * pixel_size**power
    corners = np.array([(own.y, own.x) for _, own in objects]).reshape(-1, 2)
    for axis, name in enumerate(("centroid-0", "centroid-1")):
        table[name] = (np.array([row[name][0] for row in rows]) + corners[:, axis]) * pixel_size
    ends = corners + np.array([own.mask.shape for _, own in objects]).reshape(-1, 2)
    table["touches_frame"] = np.asarray(((corners == 0) | (ends == found.shape)).any(axis=1))
    if found.scores is not None:
        table["score"] = found.scores[table["label"] - 1]
    if found.class_names and not isinstance(found.classes, str):
        table["class"] = np.array([found.classes[index] for index, _ in objects], object)
    return table if image is None else table | _intensities([own for _, own in objects], image, found.shape)


def require_pixel_size(pixel_size: float) -> None:
    """Raise unless it is a length."""
    if not (isinstance(pixel_size, Real) and 0 < pixel_size < math.inf):
        raise InputError(f"expected a positive pixel_size, got {pixel_size!r}")


def _stored_values(path: PathLike) -> np.ndarray:
    """The reader gives most grey files three channels."""
    values = np.atleast_3d(read_raw_image(path).values)
    return values[..., :1] if (values == values[..., :1]).all() else values


def _intensities(objects: list[Cutout], image: Any, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    values = _stored_values(image) if isinstance(image, str | os.PathLike) else as_array(image, "an image")
    if values.ndim not in (2, 3):
        raise InputError(f"expected an image of shape (H, W) or (H, W, C), got {values.shape}")
    require_same_size("the image", values.shape, "its objects' masks", shape)
    values = np.atleast_3d(values)
    values = values[..., :3] if values.shape[2] == 4 else values
    means = np.array([values[own.window][own.mask].mean(axis=0, dtype=float) for own in objects])
    means = means.reshape(-1, values.shape[2])
    channels = {f"intensity_mean-{index}": column for index, column in enumerate(means.T)}
    return {"intensity_mean": means.mean(axis=1)} | (channels if len(channels) > 1 else {})
