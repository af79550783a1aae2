"""The settings that all recipes share."""

from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, NewType

from crispflow.backbones.pretrained import WEIGHTS_SUFFIXES
from crispflow.types import InputError
from crispflow.types.errors import require_positive

# A model's name, or the path of its file.
Source = NewType("Source", str)


@dataclass(frozen=True)
class Card:
    """What a weights file says about itself."""

    name: str = "unnamed"
    version: str = "1"
    data: str = ""
    terms: str = ""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The keys of every recipe.

    Attributes:
        task: what is trained: ``edges``, ``semantic-edges`` or ``ranker``.
        cache: a folder for features and a teacher's maps, which runs may share; by default inside the run's.
    """

    task: str = "edges"
    card: Card = Card()
    seed: int = 0
    cache: Path | None = None

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"seed must not be negative, got {self.seed}")

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the weights. Paths keep only their last part, so that a run may move to another machine."""
        return {key: value for key, value in _plain(self).items() if key not in ("card", "cache", "checkpoint_every")}


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Recipe):
    """The further keys of a recipe for a network: the steps between checkpoints, and between validations."""

    checkpoint_every: int = 100
    validate_every: int = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "checkpoint_every", "validate_every")


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Path) or (isinstance(value, str) and value.endswith(WEIGHTS_SUFFIXES)):
        return Path(value).name
    return [_plain(entry) for entry in value] if isinstance(value, tuple) else value
