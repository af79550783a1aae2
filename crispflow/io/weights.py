"""Weights files: safetensors whose metadata say what they are."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from crispflow.io.files import PathLike, reading, write_bytes
from crispflow.types import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Weights:
    """A trained model.

    Attributes:
        architecture: ``kind`` and the options that rebuild the model.
        tensors: its arrays by name.
        card: ``name``, ``version``, ``data``, ``terms`` and the ``recipe`` that made it.
    """

    architecture: dict[str, Any]
    tensors: Mapping[str, np.ndarray]
    card: dict[str, Any]

    @property
    def checksum(self) -> str:
        """SHA-256 of the architecture and of every tensor's name, type, shape and bytes."""
        digest = hashlib.sha256(json.dumps(self.architecture, sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            digest.update(tensor.tobytes())
        return digest.hexdigest()


def write_weights(path: PathLike, weights: Weights) -> None:
    """Write ``weights`` with the format version and their checksum."""
    record = {
        "format_version": FORMAT_VERSION,
        "architecture": weights.architecture,
        "card": weights.card,
        "checksum": weights.checksum,
    }
    tensors = {name: np.require(tensor, requirements="C") for name, tensor in weights.tensors.items()}
    write_bytes(path, save(tensors, metadata={"crispflow": json.dumps(record)}))


def read_weights(path: PathLike) -> Weights:
    """Read a file of `write_weights`; a truncated, foreign, newer or altered one is an error."""
    with reading(path, "safetensors weights") as file, safe_open(file, framework="numpy") as stored:
        metadata = stored.metadata() or {}
        if "crispflow" not in metadata:
            raise InputError("these weights were not written by crispflow")
        record = json.loads(metadata["crispflow"])
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"weights format {record['format_version']} needs a newer crispflow")
        names = stored.keys()
        tensors = {name: stored.get_tensor(name) for name in names}
        weights = Weights(record["architecture"], tensors, record["card"])
        if weights.checksum != record["checksum"]:
            raise InputError("the weights are damaged: their checksum does not match")
        return weights
