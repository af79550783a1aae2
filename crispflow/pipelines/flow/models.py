"""The weights file of the flow pipeline's small networks."""

from pathlib import Path

from crispflow.io.files import PathLike
from crispflow.io.weights import Weights
from crispflow.pipelines.stage_weights import read_stage_weights

BUNDLED = Path(__file__).parent / "weights/flow.safetensors"
ARCHITECTURE = {"kind": "flow", "features": 1}


def read_model(source: PathLike) -> Weights:
    """The bundled file for ``default``, or else one from ``crispflow train``."""
    return read_stage_weights(BUNDLED if source == "default" else source, ARCHITECTURE, "the flow pipeline's weights")
