"""What a stage, a detector or a task may declare about itself. Any plain function works without declaring anything."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, Literal, Self, TypeVar

S = TypeVar("S")


def declares(stage: object, promise: Literal["cacheable", "thread_safe"]) -> bool:
    """Whether the object, or its own class, sets this attribute to true.

    ``cacheable`` promises that the inputs, and the stage's ``identity`` or else its dataclass fields, decide the
    result. ``thread_safe`` promises that several threads may call it at once. Neither is inherited, since a subclass
    may add the state that breaks it.
    """
    is_own = promise in vars(type(stage)) or promise in getattr(stage, "__dict__", ())
    return is_own and bool(getattr(stage, promise))


def placed(stage: S, device: str, precision: str = "auto") -> S:
    """The stage as its method ``placed(device, precision)`` returns it. One without that method stays as it is."""
    place = getattr(stage, "placed", None)
    return stage if place is None else place(device, precision)


def load(stage: object) -> None:
    """Call the stage's ``load()``, if it has one, so that missing weights or bad settings fail before any work."""
    if hasattr(stage, "load"):
        stage.load()


def cards_of(stage: Any) -> Iterator[dict[str, Any]]:
    """The model cards that a stage lists as ``cards``, and those of the stages in its fields."""
    yield from getattr(stage, "cards", ())
    parts = [getattr(stage, field.name) for field in fields(stage)] if is_dataclass(stage) else stage
    for part in parts if isinstance(parts, tuple | list) else ():
        yield from cards_of(part)


class OnDevice:
    """Gives ``placed`` to a frozen dataclass with the field ``device``, and perhaps ``precision``."""

    def placed(self, device: str, precision: str) -> Self:
        """This stage with the pipeline's choices, except where it has made its own."""
        wanted = {"device": device, "precision": precision}
        changes = {name: value for name, value in wanted.items() if getattr(self, name, None) == "auto" != value}
        return replace(self, **changes) if changes else self  # type: ignore[type-var]
