"""Everything that ``--detector`` may name: a detector, a model file, a function or a folder of maps."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from crispflow.edges.detector import Detector
from crispflow.edges.foreign import as_detector
from crispflow.edges.model_files import STRUCTURED_SUFFIXES
from crispflow.edges.registry import DETECTORS, load_detector, require_one_view
from crispflow.types import InputError

_LOADERS = {".safetensors": "ced", ".onnx": "onnx", **dict.fromkeys(STRUCTURED_SUFFIXES, "structured")}


def open_source(spec: str, **options: Any) -> Detector | Path:
    """The detector that ``spec`` names, or its folder of maps. Options are `load_detector`'s."""
    if not all(part.partition(":")[0] in DETECTORS for part in spec.split("+")):
        path, (file, _, classes) = Path(spec), spec.rpartition(":")
        if file.endswith(".safetensors"):
            return load_detector(weights=file, classes=classes, **options)
        if path.is_file() or (path.suffix.lower() in _LOADERS and not path.is_dir()):
            return load_detector(_LOADERS.get(path.suffix.lower(), "ced"), weights=spec, **options)
        if path.is_dir() or ":" in spec:
            require_one_view(spec, options.get("scales", (1,)), options.get("mirror", False))
            return path if path.is_dir() else _import_detector(spec)
    return load_detector(spec, **options)


def _import_detector(spec: str) -> Detector:
    module, _, name = spec.rpartition(":")
    # A console script, unlike ``python -m``, does not look for modules in the working folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        function = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot import the detector {spec!r}: {error}") from error
    if not callable(function):
        raise InputError(f"the detector {spec!r} is a {type(function).__name__}, not a function")
    return as_detector(function)
