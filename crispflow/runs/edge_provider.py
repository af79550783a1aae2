"""Where a run's edges come from."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges
from crispflow.io.files import PathLike
from crispflow.io.pairing import partners
from crispflow.ops.executors import spread
from crispflow.types import EdgeDetector, EdgeMap, InputError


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
