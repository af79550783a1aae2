"""Learned detectors as ONNX files."""

import json
import warnings

import torch

from crispflow.edges.learned import LearnedDetector
from crispflow.io.files import PathLike, atomic, require_suffix
from crispflow.types import InputError

_FREE_AXES = {0: "batch", 2: "height", 3: "width"}


def export_onnx(weights: PathLike, path: PathLike) -> None:
    """Write a network in fp32, from ``image`` ``(N, 3, H, W)`` RGB in [0, 1] to ``edges`` ``(N, 1, H, W)``.

    Batch, height and width are free. The metadata key ``crispflow`` holds the card and the checksum.
    """
    require_suffix(path, (".onnx",), "an ONNX file")
    try:
        import onnx
    except ImportError as error:
        raise InputError("exporting needs the onnx extra: pip install '.[onnx]'") from error
    detector = LearnedDetector(weights, device="cpu", precision="fp32")
    if detector.tokens is not None:
        raise InputError(f"{weights}: a network on DINOv2 cannot be exported, since its token grid follows the image")
    with atomic(path) as partial, warnings.catch_warnings():
        # The tracing exporter is deprecated, but is the one that every supported torch has.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            detector.network,
            (torch.zeros(1, 3, 75, 101),),
            str(partial),
            input_names=["image"],
            output_names=["edges"],
            dynamic_axes={"image": _FREE_AXES, "edges": _FREE_AXES},
            opset_version=17,
            dynamo=False,
        )
        model = onnx.load(partial)
        onnx.helper.set_model_props(model, {"crispflow": json.dumps(detector.card | {"checksum": detector.checksum})})
        onnx.save(model, partial)
