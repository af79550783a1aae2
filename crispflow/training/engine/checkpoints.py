"""Checkpoints, from which an interrupted run resumes with the same result."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crispflow.io.files import atomic, reading
from crispflow.types import InputError, naming

FORMAT_VERSION = 1
CHECKPOINT_NAME = "checkpoint.pt"
_REMEDY = "train into another folder, or delete this file to start again"


@dataclass(frozen=True)
class Checkpoint:
    """A file that holds the state of ``parts`` (anything with a ``state_dict``) and the losses so far.

    ``settings`` are those that shape the result: a checkpoint made under others is refused, not reused.
    """

    path: Path
    settings: dict[str, Any]
    parts: Mapping[str, Any]

    def save(self, losses: list[float]) -> None:
        """Store the state after ``len(losses)`` steps."""
        state = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "losses": losses,
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }
        # torch's own writer would hide a full disk behind an error of its zip format.
        buffer = io.BytesIO()
        torch.save(state, buffer)
        with atomic(self.path) as partial:
            partial.write_bytes(buffer.getbuffer())

    def restore(self) -> list[float]:
        """Load the stored state, if there is one, and return the loss of every step taken."""
        if not self.path.exists():
            return []
        state = _read_state(self.path)
        with reading(self.path, "a checkpoint"):
            require_same_settings(state["settings"], self.settings)
            for name, part in self.parts.items():
                # Only a run in fp16 has a gradient scale, and earlier releases stored none.
                if name != "scaler" or state["parts"].get(name):
                    part.load_state_dict(state["parts"][name])
            return list(state["losses"])


def stored_settings(path: Path) -> dict[str, Any]:
    """The settings in the checkpoint at this path; empty if there is none."""
    return _read_state(path)["settings"] if path.exists() else {}


def changed_keys(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """The stored keys whose values differ now, as ``table.key``. Keys that a later release added are not among them."""
    changed = []
    for key, old in stored.items():
        new = settings.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            changed += [f"{key}.{inner}" for inner in changed_keys(old, new)]
        elif old != new:
            changed.append(key)
    return changed


def require_same_settings(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Raise if a checkpoint with the ``stored`` settings belongs to another recipe, or to other data or weights."""
    changed = changed_keys(stored, settings)
    if keys := [key for key in changed if not key.startswith("checksums")]:
        tables = dict.fromkeys(key.partition(".")[0] for key in keys)
        raise InputError(f"made by a recipe with other {', '.join(tables)} settings ({', '.join(keys)}); {_REMEDY}")
    if inputs := [key.removeprefix("checksums.") for key in changed]:
        raise InputError(f"the files named in {', '.join(inputs)} have changed since this run began; {_REMEDY}")


def _read_state(path: Path) -> dict[str, Any]:
    with naming(path):
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            version, _ = state["format_version"], state["settings"]
        except PermissionError:
            raise
        # torch raises unrelated types, with pages of advice on loading unsafely.
        except Exception as error:
            raise InputError(f"damaged, or not a checkpoint of crispflow; {_REMEDY}") from error
        if version > FORMAT_VERSION:
            raise InputError(f"checkpoint format {version} needs a newer crispflow")
        return state
