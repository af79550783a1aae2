"""Files of edges by category: CASENet's 32-bit labels, and a folder of maps a class."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.arrays import load_raw, write_raw
from crispflow.io.edge_maps import write_edges
from crispflow.io.files import PathLike, reading
from crispflow.types import EdgeMap, InputError, as_array

_IGNORE_BIT = 31


def read_edge_labels(path: PathLike, shape: tuple[int, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
    """``(count, H, W)`` bool edges and ``(H, W)`` bool pixels to ignore, for an image of ``shape``.

    The file has no header: one little-endian uint32 a pixel, row by row. Bit k is class k; bit 31 is "ignore".
    """
    with reading(path, "edge labels") as file:
        words = load_raw(file, shape, "<u4", "edge labels")
        bits = np.unpackbits(words[..., None].view(np.uint8), axis=2, bitorder="little")
        planes = bits.view(bool).transpose(2, 0, 1)
        if not 1 <= count <= _IGNORE_BIT or planes[count:_IGNORE_BIT].any():
            raise InputError(f"expected 1 to {_IGNORE_BIT} classes, and no bit set beyond the {count} asked for")
        return planes[:count].copy(), planes[_IGNORE_BIT].copy()


def write_edge_labels(path: PathLike, edges: Any, ignored: Any = None) -> None:
    """Write what `read_edge_labels` reads."""
    planes = as_array(edges, "class edges")
    if planes.ndim != 3 or len(planes) > _IGNORE_BIT or (ignored is not None and np.shape(ignored) != planes.shape[1:]):
        raise InputError(f"expected edges (K, H, W) with K up to {_IGNORE_BIT} and a mask (H, W), got {planes.shape}")
    bits = np.zeros((*planes.shape[1:], _IGNORE_BIT + 1), bool)
    bits[..., : len(planes)] = planes.transpose(1, 2, 0)
    if ignored is not None:
        bits[..., _IGNORE_BIT] = ignored
    write_raw(path, np.packbits(bits, axis=2, bitorder="little"))


def write_class_maps(folder: PathLike, name: str, edges: EdgeMap, *, record: Mapping[str, Any] | None = None) -> None:
    """Write ``folder/class_001/name.png`` and so on, as SBD's and SEAL's evaluators read them."""
    if edges.classes is None:
        raise InputError("expected a detector with classes, such as casenet")
    for number, plane in enumerate(edges.classes, 1):
        write_edges(class_map_path(folder, name, number), plane, record=record)


def class_map_path(folder: PathLike, name: str, number: int) -> Path:
    """Where `write_class_maps` puts the class of this number, counted from 1."""
    return Path(folder) / f"class_{number:03d}/{name}.png"
