"""How hot loops are compiled and spread over the cores.

Kernels release the GIL and run on plain Python threads. numba's own parallel layers are avoided because,
depending on which one is installed, they abort after a fork or when two threads call at once.

Every user waits once for each kernel to compile, so a kernel holds only what numpy cannot do as quickly. Assigning
an array to a slice, array arithmetic, sets and dicts each cost seconds. A literal argument compiles its callee again.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from crispflow.ops.compilation import CompilationListener
from crispflow.ops.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_WORKER_PREFIX = "crispflow-worker"
# Lets sums vectorise, but keeps NaN and infinity meaningful.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}

event.register("numba:compile", CompilationListener())


def _compiled(function: F, **options: Any) -> F:
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # numba raises this when neither the package's folder nor the user's cache folder can be written.
    with suppress(RuntimeError):
        compiled._cache = KernelCache(function)
    return compiled


def kernel(function: F) -> F:
    """Compile with exact float arithmetic, cached on disk and free of the GIL."""
    return _compiled(function)


def vector_kernel(function: F) -> F:
    """Like `kernel`, but the compiler may reorder float arithmetic to use SIMD."""
    return _compiled(function, fastmath=_REORDERING)


def vector_helper(function: F) -> F:
    """A `vector_kernel` that only kernels call. It compiles sooner, with no entry from Python and no cache entry."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(error_model="numpy", fastmath=_REORDERING, **wrappers)(function)


def inline_kernel(function: F) -> F:
    """Compile a helper that is inlined into the kernels that call it, which avoids reference counting on its arrays."""
    return numba.njit(inline="always", error_model="numpy")(function)


@inline_kernel
def filled(shape: Any, value: Any, dtype: Any) -> np.ndarray:
    """``np.full`` for kernels. That and ``np.zeros`` compile three functions of numba's for each type."""
    array = np.empty(shape, dtype)
    array[:] = value
    return array


def thread_count() -> int:
    """The cores available to this process, or ``NUMBA_NUM_THREADS`` when that is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix=_WORKER_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``[function(item) for item in items]`` on all cores."""
    tasks = list(items)
    # A worker that waited for its own pool could deadlock, and the cores are busy already.
    nested = threading.current_thread().name.startswith(_WORKER_PREFIX)
    if nested or len(tasks) < 2 or thread_count() == 1:
        return [function(task) for task in tasks]
    futures = [_pool().submit(function, task) for task in tasks]
    try:
        wait(futures, return_when="FIRST_EXCEPTION")
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def parallel_range(function: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call ``function(start, stop, *arguments)`` on consecutive parts of ``range(count)``, one per core."""
    parts = max(1, min(thread_count(), count))
    bounds = [count * part // parts for part in range(parts + 1)]
    parallel_map(lambda span: function(*span, *arguments), pairwise(bounds))
