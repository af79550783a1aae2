"""Hierarchy files: our ``.npz``, and ``ucm2`` as the BSDS tools keep it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crispflow.io.archives import load_archive, write_archive
from crispflow.io.arrays import load_mat, write_mat
from crispflow.io.edge_maps import load_map
from crispflow.io.files import PathLike, reading, require_suffix
from crispflow.io.stored_labels import LABEL_SUFFIXES, StoredLabels
from crispflow.types import Hierarchy, as_edges

FORMAT_VERSION = 1
WRITABLE_HIERARCHY_SUFFIXES = (".npz", ".mat")
REGION_SUFFIXES = (*LABEL_SUFFIXES, ".npz")


def write_hierarchy(path: PathLike, hierarchy: Hierarchy, *, record: Mapping[str, Any] | None = None) -> None:
    """Write the tree as ``.npz``, or its float64 ``ucm2`` as ``.mat``. ``record`` says what made it."""
    if require_suffix(path, WRITABLE_HIERARCHY_SUFFIXES, "a hierarchy file") == ".mat":
        write_mat(path, {"ucm2": hierarchy.ucm2().astype(np.float64)}, record)
        return
    arrays = {name: getattr(hierarchy, name) for name in ("superpixels", "merges", "heights")}
    write_archive(path, "hierarchy", FORMAT_VERSION, arrays, record)


def read_hierarchy(path: PathLike) -> Hierarchy:
    """Read our ``.npz``, or a ``ucm2`` from ``.mat``, ``.npy`` or a grey picture."""
    with reading(path, "a hierarchy") as file:
        if file.suffix.lower() == ".npz":
            return Hierarchy(**load_archive(file, "hierarchy", FORMAT_VERSION))
        return Hierarchy.from_ucm2(as_edges(load_map(file)[0]).strength)


def read_regions(path: PathLike, shape: tuple[int, ...]) -> Hierarchy | np.ndarray | list[np.ndarray]:
    """Whatever regions a file holds for an ``(H, W)`` image: a tree, a ``ucm2``, or one or more label images."""
    with reading(path, "regions") as file:
        if file.suffix.lower() == ".npz":
            return read_hierarchy(file)
        variables = load_mat(file) if file.suffix.lower() == ".mat" else {}
        if "segs" in variables:
            return list(variables["segs"].ravel())
        values = variables["ucm2"] if "ucm2" in variables else StoredLabels.load(file).regions
        return load_map(file)[0] if values.shape == (2 * shape[0] + 1, 2 * shape[1] + 1) else values
