"""Edge map files: pictures, ``.npy``, ``.mat`` and EpicFlow's raw float32."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from crispflow.io.arrays import (
    grey_values,
    load_mat,
    load_npy,
    load_picture,
    load_raw,
    only_array,
    png_record,
    write_npy,
    write_raw,
)
from crispflow.io.files import PathLike, atomic, reading, require_suffix
from crispflow.io.images import IMAGE_SUFFIXES
from crispflow.types import EdgeMap, EdgesLike, InputError, as_edges
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.edge_map import warn_of_file

RAW_SUFFIXES = (".f32", ".raw", ".bin")
EDGE_SUFFIXES = (*IMAGE_SUFFIXES, ".npy", ".mat", *RAW_SUFFIXES)
WRITABLE_EDGE_SUFFIXES = (".png", ".npy", *RAW_SUFFIXES)


def read_edges(path: PathLike, shape: tuple[int, ...] | None = None) -> EdgeMap:
    """Read an edge map, bright on dark. One that looks inverted, or is very faint, gives a warning.

    A PNG from ``crispflow edges --invert`` records that it is inverted, and is turned back.

    Args:
        path: an 8- or 16-bit picture, ``.npy`` or ``.mat``; anything else is taken as raw float32.
        shape: the image's ``(H, W)``. The map must then have that size, or be a ``ucm2`` of
            ``(2H + 1, 2W + 1)``, of which the corners ``[2::2, 2::2]`` are taken. Raw files need it.
    """
    return read_edges_or_ucm(path, shape)[0]


def read_edges_or_ucm(
    path: PathLike, shape: tuple[int, ...] | None = None, *, warn: bool = True
) -> tuple[EdgeMap, bool]:
    """As `read_edges`, and whether the file was a ``ucm2``, whose lines are thin already."""
    with reading(path, "an edge map") as file:
        values, is_ucm = load_map(file, shape)
        is_ucm |= shape is not None and values.shape == (2 * shape[0] + 1, 2 * shape[1] + 1)
        edges = as_edges(values[2::2, 2::2] if is_ucm else values, shape, warn=False)
    if warn:
        warn_of_file(edges, path)
    return edges, is_ucm


def load_map(path: Path, shape: tuple[int, ...] | None = None) -> tuple[np.ndarray, bool]:
    """A map's values as they are stored, and whether the file itself calls them ``ucm2``."""
    suffix = path.suffix.lower()
    if suffix == ".mat":
        variables = load_mat(path)
        return (variables["ucm2"], True) if "ucm2" in variables else (drop_unit_axes(only_array(variables), 2), False)
    if suffix == ".npy":
        return drop_unit_axes(load_npy(path), 2), False
    if suffix in IMAGE_SUFFIXES:
        grey = grey_values(picture := load_picture(path))
        if grey is None:
            raise InputError("expected a grey edge map, got a colour picture")
        is_inverted = json.loads(picture.info.get("crispflow", "{}")).get("invert")
        return (~grey if is_inverted else grey), False
    if shape is None:
        raise InputError("raw float32 edges hold no size, so the image's shape must be given")
    return _load_costs(path, shape), False


def read_raw_edges(path: PathLike, shape: tuple[int, ...]) -> np.ndarray:
    """Read ``(H, W)`` headerless little-endian float32 costs: finite, not negative, of any size."""
    with reading(path, "raw edges") as file:
        costs = _load_costs(file, shape)
    warn_of_file(EdgeMap(costs / max(1, costs.max())), path)
    return costs


def _load_costs(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    values = load_raw(path, shape, "<f4", "raw float32 edges")
    if not (np.isfinite(values).all() and values.min() >= 0):
        raise InputError("the edges hold NaN, infinite or negative values")
    return values


def write_edges(path: PathLike, edges: EdgesLike, *, record: Mapping[str, Any] | None = None) -> None:
    """Write the strength as an 8-bit ``.png``, a float32 ``.npy``, or raw float32 (``.f32``).

    A PNG keeps ``record``, such as the detector's identity, as JSON in its ``crispflow`` text chunk.
    """
    suffix = require_suffix(path, WRITABLE_EDGE_SUFFIXES, "an edge file")
    strength = as_edges(edges, warn=False).strength
    if suffix == ".npy":
        write_npy(path, strength)
        return
    if suffix != ".png":
        write_raw(path, strength.astype("<f4"))
        return
    picture = Image.fromarray(np.rint(strength * 255).astype(np.uint8))
    with atomic(path) as partial:
        # Run lengths pack an edge map as tightly as zlib's usual search does, in a quarter of the time.
        picture.save(partial, pnginfo=png_record(record), compress_type=zlib.Z_RLE)
