"""The settings that all recipes share."""

from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, NewType

import numpy as np

from crispflow.backbones.pretrained import WEIGHTS_SUFFIXES
from crispflow.io.images import read_image
from crispflow.types import InputError
from crispflow.types.errors import require_positive
from crispflow.types.intensities import as_intensity_range

# A model's name, or the path of its file.
Source = NewType("Source", str)
_NOT_SETTINGS = ("card", "cache", "checkpoint_every")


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
        task: what is trained: ``edges``, ``detail``, ``semantic-edges``, ``flow``, ``recovery``, ``ranker``,
            ``refiner``, ``snapper`` or ``picker``.
        cache: a folder for features and a teacher's maps, which runs may share; by default inside the run's.
        intensity_range: the image values that become black and white, or ``"auto"`` for each image's own.
    """

    task: str = "edges"
    card: Card = Card()
    seed: int = 0
    cache: Path | None = None
    intensity_range: tuple[float, ...] | str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**64:
            raise InputError(f"seed must not be negative, and must fit in 64 bits, got {self.seed}")
        as_intensity_range(self.intensity_range)

    def image(self, item: Any) -> np.ndarray:
        """The photograph of a data set's item as ``(H, W, 3)`` uint8, in the recipe's ``intensity_range``."""
        if self.intensity_range is None or item.image_path is None:
            return item.image()
        return read_image(item.image_path, intensity_range=as_intensity_range(self.intensity_range))

    @property
    def settings(self) -> dict[str, Any]:
        """What shapes the weights. Paths keep only their last part, so that a run may move to another machine."""
        return {key: value for key, value in _plain(self).items() if key not in _NOT_SETTINGS}


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Recipe):
    """The further keys of a recipe for a network: the steps between checkpoints, and between validations.

    ``checksums`` is no key: `train` fills it with those of the data and the weights that the recipe names.
    """

    checkpoint_every: int = 100
    validate_every: int = 500
    checksums: dict[str, str] = field(default_factory=dict, hash=False, metadata={"is_key": False})

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "checkpoint_every", "validate_every")


def with_defaults(stored: dict[str, Any], table: Any, usual: Any = None) -> dict[str, Any]:
    """Settings that an earlier release stored, with the default of each key that ``table`` has gained since.

    ``usual`` is this task's default for the table, whose values may not be the class's own.
    """
    filled = dict(stored)
    for key in fields(table):
        value, default = getattr(table, key.name), getattr(usual, key.name, key.default)
        if is_dataclass(value) and isinstance(stored.get(key.name), dict):
            filled[key.name] = with_defaults(stored[key.name], value, default)
        elif key.name not in (*stored, *_NOT_SETTINGS) and default is not MISSING:
            filled[key.name] = _plain(default)
    return filled


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {key.name: _plain(getattr(value, key.name)) for key in fields(value)}
    if isinstance(value, Path) or (isinstance(value, str) and value.endswith(WEIGHTS_SUFFIXES)):
        return Path(value).name
    return [_plain(entry) for entry in value] if isinstance(value, tuple) else value
