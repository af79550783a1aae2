"""The executor behind ``--scheduler``."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from crispflow.types import InputError


@contextmanager
def connected(scheduler: str | None) -> Iterator[Executor | None]:
    """An executor on the workers of a Dask scheduler; None, for this machine's cores, without an address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs the cluster extra: pip install '.[cluster]'") from error
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        # Dask would otherwise answer a repeated call from memory, though its files may have changed.
        yield client.get_executor(pure=False)
