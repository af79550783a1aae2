"""Detectors by name."""

from dataclasses import dataclass
from pathlib import Path

from crispflow.edges.classical import Canny, NoEdges, Sobel
from crispflow.edges.detector import Detector
from crispflow.io.files import PathLike
from crispflow.types import InputError, choose

_WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Entry:
    """A registered detector: its bundled weights file, or the detector itself if it needs none."""

    source: Path | Detector
    summary: str
    licence: str


DETECTORS = {
    "ced": Entry(
        _WEIGHTS / "ced.safetensors",
        "learned crisp boundaries (the default)",
        "trained on BSDS500: non-commercial research and education",
    ),
    "sobel": Entry(Sobel(), "gradient magnitude", "MIT"),
    "canny": Entry(Canny(), "Canny's binary lines", "MIT"),
    "none": Entry(NoEdges(), "no edges, as a control", "MIT"),
}


def load_detector(
    name: str = "ced", *, weights: PathLike | None = None, device: str = "auto", precision: str = "auto"
) -> Detector:
    """Load a detector. Nothing is downloaded, and missing weights are an error.

    Args:
        name: one of those that ``crispflow list`` shows.
        weights: a file from ``crispflow train``, in place of the bundled one.
        device: ``auto`` (CUDA when it is there), ``cpu``, ``cuda`` or ``cuda:N``.
        precision: ``auto`` (bf16 where the hardware has it, else fp32), ``fp32``, ``bf16`` or ``fp16``.
    """
    source = choose(DETECTORS, name, "detector").source
    if isinstance(source, Detector):
        if weights is not None:
            raise InputError(f"the detector {name!r} takes no weights, got {weights}")
        return source
    from crispflow.edges.learned import LearnedDetector

    return LearnedDetector(source if weights is None else weights, device=device, precision=precision)
