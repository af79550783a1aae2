"""What commands read, and the check that they do not write over it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from crispflow.edges.sources import open_source
from crispflow.io.edge_maps import read_edges
from crispflow.io.images import read_image
from crispflow.io.pairing import FileIndex
from crispflow.types import EdgeDetector, EdgeMap, InputError, require_same_size


def protect_inputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Raise if an output is an input, a folder, or named twice."""
    read = {path.resolve() for path in inputs if path}
    written = set()
    for path in filter(None, outputs):
        if path.resolve() in read:
            raise InputError(f"{path}: this is an input, and would be overwritten; choose another output")
        if path.resolve() in written:
            raise InputError(f"{path}: two outputs have this name")
        if path.is_dir():
            raise InputError(f"{path}: expected a file to write, got a folder")
        written.add(path.resolve())


def read_frames(first: Path, second: Path) -> tuple[np.ndarray, np.ndarray]:
    """Two images of one size."""
    frames = read_image(first), read_image(second)
    require_same_size(str(first), frames[0].shape, str(second), frames[1].shape)
    return frames


class EdgeSupply:
    """Edges for a command's images: from ``--edges``, a folder of maps, or else a detector.

    Attributes:
        detector: None if the edges come from files.
        files: each image's map by its name.
        identity: what saved results record about the edges' origin.
    """

    def __init__(self, spec: str, names: Sequence[str], device: str, precision: str, edges: Path | None = None) -> None:
        self.detector: EdgeDetector | None = None
        self.files: dict[str, Path] = {}
        self.identity = {"name": str(edges or spec)}
        if edges and not edges.is_dir():
            if len(names) > 1:
                raise InputError(f"{edges}: one edge map cannot serve {len(names)} images; give a folder")
            self.files = {names[0]: edges}
            return
        source = open_source(str(edges.resolve()) if edges else spec, device=device, precision=precision)
        if isinstance(source, FileIndex):
            self.files = dict(zip(names, source.pair(names, allow_extra=True), strict=True))
        else:
            self.detector = source
            self.identity = getattr(source, "identity", self.identity)

    def stored(self, name: str, image: np.ndarray) -> EdgeMap | None:
        """The image's map from its file, or None if the detector is to run."""
        return read_edges(self.files[name], image.shape) if self.files else None
