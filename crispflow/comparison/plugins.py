"""Loading and calling a user's own detectors, tasks and data sets."""

import pkgutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from crispflow.types import InputError
from crispflow.types.stages import declares

_ONE_AT_A_TIME = threading.RLock()


def import_object(spec: str, role: str) -> Any:
    """The user's ``module:object``. Errors call it by its ``role``."""
    # A console script, unlike ``python -m``, does not look for modules in the working folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(spec)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the {role} {spec!r}: {error}") from error


@contextmanager
def calling(owner: object) -> Iterator[None]:
    """Guard a call into a detector or task: lock unless it is ``thread_safe``, and raise only `InputError`."""
    try:
        with nullcontext() if declares(owner, "thread_safe") else _ONE_AT_A_TIME:
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{type(error).__name__}: {error}") from error
