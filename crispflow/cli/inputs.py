"""What commands read, and the check that they do not write over it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.cli.cluster import connected
from crispflow.edges.sources import open_source
from crispflow.io.edge_maps import EDGE_SUFFIXES, read_edges
from crispflow.io.images import read_images
from crispflow.io.pairing import FileIndex
from crispflow.ops.executors import spread
from crispflow.types import EdgeDetector, EdgeMap, InputError, IntensityRange, require_same_size


def protect_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Raise if an output is an input, a folder, or named twice."""
    read = {_identity(path) for path in inputs if path}
    written = set()
    for path in filter(None, outputs):
        if _identity(path) in read:
            raise InputError(f"{path}: this is an input, and would be overwritten; choose another output")
        if path.resolve() in written:
            raise InputError(f"{path}: two outputs have this name")
        if path.is_dir():
            raise InputError(f"{path}: expected a file to write, got a folder")
        written.add(path.resolve())


def _identity(path: Path) -> object:
    """Paths that differ may name one file, as ``a.PNG`` and ``a.png`` do on macOS and Windows."""
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()


def read_pair(first: Path, second: Path, intensity_range: IntensityRange = None) -> tuple[np.ndarray, np.ndarray]:
    """Two images of one size, with one intensity range."""
    frames = read_images([first, second], intensity_range=intensity_range)
    require_same_size(str(first), frames[0].shape, str(second), frames[1].shape)
    return frames[0], frames[1]


def partners(path: Path | None, names: Sequence[str], suffixes: Sequence[str]) -> dict[str, Path]:
    """Each image's file by its name: from a folder, or the one file for the one image; none without a ``path``."""
    if path is None:
        return {}
    if path.is_dir():
        return dict(zip(names, FileIndex(path, suffixes).pair(names, allow_extra=True), strict=True))
    if len(names) > 1:
        raise InputError(f"{path}: one file cannot serve {len(names)} images; give a folder")
    return {names[0]: path}


class EdgeProvider:
    """Edges for a command's images: from ``--edges``, a folder of maps, or else a detector.

    Attributes:
        detector: None if the edges come from files.
        files: each image's map by its name.

    With ``remote``, the workers of a cluster will run the detector, and resolve the device for themselves.
    """

    def __init__(
        self,
        spec: str,
        names: Sequence[str],
        device: str,
        precision: str,
        edges: Path | None = None,
        *,
        remote: bool = False,
        **options: Any,
    ) -> None:
        if edges and any(value is not None for value in options.values()):
            raise InputError("--edges takes the detector's place, so the detector's options do not apply")
        source = edges or open_source(spec, device=device, precision=precision, remote=remote, **options)
        self.detector: EdgeDetector | None = None if isinstance(source, Path) else source
        self.files = partners(source if isinstance(source, Path) else None, names, EDGE_SUFFIXES)
        self._source = source

    @property
    def identity(self) -> dict[str, Any]:
        """What saved results record about the edges' origin. Ask where the job runs: it names the device there."""
        return {"name": str(self._source)} if isinstance(self._source, Path) else self._source.identity

    def identity_on(self, scheduler: str | None) -> dict[str, Any]:
        """The `identity` on one of a cluster's workers, or here without one, for a record of the whole run."""
        with connected(scheduler) as cluster:
            return spread(lambda provider: provider.identity, [self], cluster)[0]

    def stored(self, name: str, image: np.ndarray) -> EdgeMap | None:
        """The image's map from its file, or None if the detector is to run."""
        return read_edges(self.files[name], image.shape) if self.files else None
