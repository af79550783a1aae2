"""The keywords that all runs take."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, TypedDict

from crispflow.types import InputError, IntensityRange


class ClipOptions(TypedDict, total=False):
    """The keywords of every run.

    Attributes:
        overwrite: replace files that crispflow did not write, and remove the frames that an earlier run left.
        progress: is called with the number done and the number in all.
    """

    overwrite: bool
    progress: Callable[[int, int], None] | None


class RunOptions(ClipOptions, total=False):
    """The keywords of a run over images, with those of `ClipOptions`.

    Attributes:
        intensity_range: that of `read_image`.
        executor: does the images in other processes or on other machines, which must see the same files.
        on_error: is called with each image's error as it comes.
        record: further entries for the settings that the results record, such as a preset's name.
    """

    intensity_range: IntensityRange
    executor: Executor | None
    on_error: Callable[[InputError], None] | None
    record: Mapping[str, Any]


def require_known(options: Mapping[str, Any], kind: Any) -> None:
    """Raise as Python does for a keyword that neither the function nor this kind of options has."""
    if unknown := options.keys() - kind.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
