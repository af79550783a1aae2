"""Everything that ``--detector`` may name: a detector, a model file, a function or a folder of maps."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from crispflow.edges.adapters import ModuleDetector, as_detector
from crispflow.edges.detector import Detector
from crispflow.edges.model_files import STRUCTURED_SUFFIXES
from crispflow.edges.registry import DETECTORS, load_detector, require_no_network_options
from crispflow.edges.size_limit import SizeLimited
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
            require_no_network_options(spec, **options)
            if (max_size := options.get("max_size")) is None:
                return path if path.is_dir() else _import_detector(spec, **options)
            if path.is_dir():
                raise InputError(f"max_size is for detectors, and {spec} is a folder of maps")
            return SizeLimited(_import_detector(spec, **options), max_size)
    return load_detector(spec, **options)


def open_detector(spec: str, **options: Any) -> Detector:
    """As `open_source`, where a folder of maps would not serve."""
    detector = open_source(spec, **options)
    if isinstance(detector, Path):
        raise InputError(f"{spec}: expected a detector, not a folder of maps")
    return detector


def _import_detector(spec: str, device: str = "auto", remote: bool = False, **_: Any) -> Detector:
    """A user's torch module moves to a ``device`` that is named. Otherwise it stays where its own code put it."""
    detector = as_detector(import_function(spec, "detector"))
    if isinstance(detector, ModuleDetector) and device != "auto" and not remote:
        from crispflow.backbones.devices import place

        detector.network.to(place(device).device)
    return detector


def import_function(spec: str, role: str) -> Callable[..., Any]:
    """The user's ``module:function``. Errors call it by its ``role``."""
    module, _, name = spec.rpartition(":")
    # A console script, unlike ``python -m``, does not look for modules in the working folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        function = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot import the {role} {spec!r}: {error}") from error
    if not callable(function):
        raise InputError(f"the {role} {spec!r} is a {type(function).__name__}, not a function")
    return function
