"""Iterators whose work overlaps with their consumer's, in order and in bounded memory.

An error reaches the consumer after all results that precede it.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_END: Any = object()


def prefetch(items: Iterable[T], depth: int = 2) -> Generator[T, None, None]:
    """Iterate over ``items``, while a background thread reads up to ``depth`` ahead."""
    iterator, thread = iter(items), ThreadPoolExecutor(1)
    try:
        pending = deque(thread.submit(next, iterator, _END) for _ in range(depth))
        while (item := pending.popleft().result()) is not _END:
            pending.append(thread.submit(next, iterator, _END))
            yield item
    finally:
        # A consumer that stops early need not wait for an item that it does not want.
        thread.shutdown(wait=False, cancel_futures=True)


def threaded_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """``map(function, items)`` with up to ``threads`` calls running, while the caller's thread reads the next item.

    With one thread, no call starts after one has failed.
    """
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        source = _UntilError(items)
        for item in source:
            finished = [pending.popleft().result()] if len(pending) == threads else []
            pending.append(pool.submit(function, item))
            yield from finished
        while pending:
            yield pending.popleft().result()
        source.raise_error()


def batches(items: Iterable[T], key: Callable[[T], object], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Batch consecutive items with an equal ``key``, up to the batch size that ``size`` gives for them."""
    source = _UntilError(items)
    batch: list[T] = []
    for item in source:
        if batch and key(item) != key(batch[0]):
            yield batch
            batch = []
        batch.append(item)
        if len(batch) >= size(item):
            yield batch
            batch = []
    if batch:
        yield batch
    source.raise_error()


class _UntilError(Iterable[T]):
    """An iterable that stops at an exception and defers it, so that the items already started can finish."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = items
        self._error: Exception | None = None

    def __iter__(self) -> Iterator[T]:
        try:
            yield from self._items
        except Exception as error:
            self._error = error

    def raise_error(self) -> None:
        if self._error is not None:
            raise self._error
