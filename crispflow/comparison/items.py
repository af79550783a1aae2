"""What a comparison runs on: data sets of items, each with its images and its ground truth."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from crispflow.comparison.plugins import calling
from crispflow.eval.boundary_counts import as_true_boundaries
from crispflow.eval.items import annotators
from crispflow.io.annotators import read_boundaries, read_segmentations
from crispflow.io.cache import digest, file_digest, item_digest
from crispflow.io.flow import read_flow
from crispflow.io.images import read_images
from crispflow.io.label_files import LabelFiles
from crispflow.ops.outlines import label_boundaries
from crispflow.types import Annotation, InputError, IntensityRange, as_images, choose
from crispflow.types.arrays import as_flow
from crispflow.types.label_coding import LabelCoding

R = TypeVar("R")


def _read_alone(path: Any) -> Annotation:
    files = LabelFiles.of([path], "regions")
    return Annotation(*[files.coding().with_standard_void(files[0])] * 2)


def _as_annotation(labels: Any) -> Annotation:
    """Outside a comparison, which decides for a whole data set, an item is a set of one."""
    if isinstance(labels, Annotation):
        return labels
    return Annotation(*[LabelCoding.of([labels]).with_standard_void(labels)] * 2)


# The kinds of ground truth that the built-in tasks use: how a file is read, and how a value is converted.
_KINDS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "boundaries": (read_boundaries, as_true_boundaries),
    "regions": (read_segmentations, annotators),
    "flow": (read_flow, as_flow),
    "objects": (_read_alone, _as_annotation),
    "classes": (_read_alone, _as_annotation),
}


@dataclass(frozen=True, eq=False)
class Item:
    """One image, pair or clip with its ground truth. Files are read on first use, and freed when the item is done.

    ``item[kind]`` is the ground truth of that kind, and ``kind in item`` says whether there is any.

    Attributes:
        name: unique in its data set. Folders of edge maps are matched by it.
        images: a file or an array; for a pair or a clip, a list of them.
        ground_truth: by kind, a value or a function with no arguments that loads it. The built-in tasks use these
            kinds, which may also be files: ``boundaries`` (a bool map an annotator), ``regions`` (a label image an
            annotator, which also gives ``boundaries``), ``flow`` (``(H, W, 2)``), and ``objects`` and ``classes``
            (a label image or an `Annotation`). Any other kind reaches your own task as it is.
        group: items of one group, such as the frames of a sequence, are resampled together. By default it is alone.
        source: the record from `crispflow.datasets` that names all its files, so that a cached run decodes none.
        dataset: set by `compare`, as are the next two.
        intensity_range: as in `read_image`.
        cache: the comparison's cache folder, for a pipeline's ``cache=``.
    """

    name: str
    images: Any
    ground_truth: Mapping[str, Any]
    _: KW_ONLY
    group: str = ""
    source: Any = None
    dataset: str = ""
    intensity_range: IntensityRange = None
    cache: Path | None = None
    _loaded: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.ground_truth, Mapping):
            got = type(self.ground_truth).__name__
            raise InputError(f"{self.name}: expected ground truth by kind, such as {{'regions': labels}}, got {got}")
        images = tuple(self.images) if isinstance(self.images, list | tuple) else (self.images,)
        if len({_is_path(image) for image in images}) != 1:
            raise InputError(f"{self.name}: expected one or more images, either all files or all arrays")
        object.__setattr__(self, "images", tuple(Path(image) if _is_path(image) else image for image in images))
        object.__setattr__(self, "name", str(self.name))

    def __contains__(self, kind: str) -> bool:
        return kind in self.ground_truth or (kind == "boundaries" and "regions" in self.ground_truth)

    def __getitem__(self, kind: str) -> Any:
        return self.once(("ground truth", kind), lambda: self._load(kind))

    @cached_property
    def frames(self) -> list[np.ndarray]:
        """All its images as ``(H, W, 3)`` uint8 RGB, converted with one intensity range."""
        convert = read_images if self.photograph else as_images
        return list(convert(self.images, intensity_range=self.intensity_range))

    @property
    def image(self) -> np.ndarray:
        """The first frame."""
        return self.frames[0]

    @property
    def photograph(self) -> Path | None:
        """The first frame's file, if it is one."""
        return self.images[0] if _is_path(self.images[0]) else None

    @property
    def frame_names(self) -> list[str]:
        """What each frame's map is called in a folder of edge maps, such as ``bear/00001``."""
        stems = (image.stem if _is_path(image) else f"{index:05d}" for index, image in enumerate(self.images))
        return [f"{self.name}/{stem}" for stem in stems]

    def once(self, key: Hashable, compute: Callable[[], R]) -> R:
        """Memoise ``compute()`` for all detectors and tasks on this item. It must not depend on the edges."""
        if key not in self._loaded:
            self._loaded[key] = compute()
        return self._loaded[key]

    def frame_key(self, frame: int) -> str:
        """SHA-256 of one image."""
        return file_digest(self.images[frame]) if self.photograph else digest(self.frames[frame])

    @cached_property
    def images_key(self) -> str:
        """SHA-256 of the images, and of how they are read."""
        return digest([list(map(self.frame_key, range(len(self.images)))), self.intensity_range])

    @cached_property
    def ground_truth_key(self) -> Any:
        """The ground truth's part of a cache key. With a value that cannot be hashed, nothing is cached."""
        if self.source is None:
            return {kind: self[kind] for kind in self.ground_truth}
        options = [getattr(self.source, name, None) for name in ("dataset", "masks")]
        return digest([item_digest(self.source), options, sorted(self.ground_truth)])

    def _load(self, kind: str) -> Any:
        if kind in self and kind not in self.ground_truth:
            return [label_boundaries(labels) for labels in self["regions"]]
        value = choose(self.ground_truth, kind, "kind of ground truth")
        if callable(value):
            with calling(value) if self.source is None else nullcontext():
                value = value()
        if kind not in _KINDS:
            return value
        read, convert = _KINDS[kind]
        return convert(read(value) if _is_path(value) else value)


@dataclass(frozen=True)
class Dataset:
    """Items under a name. Each task runs on those that have the ground truth it needs.

    Attributes:
        split: the official split that it is, if any; the report uses it to say whether a detector was trained on it.
        cautions: sentences for the top of the report.
    """

    name: str
    items: Sequence[Item]
    split: str = ""
    cautions: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "items", tuple(self.items))
        if not self.items:
            raise InputError(f"the data set {self.name!r} has no items")
        for item in self.items:
            if not isinstance(item, Item):
                raise InputError(f"expected the data set {self.name!r} to hold Items, got a {type(item).__name__}")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
