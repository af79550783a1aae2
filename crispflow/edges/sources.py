"""Everything that ``--detector`` may name: a detector, a weights file, a function or a folder of maps."""

import sys
from importlib import import_module
from pathlib import Path

from crispflow.edges.registry import DETECTORS, load_detector
from crispflow.io.edge_maps import EDGE_SUFFIXES
from crispflow.io.pairing import FileIndex
from crispflow.types import EdgeDetector, InputError


def open_source(spec: str, *, device: str = "auto", precision: str = "auto") -> EdgeDetector | FileIndex:
    """The detector that ``spec`` names, or the index of its folder of precomputed maps."""
    if spec not in DETECTORS:
        if Path(spec).is_dir():
            return FileIndex(spec, EDGE_SUFFIXES)
        if Path(spec).is_file() or spec.endswith(".safetensors"):
            return load_detector(weights=spec, device=device, precision=precision)
        if ":" in spec:
            return _import_function(spec)
    return load_detector(spec, device=device, precision=precision)


def _import_function(spec: str) -> EdgeDetector:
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
    return function
