"""The weights files of proposal presets: list lengths, and a small network that predicts overlap."""

from pathlib import Path

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights, read_weights
from crispflow.types import InputError

BUNDLED = {name: Path(__file__).parent / f"weights/{name}.safetensors" for name in ("scg", "mcg", "accurate")}
# Stored weights fit one list of features, so a change to it needs a new number and the old code kept.
ARCHITECTURE = {"kind": "ranker", "features": 1}


def read_model(source: PathLike) -> Weights:
    """A preset's bundled file, or else one from ``crispflow train``."""
    weights = read_weights(BUNDLED.get(str(source), source))
    if {key: weights.architecture.get(key) for key in ARCHITECTURE} != ARCHITECTURE:
        raise InputError(f"{source}: expected a proposal ranker, got the architecture {weights.architecture}")
    return weights
