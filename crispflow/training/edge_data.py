"""An edge detector's training images and their ground truth."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.datasets import BsdsItem, bsds, voc
from crispflow.io.annotators import read_boundaries, read_segmentations
from crispflow.io.images import list_images
from crispflow.io.label_turns import are_on_stored_pixels, upright_on
from crispflow.io.pairing import FileIndex, item_name
from crispflow.ops.outlines import nearest_known
from crispflow.ops.resizing import shrink
from crispflow.training.engine.reporting import map_with_progress
from crispflow.training.model_labels import ModelLabeller, require_labeller, segmentations, unlabelled
from crispflow.types import InputError, naming, require_same_size
from crispflow.types.errors import require_positive
from crispflow.types.labels import VOID, number_labels

TRUTH_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".npy", ".mat")
# SAM 2.1 places outlines on a coarse grid, so a larger photograph would only have them further off.
_LABELLED_SIDE = 640


@dataclass(frozen=True)
class Example:
    """A photograph and its annotators' work: uint16 label images or bool lines.

    If it is not ``complete``, the ground truth has some edges and says nothing of the others. It says
    nothing at all of the ``(H, W)`` bool pixels that are ``unknown``.
    """

    image: np.ndarray
    truths: list[np.ndarray]
    complete: bool = True
    unknown: np.ndarray | None = None


@dataclass(frozen=True)
class Data:
    """Where examples come from; any combination.

    Attributes:
        bsds: a data set in the layout of BSDS500, and its ``splits``.
        voc: PASCAL VOC. The outlines of the objects in its ``train`` split are extra positives.
        images: a folder of photographs, paired by name with the files in ``edges`` (bright lines on black)
            or in ``labels`` (a value a region). With neither, a teacher supplies the targets.
        labeller: or ``sam2``, which labels the ``images`` with SAM 2.1. It needs the hub extra.
        limit: take only the first so many of the ``images``.
    """

    bsds: Path | None = None
    splits: tuple[str, ...] = ("train",)
    voc: Path | None = None
    images: Path | None = None
    edges: Path | None = None
    labels: Path | None = None
    labeller: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if not ((self.bsds and self.splits) or self.voc or self.images):
            raise InputError("expected data: the key bsds with some splits, voc, or images")
        if (self.edges and self.labels) or ((self.edges or self.labels) and not self.images):
            raise InputError("expected the key images with either edges or labels")
        require_labeller(self.labeller, self.images, self.edges, self.labels)
        if self.limit is not None:
            require_positive(self, "limit")

    def examples(
        self, image: Callable[[Any], np.ndarray] = methodcaller("image"), labeller: ModelLabeller | None = None
    ) -> Iterator[Example]:
        """Load everything, each item's photograph by ``image``, and check the size of each ground truth."""
        for item in [item for split in self.splits for item in bsds(self.bsds, split)] if self.bsds else []:
            yield _example(image(item), item.segmentations(), item.truth_paths[0])
        for objects in voc(self.voc, "train") if self.voc else []:
            annotation = objects.annotation()
            regions = annotation.classes if annotation.instances is None else annotation.instances
            yield _example(image(objects), [regions[nearest_known(regions == VOID)]], objects.class_path, False)
        own = paired_files(self.images, self.edges or self.labels)[: self.limit] if self.images else []
        if self.labeller:
            assert labeller is not None
            yield from map_with_progress(
                lambda item: _model_labelled(image(item), labeller), own, labeller.report, "model labels"
            )
            return
        read_truth = read_boundaries if self.edges else read_segmentations
        truth_paths = [path for item in own for path in item.truth_paths]
        is_stored = are_on_stored_pixels(truth_paths, [item.image_path for item in own])
        for item in own:
            drawn = [truth for path in item.truth_paths for truth in read_truth(path)]
            truths = [upright_on(item.image_path, truth, is_stored) for truth in drawn]
            yield _example(image(item), truths, (*item.truth_paths, item.name)[0], bool(truths))


def paired_files(images: Path, truths: Path | None) -> list[BsdsItem]:
    """Each photograph of a folder with the file of its name in another. One without a partner is an error."""
    paths = list_images(images, recursive=True)
    names = [item_name(path, images) for path in paths]
    partners = FileIndex(truths, TRUTH_SUFFIXES).pair(names, allow_extra=True) if truths else []
    return [BsdsItem(name, paths[index], tuple(partners[index : index + 1])) for index, name in enumerate(names)]


def _model_labelled(image: np.ndarray, labeller: ModelLabeller) -> Example:
    masks = labeller.masks(image := shrink(image, _LABELLED_SIDE))
    return Example(image, segmentations(masks), unknown=unlabelled(masks))


def _example(image: np.ndarray, truths: list[np.ndarray], source: object, complete: bool = True) -> Example:
    with naming(source):
        for truth in truths:
            require_same_size("the ground truth", truth.shape, "its image", image.shape)
    planes = [truth if truth.dtype == bool else number_labels(truth)[1].astype(np.uint16) for truth in truths]
    return Example(image, planes, complete)
