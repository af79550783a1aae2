"""Earlier names of a stage's settings."""

from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

Stage = TypeVar("Stage", bound=type[Any])


def with_aliases(**current_names: str) -> Callable[[Stage], Stage]:
    """Let a dataclass take and give fields under earlier names, as in ``@with_aliases(old="new")``."""

    def decorate(stage: Stage) -> Stage:
        initialise = stage.__init__

        @wraps(initialise)
        def initialise_with_aliases(self: Any, *values: Any, **settings: Any) -> None:
            # `dataclasses.replace` passes the current name too, so the alias has to win.
            aliased = {new: settings.pop(old) for old, new in current_names.items() if old in settings}
            initialise(self, *values, **settings | aliased)

        stage.__init__, stage.aliases = initialise_with_aliases, current_names
        for old, new in current_names.items():
            setattr(stage, old, property(attrgetter(new), doc=f"An earlier name of ``{new}``."))
        return stage

    return decorate
