"""Where each row of a comparison gets its edges: a detector, a folder of maps, or a control."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.comparison.cases import Case
from crispflow.edges.detector import Detector
from crispflow.edges.foreign import as_detector
from crispflow.edges.sources import open_source
from crispflow.io.cache import file_digest, is_cacheable
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges_or_ucm
from crispflow.io.pairing import FileIndex
from crispflow.types import EdgeMap, InputError

NO_EDGES, TRUE_EDGES = "no edges", "true boundaries"
# Nothing says that a user's function may be called from two threads at once.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Contender:
    """One row.

    Attributes:
        source: None for a control. A folder of maps gives way to one file in `line_ups`.
    """

    name: str
    source: Detector | Path | None = None

    @property
    def identity(self) -> dict[str, Any]:
        """What the report says of it."""
        if isinstance(self.source, Detector):
            return self.source.identity
        return {"control": self.name} if self.source is None else {"maps": self.source.name}

    def key(self, case: Case) -> Any:
        """All that decides its edges on an item, or None for a user's function, which must be run to know."""
        if isinstance(self.source, Path):
            return [case.digest, file_digest(self.source), self.source.suffix]
        return [case.digest, self.source or self.name] if self.source is None or is_cacheable(self.source) else None

    def edges(self, case: Case) -> tuple[EdgeMap, bool]:
        """Its map, and whether that is thin already. Whatever a detector raises becomes an `InputError`."""
        image = case.image
        if isinstance(self.source, Path):
            return read_edges_or_ucm(self.source, image.shape)
        if self.source is None:
            return EdgeMap(case.true_edges() if self.name == TRUE_EDGES else np.zeros(image.shape[:2])), False
        try:
            with nullcontext() if is_cacheable(self.source) else _ONE_AT_A_TIME:
                return self.source(image), False
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{type(error).__name__}: {error}") from error


def enlist(detectors: Mapping[str, Any] | Sequence[str], **options: Any) -> list[Contender]:
    """The detectors, then the two controls. Text and paths mean what they do after ``--detector``."""
    specs = [detectors] if isinstance(detectors, str) else detectors
    named = list(specs.items()) if isinstance(specs, Mapping) else [(spec, spec) for spec in specs]
    names = [str(name) for name, _ in named] + [NO_EDGES, TRUE_EDGES]
    if not named or len(set(names)) < len(names):
        raise InputError(f"expected one or more detectors, with names of their own, got {names[:-2]}")
    sources = [open_source(str(s), **options) if isinstance(s, str | Path) else as_detector(s) for _, s in named]
    return list(map(Contender, names, [*sources, None, None]))


def line_ups(contenders: Sequence[Contender], cases: Sequence[Case]) -> list[list[Contender]]:
    """For each item, those who take part, a folder with its one file. It sits out sets that it has no map of."""
    columns: list[list[Contender | None]] = []
    for contender in contenders:
        if not isinstance(contender.source, Path):
            columns.append([contender] * len(cases))
            continue
        index = FileIndex(contender.source, EDGE_SUFFIXES)
        files: dict[tuple[str, str], Path] = {}
        for dataset in dict.fromkeys(case.dataset for case in cases):
            names = [case.name for case in cases if case.dataset == dataset]
            # Sets such as Sintel's two passes share names, so each may have a subfolder of its own.
            own = FileIndex(index.folder / dataset, EDGE_SUFFIXES) if _has_folder(index, dataset) else index
            found = {name: own.find(name) for name in own.present(names)}
            # A map that is missing from a set is a failed item, not a smaller set.
            files |= {(dataset, name): found.get(name, own.folder / f"{name}.png") for name in names if found}
        if not files:
            raise InputError(f"{contender.source}: no maps named after the items, such as {cases[0].name}")
        paths = (files.get((case.dataset, case.name)) for case in cases)
        columns.append([replace(contender, source=path) if path else None for path in paths])
    return [[entry for entry in row if entry] for row in zip(*columns, strict=True)]


def _has_folder(index: FileIndex, name: str) -> bool:
    return name in (path.name for path in index.folder.glob("*/"))
