"""numba's cache of compiled kernels, made to survive damage and to notice changes to the helpers that they call."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

from crispflow.io.cache import file_digest


class KernelCache(FunctionCache):
    """Stands in for the one that ``njit(cache=True)`` makes."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        # Unpickling raises a dozen unrelated types on damaged bytes.
        except Exception:
            # Saving reads the index too, so it is emptied.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # The kernel is compiled by now, so a full disk need not stop the job.
        with suppress(OSError):
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        """numba watches only the kernel's own file, though what it calls is compiled into it."""
        others = _source_files(self._py_func, set()) - {inspect.getfile(self._py_func)}
        return (*super()._index_key(sig, codegen), *(file_digest(Path(file)) for file in sorted(others)))


def _source_files(function: Callable[..., Any], seen: set[Any]) -> set[str]:
    """The files of a function and of all the kernels that it calls, directly or not."""
    seen.add(function)
    files = {inspect.getfile(function)}
    for name in function.__code__.co_names:
        called = function.__globals__.get(name)
        if isinstance(called, Dispatcher) and called.py_func not in seen:
            files |= _source_files(called.py_func, seen)
    return files
