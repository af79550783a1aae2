"""The weights files of learned stages."""

import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from crispflow.io.files import PathLike, reading
from crispflow.io.weights import Weights, read_weights
from crispflow.types import InputError


def read_stage_weights(path: PathLike, architecture: dict[str, Any], what: str) -> Weights:
    """A file whose architecture has these entries; ``what`` names it in errors. An unchanged file is read once.

    Stored weights fit one list of features, so a change to that list needs a new number there and the old code kept.
    """
    with reading(path, "safetensors weights") as file:
        status = file.stat()
    weights = _read(Path(path), (status.st_ino, status.st_size, status.st_mtime_ns))
    if {key: weights.architecture.get(key) for key in architecture} != architecture:
        raise InputError(f"{path}: expected {what}, got the architecture {weights.architecture}")
    return weights


def trained_scaling(weights: Weights) -> str:
    """The scale of the edges that the weights learned from. Files from before there were two name none."""
    return weights.architecture.get("scaling", "rank")


def with_weights(stage: Any, weights: PathLike) -> Any:
    """The stage as its method ``with_weights`` returns it. One without that method may hide a network, so it warns."""
    if hasattr(stage, "with_weights"):
        return stage.with_weights(weights)
    if stage is not None:
        name = getattr(stage, "__name__", type(stage).__name__)
        warnings.warn(f"the stage {name} has no method with_weights, so it does not get {weights}", stacklevel=3)
    return stage


@lru_cache(maxsize=16)
def _read(path: Path, _version: tuple[int, ...]) -> Weights:
    return read_weights(path)
