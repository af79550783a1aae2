"""Progress while numba compiles our kernels."""

import logging
import time
from typing import Any

from numba.core import event

_SECONDS_BETWEEN_LINES = 2.0


class CompilationListener(event.Listener):
    """For the event ``numba:compile``. numba compiles under one lock, so one thread calls it at a time."""

    def __init__(self) -> None:
        self._depth, self._done, self._seconds, self._logged_at = 0, 0, 0.0, 0.0
        self._started = 0.0

    def on_start(self, started: Any) -> None:
        if not _is_ours(started):
            return
        self._depth += 1
        if self._depth == 1:
            self._started = time.monotonic()

    def on_end(self, ended: Any) -> None:
        if not _is_ours(ended):
            return
        self._depth -= 1
        if self._depth:
            return
        self._done += 1
        self._seconds += time.monotonic() - self._started
        if self._seconds - self._logged_at >= _SECONDS_BETWEEN_LINES:
            self._logged_at, part = self._seconds, _module(ended).removeprefix("crispflow.").removeprefix("pipelines.")
            logging.getLogger("crispflow").warning(
                "compiling kernels, which later runs reuse: %d in %.0f s, now at %s", self._done, self._seconds, part
            )


def _module(compilation: Any) -> str:
    return compilation.data["dispatcher"].py_func.__module__


def _is_ours(compilation: Any) -> bool:
    return _module(compilation).startswith("crispflow.")
