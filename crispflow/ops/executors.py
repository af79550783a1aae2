"""Spreading work over a user's `concurrent.futures` executor, which may reach other processes or machines."""

import io
import pickle
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from crispflow.ops.kernels import parallel_map

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[int, int], None]
# Enough to keep a cluster busy, without a whole data set in flight.
_MAX_IN_FLIGHT = 256


def spread(
    function: Callable[[T], R], items: Sequence[T], executor: Executor | None = None, progress: Progress | None = None
) -> list[R]:
    """Parallel map with progress: ``[function(item) for item in items]``, on the executor or else on all cores."""
    done, lock = 0, threading.Lock()

    def counted(result: R) -> R:
        nonlocal done
        with lock:
            done += 1
            if progress:
                progress(done, len(items))
        return result

    if executor is None:
        return parallel_map(lambda index: counted(function(items[index])), range(len(items)))
    is_local, results = isinstance(executor, ThreadPoolExecutor), []
    waiting: deque[Future[R]] = deque()
    try:
        for item in items:
            call = partial(function, item)
            waiting.append(executor.submit(call) if is_local else executor.submit(_run, _packed(call)))
            if len(waiting) == _MAX_IN_FLIGHT:
                results.append(counted(waiting.popleft().result()))
        while waiting:
            results.append(counted(waiting.popleft().result()))
    finally:
        for future in waiting:
            future.cancel()
    return results


class _Packer(cloudpickle.Pickler):
    """Pickles closures, which process pools do not, and makes paths absolute, since workers run in other folders."""

    def reducer_override(self, value: Any) -> Any:
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else super().reducer_override(value)


def _packed(call: Callable[[], Any]) -> bytes:
    buffer = io.BytesIO()
    _Packer(buffer).dump(call)
    return buffer.getvalue()


def _run(packed: bytes) -> Any:
    return pickle.loads(packed)()
