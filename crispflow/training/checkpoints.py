"""Checkpoints, from which a killed run goes on as if it had not stopped."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from crispflow.io.files import atomic, reading
from crispflow.types import InputError

FORMAT_VERSION = 1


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
        with atomic(self.path) as partial, partial.open("wb") as file:
            torch.save(state, file)

    def restore(self) -> list[float]:
        """Load the stored state, if there is one, and return the loss of every step taken."""
        if not self.path.exists():
            return []
        with reading(self.path, "a checkpoint") as file:
            state = torch.load(file, map_location="cpu", weights_only=True)
            if state["format_version"] > FORMAT_VERSION:
                raise InputError(f"checkpoint format {state['format_version']} needs a newer crispflow")
            changed = [key for key, value in state["settings"].items() if self.settings.get(key) != value]
            if changed:
                raise InputError(
                    f"made by a recipe with other {', '.join(changed)} settings; train into another folder"
                )
            for name, part in self.parts.items():
                part.load_state_dict(state["parts"][name])
            return list(state["losses"])
