"""Writing a detector for other runtimes."""

from pathlib import Path

from crispflow.edges.export import export_onnx
from crispflow.edges.registry import weights_file
from crispflow.io.files import PathLike
from crispflow.io.outputs import claiming


def export(output: PathLike, detector: PathLike = "ced", *, overwrite: bool = False) -> None:
    """Write a learned detector, by its name or its weights file, as ONNX with free batch, height and width."""
    weights = weights_file(str(detector))
    with claiming([Path(output)], [weights], overwrite=overwrite):
        export_onnx(weights, output)
