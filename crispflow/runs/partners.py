"""The files that go with a run's images, such as their edge maps."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges
from crispflow.io.files import PathLike
from crispflow.io.pairing import FileIndex
from crispflow.ops.executors import spread
from crispflow.types import EdgeDetector, EdgeMap, InputError


def partners(path: PathLike | None, names: Sequence[str], suffixes: Sequence[str]) -> dict[str, Path]:
    """Each image's file by its name: from a folder, or the one file for the one image; none without a ``path``."""
    if path is None:
        return {}
    if Path(path).is_dir():
        return dict(zip(names, FileIndex(Path(path), suffixes).pair(names, allow_extra=True), strict=True))
    if len(names) > 1:
        raise InputError(f"{path}: one file cannot serve {len(names)} images; give a folder")
    return dict.fromkeys(names, Path(path))


class EdgeProvider:
    """Edges for a run's images: from ``maps``, a file or a folder of them, or else from the detector.

    Attributes:
        detector: None if the edges come from files.
        files: each image's map by its name.
    """

    def __init__(self, detector: EdgeDetector | None, names: Sequence[str], maps: PathLike | None = None) -> None:
        if detector is None and maps is None:
            raise InputError("this run has no detector, so it needs edges=")
        self.detector, self._maps = detector if maps is None else None, maps
        self.files = partners(maps, names, EDGE_SUFFIXES)

    @property
    def identity(self) -> dict[str, Any]:
        """What saved results record about the edges' origin. Ask where the job runs: it names the device there."""
        if self.detector is None:
            return {"name": str(self._maps)}
        name = getattr(self.detector, "__qualname__", type(self.detector).__qualname__)
        return getattr(self.detector, "identity", {"name": name})

    def identity_on(self, executor: Executor | None) -> dict[str, Any]:
        """The `identity` on one of an executor's workers, or here without one, for a record of the whole run."""
        return spread(lambda provider: provider.identity, [self], executor)[0]

    def stored(self, name: str, image: np.ndarray) -> EdgeMap | None:
        """The image's map from its file, or None if the detector is to run."""
        return read_edges(self.files[name], image.shape) if self.files else None
