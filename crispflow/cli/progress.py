"""Progress on stderr: a bar in a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield ``report(done, total, remark="")``."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    remark_column = TextColumn("{task.fields[remark]}", markup=False)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), remark_column)
    bar = Progress(*columns, console=console, transient=True, speed_estimate_period=300)
    task = bar.add_task(title, total=None, remark="")
    last_line = time.monotonic()

    def report(done: int, total: int, remark: str = "") -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total, remark=remark)
        if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            left = bar.tasks[0].time_remaining
            parts = (title, f"{done}/{total}", remark, f"({timedelta(seconds=round(left))} left)" if left else "")
            console.out(" ".join(filter(None, parts)), highlight=False)
            last_line = time.monotonic()

    if console.is_terminal:
        with bar:
            yield report
    else:
        yield report
