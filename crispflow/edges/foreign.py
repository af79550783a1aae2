"""Other people's detectors behind our interface: functions, torch modules, ONNX files and Structured Edges."""

import hashlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from crispflow.edges.detector import Detector
from crispflow.io.files import PathLike, reading
from crispflow.types import EdgeMap, InputError, as_array, as_edges, as_image

if TYPE_CHECKING:
    import torch

STRUCTURED_SUFFIXES = (".yml", ".yaml", ".gz")
# OpenCV's forest reads patches of 32 px, and its features are pooled over a few more.
_LEAST_FOREST_SIDE = 64


def as_detector(detector: Any) -> Detector:
    """Give a function or a `torch.nn.Module` the detector interface, with its checks and ``batch``.

    A function maps ``(H, W, 3)`` uint8 RGB to an `EdgeMap` or an ``(H, W)`` array. A module maps
    ``(N, 3, H, W)`` RGB in [0, 1] to ``(N, 1, H, W)`` or ``(N, H, W)`` in [0, 1]; of a list of outputs the
    last counts. It runs where its parameters are, in eval mode.
    """
    if isinstance(detector, Detector):
        return detector
    if not callable(detector):
        raise InputError(f"expected a function or a torch module as the detector, got {type(detector).__name__}")
    return ModuleDetector(detector) if hasattr(detector, "named_parameters") else FunctionDetector(detector)


@dataclass(frozen=True, eq=False)
class FunctionDetector(Detector):
    """A user's function. Nothing identifies what it does, so its results are never cached."""

    function: Callable[..., Any]
    cacheable = False

    @property
    def identity(self) -> dict[str, Any]:
        named = self.function if hasattr(self.function, "__qualname__") else type(self.function)
        return {"name": f"{named.__module__}:{named.__qualname__}"}

    def __call__(self, image: Any) -> EdgeMap:
        pixels = as_image(image)
        return as_edges(self._edges(pixels), pixels.shape)

    def _edges(self, image: np.ndarray) -> Any:
        # A function that draws on its argument must not change what later stages see.
        return self.function(image.copy())


class ModuleDetector(FunctionDetector):
    """A user's `torch.nn.Module`."""

    @property
    def network(self) -> Any:
        """The module."""
        return self.function

    def _edges(self, image: np.ndarray) -> Any:
        import torch

        return self._strengths(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0, 0]

    def _strengths(self, images: "torch.Tensor") -> "torch.Tensor":
        import torch

        modes = {part: part.training for part in self.network.modules()}
        try:
            with torch.no_grad():
                output = self.network.eval()(images.to(next(self.network.parameters(), images)))
        finally:
            for part, mode in modes.items():
                part.training = mode
        return _one_channel(output[-1] if isinstance(output, list | tuple) else output, images.shape).float()


class _FileDetector(Detector):
    def __init__(self, path: Path) -> None:
        self.name, self.checksum = path.name, hashlib.sha256(path.read_bytes()).hexdigest()

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "checksum": self.checksum}


class OnnxDetector(_FileDetector):
    """An ONNX model with the input and output that `as_detector` asks of a module, run on the CPU."""

    def __init__(self, path: PathLike) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError(f"{path}: running ONNX needs the onnx extra: pip install '.[onnx]'") from error
        with reading(path, "an ONNX model") as file:
            super().__init__(file)
            options = onnxruntime.SessionOptions()
            # Failures are raised, and need not be logged as well.
            options.log_severity_level = 4
            self.session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def _strength(self, image: np.ndarray) -> np.ndarray:
        pixels = image.transpose(2, 0, 1)[None].astype(np.float32) / 255
        try:
            outputs = self.session.run(None, {self.session.get_inputs()[0].name: pixels})
        # onnxruntime's errors share no base class.
        except Exception as error:
            raise InputError(f"{self.name} cannot take an input of shape {pixels.shape}: {error}") from error
        return _one_channel(as_array(outputs[-1], "the model's output"), pixels.shape)[0, 0]


class StructuredEdges(_FileDetector):
    """Dollár and Zitnick's forest (TPAMI 2015), run by OpenCV from a model file such as ``model.yml.gz``."""

    def __init__(self, path: PathLike) -> None:
        if not hasattr(cv2, "ximgproc"):
            raise InputError("Structured Edges needs opencv-contrib-python-headless, but another OpenCV is installed")
        with reading(path, "a Structured Edges model") as file:
            super().__init__(file)
            # OpenCV takes any YAML file for a forest, and would later divide by its zero settings.
            stored = cv2.FileStorage(str(file), cv2.FILE_STORAGE_READ)
            if stored.getNode("options").empty() or stored.getNode("childs").empty():
                raise InputError("expected a Structured Edges model, with the keys options and childs")
            self.forest = cv2.ximgproc.createStructuredEdgeDetection(str(file))
        self.lock = threading.Lock()

    def _strength(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        margins = [(0, max(0, _LEAST_FOREST_SIDE - side)) for side in (height, width)]
        padded = np.pad(image, [*margins, (0, 0)], "edge").astype(np.float32) / 255
        with self.lock:
            return self.forest.detectEdges(padded)[:height, :width].clip(0, 1)


def _one_channel(output: Any, shape: tuple[int, ...]) -> Any:
    expected = (shape[0], 1, *shape[2:])
    maps = output[:, None] if getattr(output, "ndim", 0) == 3 else output
    if tuple(getattr(maps, "shape", ())) != expected:
        raise InputError(f"expected the network to give {expected}, got {getattr(output, 'shape', type(output))}")
    return maps
