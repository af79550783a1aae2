"""Detectors by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crispflow.edges.classical import Canny, NoEdges, Sobel
from crispflow.edges.combined import Combined
from crispflow.edges.detector import BUNDLED, Detector
from crispflow.edges.model_files import OnnxDetector, StructuredEdges
from crispflow.edges.size_limit import SizeLimited
from crispflow.io.files import PathLike
from crispflow.ops.resizing import require_max_size
from crispflow.types import InputError, choose

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Entry:
    """A registered detector: its bundled weights file, the detector itself, or what reads a user's model."""

    source: Path | Detector | Callable[[PathLike], Detector]
    summary: str
    licence: str


_BSDS = "trained on BSDS500: non-commercial research and education"
_BSDS_VOC = "trained on BSDS500 and VOC2007: non-commercial research and education"
_CAMVID = "trained on CamVid, BSDS500 and VOC2007: non-commercial research and education"
_COCO = "trained on COCO, BSDS500 and VOC2007: non-commercial research and education"
_OPEN = "open: trained on CC BY photographs that SAM 2.1 labelled"

DETECTORS = {
    "ced": Entry(BUNDLED / "ced.safetensors", "learned crisp boundaries (the default)", _BSDS_VOC),
    "ced-tiny": Entry(BUNDLED / "ced-tiny.safetensors", "small and quick, for video", _BSDS_VOC),
    "ced-large": Entry(BUNDLED / "ced-large.safetensors", "the most accurate; needs the hub extra", _BSDS),
    "ced-open": Entry(BUNDLED / "ced-open.safetensors", "as ced, and fit for products", _OPEN),
    "hed": Entry(BUNDLED / "hed.safetensors", "the baseline, with thick lines", _BSDS),
    "casenet": Entry(BUNDLED / "casenet.safetensors", "edges of VOC's 20 classes; needs the hub extra", _BSDS_VOC),
    "casenet-streets": Entry(
        BUNDLED / "casenet-streets.safetensors", "edges of 11 classes of streets; needs the hub extra", _CAMVID
    ),
    "casenet-coco": Entry(
        BUNDLED / "casenet-coco.safetensors", "edges of COCO's 80 classes; needs the hub extra", _COCO
    ),
    "sobel": Entry(Sobel(), "gradient magnitude", "MIT"),
    "canny": Entry(Canny(), "Canny's binary lines", "MIT"),
    "none": Entry(NoEdges(), "no edges, as a control", "MIT"),
}
MODEL_READERS = {
    "structured": Entry(StructuredEdges, "Structured Edges, from your model.yml.gz", "your model's"),
    "onnx": Entry(OnnxDetector, "any network, from your .onnx file", "your model's"),
}


def weights_file(source: str) -> Path:
    """The bundled file of a learned detector's name, or else ``source`` as a path."""
    if source.endswith(".safetensors"):
        return Path(source)
    learned = {name: entry.source for name, entry in DETECTORS.items() if isinstance(entry.source, Path)}
    return choose(learned, source, "learned detector")


def load_detector(
    name: str = "ced",
    *,
    weights: PathLike | None = None,
    device: "str | torch.device" = "auto",
    precision: str = "auto",
    scales: Sequence[float] = (1,),
    mirror: bool = False,
    classes: Sequence[str] | None = None,
    max_size: int | None = None,
    detail: float | None = None,
    remote: bool = False,
) -> Detector:
    """Load a detector. Missing weights are an error. Only those on DINOv2 download anything.

    Args:
        name: one of those that ``crispflow list`` shows. ``casenet:person,car`` chooses classes, and
            ``ced+casenet`` is the mean of two detectors.
        weights: a file from ``crispflow train``, in place of the bundled one; or the model of ``onnx``
            or ``structured``.
        device: ``auto`` (CUDA when it is there), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``; or a `torch.device`.
        precision: ``fp32``, ``bf16``, ``fp16`` or ``int8``. ``auto`` is bf16 where the hardware has it; else int8
            for the bundled ``ced``, ``ced-open`` and ``ced-tiny`` on x86; else fp32.
        scales: average a learned detector over these sizes of the image; the CED paper has 0.5, 1 and 2.
        mirror: and over the mirrored image.
        classes: keep only these of the detector's classes, in this order.
        max_size: on a larger image, decide which edges exist at this longer side, in pixels. They are drawn at
            full size, as thin lines on the image's own contours. The bundled CASENets have a bound of their own.
        detail: from 0, the outlines of objects, to 1, every real edge. 0.5 is the same as None.
        remote: the detector is for the workers of a cluster, which resolve ``device`` and ``precision`` themselves.
            This machine need not have the device, and keeps its own copy on the CPU.
    """
    options: dict[str, Any] = {"device": device, "precision": precision, "scales": scales, "mirror": mirror}
    options |= {"detail": detail, "remote": remote}
    if max_size is None:
        return _load(name, weights, classes, options, resizes=True)
    max_size = require_max_size(max_size)
    return SizeLimited(_load(name, weights, classes, options, resizes=False), max_size)


def _load(
    name: str, weights: PathLike | None, classes: Sequence[str] | None, options: dict[str, Any], resizes: bool
) -> Detector:
    if not isinstance(name, str):
        raise InputError(f"expected a detector's name, got {name!r}; pass a file as weights=")
    if "+" in name:
        if weights is not None or classes is not None:
            raise InputError(f"a combination such as {name!r} takes neither weights nor classes")
        return Combined(tuple(_load(part, None, None, options, resizes) for part in name.split("+")))
    name, colon, listed = name.partition(":")
    classes = listed if colon else classes
    if isinstance(classes, str):
        classes = [part.strip() for part in classes.split(",")]
    source = choose(DETECTORS | MODEL_READERS, name, "detector").source
    if isinstance(source, Path):
        from crispflow.edges.learned import LearnedDetector

        return LearnedDetector(source if weights is None else weights, classes=classes, resizes=resizes, **options)
    require_no_network_options(name, **options)
    if classes is not None:
        raise InputError(f"the detector {name!r} has no classes to choose from")
    if isinstance(source, Detector):
        if weights is not None:
            raise InputError(f"the detector {name!r} takes no weights, got {weights}")
        return source
    if weights is None:
        raise InputError(f"the detector {name!r} needs your model file: pass it as weights=, or to --detector")
    return source(weights)


def require_no_network_options(
    name: str, scales: Sequence[float] = (1,), mirror: bool = False, detail: float | None = None, **_: Any
) -> None:
    """Raise if ``scales``, ``mirror`` or ``detail`` is set for a detector that is not one of our networks."""
    if detail is not None:
        raise InputError(f"the detector {name!r} has no detail dial; the bundled ced, ced-open and ced-tiny have one")
    if tuple(scales) != (1,) or mirror:
        raise InputError(f"scales and mirror are for learned detectors, not for {name!r}")
