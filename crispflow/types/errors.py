"""The one error that bad input raises, and the wording of messages."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message is one line that says what was expected and what came."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file or an item before any `InputError` raised inside the block."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}: "):
            raise
        raise InputError(f"{source}: {error}") from error


def choose(options: Mapping[str, T], name: str, what: str) -> T:
    """Return ``options[name]``, or raise an error that lists the choices and suggests the nearest."""
    if name in options:
        return options[name]
    nearest = get_close_matches(str(name), options, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    raise InputError(f"unknown {what} {name!r}{hint}; choose from {', '.join(options)}")


def require_positive(settings: object, *names: str) -> None:
    """Raise unless each named attribute is above zero."""
    for name in names:
        if not getattr(settings, name) > 0:
            raise InputError(f"{name} must be positive, got {getattr(settings, name)}")


def printable(value: Any) -> Any:
    r"""Escape the bytes of file names that are not UTF-8 as ``\xe9``, in text or in lists and dicts of it."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    if isinstance(value, dict):
        return {printable(key): printable(entry) for key, entry in value.items()}
    return [printable(entry) for entry in value] if isinstance(value, list) else value
