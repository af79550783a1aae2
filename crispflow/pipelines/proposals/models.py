"""The weights files of proposal presets: list lengths, and a small network that predicts overlap."""

from pathlib import Path

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.pipelines.stage_weights import read_stage_weights

_NAMES = ("scg", "mcg", "accurate", "mcg-open")
BUNDLED = {name: Path(__file__).parent / f"weights/{name}.safetensors" for name in _NAMES}
# A file that names a ``backbone`` has that network's descriptors as further features, on the axes of its ``basis``.
ARCHITECTURE = {"kind": "ranker", "features": 1}


def read_model(source: PathLike) -> Weights:
    """A preset's bundled file, or else one from ``crispflow train``."""
    return read_stage_weights(BUNDLED.get(str(source), source), ARCHITECTURE, "a proposal ranker")
