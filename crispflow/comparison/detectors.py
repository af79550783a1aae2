"""Where each row of a comparison gets its edges: a detector, a folder of maps, or a control."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.comparison.items import Item
from crispflow.comparison.partners import Partners
from crispflow.comparison.plugins import calling
from crispflow.comparison.task import Task
from crispflow.edges.adapters import as_detector
from crispflow.edges.detector import Detector
from crispflow.edges.sources import open_source
from crispflow.io.cache import file_digest
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges_or_ucm
from crispflow.ops.filters import blur
from crispflow.types import EdgeMap, InputError, as_edges
from crispflow.types.stages import declares

NO_EDGES, TRUE_EDGES = "no edges", "true boundaries"
CONTROLS = (NO_EDGES, TRUE_EDGES)
# Makes the true boundaries as soft as a crisp detector's.
_TRUE_EDGES_BLUR = 0.6


class ThinEdgeMap(EdgeMap):
    """A map from a ``ucm2``, whose lines are one pixel wide already."""


@dataclass(frozen=True)
class EdgeSource:
    """One row of a comparison.

    Attributes:
        name: as the report shows it.
        detector: None for a folder of maps, and for a control.
        folder: of maps.
        files: the maps of one item's frames, which `find_maps` finds in that folder.
    """

    name: str
    detector: Detector | None = None
    folder: Path | None = None
    files: tuple[Path, ...] = ()

    @property
    def identity(self) -> dict[str, Any]:
        """Its description in the report."""
        if self.detector is not None:
            return self.detector.identity
        return {"control": self.name} if self.folder is None else {"maps": self.folder.name}

    def cache_key(self, item: Item, task: Task) -> Any:
        """The cache key of its edges on an item; None if what makes them is not declared ``cacheable``."""
        if self.name == TRUE_EDGES:
            is_cacheable = declares(task, "cacheable")
            return (
                [self.name, task.name, task.cache_key(item), item.images_key, item.ground_truth_key]
                if is_cacheable
                else None
            )
        if self.detector is not None and not declares(self.detector, "cacheable"):
            return None
        maps = [(file_digest(file), file.suffix) for file in self.files]
        return [self.detector or maps or self.name, item.images_key]

    def edges(self, item: Item, task: Task, frame: int = 0) -> EdgeMap:
        """Its map of one frame."""
        image = item.frames[frame]
        if self.detector is not None:
            with calling(self.detector):
                return self.detector(image)
        if self.files:
            edges, is_thin = read_edges_or_ucm(self.files[frame], image.shape)
            return ThinEdgeMap(edges.strength) if is_thin else edges
        if self.name == NO_EDGES:
            return EdgeMap(np.zeros(image.shape[:2]))
        with calling(task):
            soft = blur(np.asarray(task.true_boundaries(item, frame), np.float32), _TRUE_EDGES_BLUR)
        return as_edges(soft / max(soft.max(), np.float32(1e-6)), image.shape, warn=False)


def open_detectors(detectors: Mapping[str, Any] | Sequence[str], **options: Any) -> list[EdgeSource]:
    """The detectors, then the two controls. Text and paths mean what they do after ``--detector``."""
    specs = [detectors] if isinstance(detectors, str) else detectors
    named = list(specs.items()) if isinstance(specs, Mapping) else [_name_and_spec(spec) for spec in specs]
    names = [str(name) for name, _ in named]
    if not names or len({*names, *CONTROLS}) < len(names) + len(CONTROLS):
        raise InputError(f"expected one or more detectors, with names of their own, got {names}")
    sources = []
    for name, (_, spec) in zip(names, named, strict=True):
        opened = open_source(str(spec), **options) if isinstance(spec, str | Path) else as_detector(spec)
        sources.append(EdgeSource(name, folder=opened) if isinstance(opened, Path) else EdgeSource(name, opened))
    return [*sources, *map(EdgeSource, CONTROLS)]


def _name_and_spec(spec: Any) -> tuple[Any, Any]:
    """Split ``NAME=DETECTOR``, unless the equals sign is part of a path, as in ``runs/lr=0.1``."""
    if not isinstance(spec, str) or any(map(os.path.exists, (spec, spec.rpartition(":")[0]))):
        return spec, spec
    name, _, detector = spec.partition("=")
    return (name, detector) if name and detector else (spec, spec)


def find_maps(sources: Sequence[EdgeSource], tasks: Mapping[Item, Sequence[Task]]) -> dict[str, Partners]:
    """The maps of each source that is a folder, by its name."""
    names = {
        item: item.frame_names if any(task.every_frame for task in own) else [item.name] for item, own in tasks.items()
    }
    return {source.name: Partners.of(source.folder, EDGE_SUFFIXES, names) for source in sources if source.folder}


def sources_of(item: Item, sources: Sequence[EdgeSource], maps: Mapping[str, Partners]) -> list[EdgeSource]:
    """The edge sources of an item. A folder of maps is left out of the data sets for which it has none."""
    files = {name: each.files.get(item) for name, each in maps.items()}
    return [replace(each, files=own) for each in sources if (own := files.get(each.name, ())) is not None]
