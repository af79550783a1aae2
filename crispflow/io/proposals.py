"""Proposal files: our ``.npz``, COCO's ``.json``, MCG's ``.mat``, mask stacks, and boxes as ``.csv``."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.archives import load_archive, write_archive
from crispflow.io.arrays import load_mat, load_npy, write_mat
from crispflow.io.boxes import OWN_LAYOUT, load_boxes
from crispflow.io.coco import coco_text, load_coco
from crispflow.io.files import PathLike, reading, require_suffix, write_text
from crispflow.io.tables import csv_text
from crispflow.types import InputError, Proposals, as_labels
from crispflow.types.proposals import as_proposals_or_boxes

FORMAT_VERSION = 1
WRITABLE_PROPOSAL_SUFFIXES = (".npz", ".json", ".mat", ".csv")
PROPOSAL_SUFFIXES = (*WRITABLE_PROPOSAL_SUFFIXES, ".npy", ".txt", ".tsv")

# MATLAB's boxes are top, left, bottom, right, counted from 1 and inclusive.
_MATLAB_ORDER, _MATLAB_SHIFT = [1, 0, 3, 2], np.array([1, 1, 0, 0])


def write_proposals(
    path: PathLike, proposals: Proposals, *, image_id: int | str | None = None, record: Mapping[str, Any] | None = None
) -> None:
    """Write in the format that the suffix names; ``.csv`` holds boxes in place of masks, and ``.mat`` no classes.

    ``image_id`` is COCO's, by default the file's stem. A name that is a number, or ends in COCO's 12 digits, gives
    that number. ``record`` says what made the proposals, and is kept by ``.npz`` and ``.mat``.
    """
    suffix = require_suffix(path, WRITABLE_PROPOSAL_SUFFIXES, "a proposals file")
    if suffix == ".npz":
        arrays = {field.name: getattr(proposals, field.name) for field in fields(proposals)}
        arrays = {name: values for name, values in arrays.items() if values is not None}
        write_archive(path, "proposals", FORMAT_VERSION, arrays, record)
    elif suffix == ".json":
        write_text(path, coco_text(proposals, Path(path).stem if image_id is None else image_id))
    elif suffix == ".mat":
        write_mat(path, _to_mcg(proposals), record)
    else:
        write_text(path, csv_text(*_box_table(proposals)))


def read_proposals(path: PathLike, shape: tuple[int, ...] | None = None) -> Proposals:
    """Read masks from ``.npz``, one image's COCO ``.json``, MCG's ``.mat``, or an ``(N, H, W)`` ``.npy``.

    ``shape`` is the image's ``(H, W)``, which COCO's polygons need if the file does not give it.
    """
    found = read_proposals_or_boxes(path, shape)
    if not isinstance(found, Proposals):
        raise InputError(f"{path}: expected masks, but this file holds only boxes")
    return found


def read_proposals_or_boxes(path: PathLike, shape: tuple[int, ...] | None = None) -> Proposals | np.ndarray:
    """`Proposals`, or ``(N, 4)`` ``x0, y0, x1, y1`` from a file that has only boxes."""
    suffix = require_suffix(path, PROPOSAL_SUFFIXES, "a proposals file")
    with reading(path, "proposals") as file:
        if suffix == ".npz":
            return Proposals(**load_archive(file, "proposals", FORMAT_VERSION))
        if suffix == ".json":
            return load_coco(file, shape)
        if suffix == ".mat":
            return _from_mcg(load_mat(file))
        array = load_npy(file) if suffix == ".npy" else load_boxes(file)
        return as_proposals_or_boxes(array)


def _box_table(proposals: Proposals) -> tuple[list[str], list[list[Any]]]:
    columns = dict(zip(OWN_LAYOUT.split(), proposals.boxes.T, strict=True))
    # Readers rank by score, and the order of proposals decides their rank.
    columns["score"] = np.minimum.accumulate(proposals.scores)
    if proposals.classes is not None:
        names = proposals.class_names
        columns["class"] = np.array(names, object)[proposals.classes] if names else proposals.classes
        columns["confidence"] = proposals.confidences
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _to_mcg(proposals: Proposals) -> dict[str, np.ndarray]:
    integer = np.uint16 if proposals.superpixels.max() < 65535 else np.uint32
    labels = np.empty((len(proposals), 1), object)
    for index in range(len(proposals)):
        labels[index, 0] = (1 + np.flatnonzero(proposals.membership(index))).astype(integer)[None]
    return {
        "superpixels": (proposals.superpixels + 1).astype(integer),
        "labels": labels,
        "scores": proposals.scores.astype(np.float64)[:, None],
        "bboxes": (proposals.boxes[:, _MATLAB_ORDER] + _MATLAB_SHIFT).astype(np.float64),
    }


def _from_mcg(variables: dict[str, Any]) -> Proposals | np.ndarray:
    scores = variables["scores"].ravel() if "scores" in variables else None
    if "masks" in variables:
        return Proposals.from_masks(np.moveaxis(np.atleast_3d(variables["masks"]), 2, 0), scores)
    if "superpixels" not in variables:
        for name in ("boxes", "bboxes"):
            if name in variables:
                return (variables[name][:, :4] - _MATLAB_SHIFT)[:, _MATLAB_ORDER]
        raise InputError(f"expected superpixels and labels, masks or boxes, got {', '.join(variables)}")
    superpixels, cells = as_labels(variables["superpixels"]).astype(np.int64) - 1, variables["labels"].ravel()
    count = int(superpixels.max()) + 1
    if superpixels.min() < 0 or count > superpixels.size:
        raise InputError(f"expected superpixels counted from 1, got {superpixels.min() + 1} to {count}")
    members = np.zeros((len(cells), (count + 7) // 8), np.uint8)
    for row, cell in zip(members, cells, strict=True):
        inside = cell.ravel().astype(np.int64) - 1
        if ((inside < 0) | (inside >= count)).any():
            raise InputError(f"a proposal names a superpixel outside 1 to {count}")
        row[:] = np.packbits(np.bincount(inside, minlength=count) > 0, bitorder="little")
    return Proposals(superpixels, members, np.linspace(1, 0, len(cells)) if scores is None else scores)
