"""Everything that ``--detector`` may name: a detector, a model file, a function or a folder of maps."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crispflow.edges.adapters import ModuleDetector, as_detector
from crispflow.edges.detector import Detector
from crispflow.edges.model_files import STRUCTURED_SUFFIXES
from crispflow.edges.registry import DETECTORS, load_detector, require_no_network_options
from crispflow.types import InputError

_LOADERS = {".safetensors": "ced", ".onnx": "onnx", **dict.fromkeys(STRUCTURED_SUFFIXES, "structured")}


def open_source(spec: str, **options: Any) -> Detector | Path:
    """The detector that ``spec`` names, or its folder of maps. Options are `load_detector`'s."""
    if all(part.partition(":")[0] in DETECTORS for part in spec.split("+")):
        return load_detector(spec, **options)
    path, (file, _, classes) = Path(spec), spec.rpartition(":")
    if path.is_dir():
        require_no_network_options(spec, **options)
        if options.get("max_size") is not None:
            raise InputError(f"max_size is for detectors, and {spec} is a folder of maps")
        return path
    if "+" in spec and not (path.is_file() or Path(file).is_file()):
        max_size = options.pop("max_size", None)
        return as_detector(*(open_detector(part, **options) for part in spec.split("+")), max_size=max_size)
    if file.endswith(".safetensors"):
        return load_detector(weights=file, classes=classes, **options)
    if path.is_file() or path.suffix.lower() in _LOADERS:
        return load_detector(_LOADERS.get(path.suffix.lower(), "ced"), weights=spec, **options)
    return _import_detector(spec, **options) if ":" in spec else load_detector(spec, **options)


def open_detector(spec: str, **options: Any) -> Detector:
    """As `open_source`, where a folder of maps would not serve."""
    detector = open_source(spec, **options)
    if isinstance(detector, Path):
        raise InputError(f"{spec}: expected a detector, not a folder of maps")
    return detector


def _import_detector(spec: str, device: str = "auto", remote: bool = False, **options: Any) -> Detector:
    """A user's torch module moves to a ``device`` that is named. Otherwise it stays where its own code put it."""
    require_no_network_options(spec, **options)
    detector = as_detector(import_function(spec, "detector"))
    if isinstance(detector, ModuleDetector) and device != "auto" and not remote:
        from crispflow.backbones.devices import place

        detector.network.to(place(device).device)
    return as_detector(detector, max_size=options.get("max_size"))


def import_object(spec: str, role: str) -> Any:
    """The user's ``module:object``. Errors call it by its ``role``."""
    # A console script, unlike ``python -m``, does not look for modules in the working folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(spec)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the {role} {spec!r}: {error}") from error


def import_function(spec: str, role: str) -> Callable[..., Any]:
    """As `import_object`, for what must be callable."""
    function = import_object(spec, role)
    if not callable(function):
        raise InputError(f"the {role} {spec!r} is a {type(function).__name__}, not a function")
    return function
