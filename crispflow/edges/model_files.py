"""Detectors from other people's model files: ONNX, and Structured Edges."""

import hashlib
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from crispflow.edges.adapters import one_channel
from crispflow.edges.detector import Detector
from crispflow.io.files import PathLike, reading
from crispflow.types import InputError, as_array

STRUCTURED_SUFFIXES = (".yml", ".yaml", ".gz")
# OpenCV's forest reads patches of 32 px, and its features are pooled over a few more.
_MIN_FOREST_SIDE = 64


class _FileDetector(Detector):
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.name, self.checksum = path.name, hashlib.sha256(path.read_bytes()).hexdigest()

    @property
    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "checksum": self.checksum}

    def __reduce__(self) -> tuple[Any, ...]:
        """Neither library's model can be pickled, so another process loads the file, once."""
        return _loaded, (type(self), self.path, self.checksum)


class OnnxDetector(_FileDetector):
    """An ONNX model with the input and output that `as_detector` asks of a module, run on the CPU."""

    cacheable = thread_safe = True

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
        return one_channel(as_array(outputs[-1], "the model's output"), pixels.shape)[0, 0]


class StructuredEdges(_FileDetector):
    """Dollár and Zitnick's forest (TPAMI 2015), run by OpenCV from a model file such as ``model.yml.gz``."""

    cacheable = thread_safe = True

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
        margins = [(0, max(0, _MIN_FOREST_SIDE - side)) for side in (height, width)]
        padded = np.pad(image, [*margins, (0, 0)], "edge").astype(np.float32) / 255
        with self.lock:
            return self.forest.detectEdges(padded)[:height, :width].clip(0, 1)


@lru_cache(maxsize=16)
def _loaded(kind: type[_FileDetector], path: Path, checksum: str) -> _FileDetector:
    detector = kind(path)
    if detector.checksum != checksum:
        raise InputError(f"{path}: this process sees another model than the one that sent the detector")
    return detector
