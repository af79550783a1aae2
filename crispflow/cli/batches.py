"""Running a command's jobs: reading and writing beside the work, and going on past a bad file."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import typer

from crispflow.cli.cluster import connected
from crispflow.cli.jobs import Job
from crispflow.cli.messages import say
from crispflow.cli.progress import progress
from crispflow.io.images import read_image
from crispflow.ops.executors import spread
from crispflow.types import InputError, IntensityRange, naming

# Computes a job's result from its image, and returns what writes it.
Work = Callable[[Job, np.ndarray], Callable[[], None]]
Read = Callable[[Path], np.ndarray]
_AHEAD = 2


def run_jobs(
    title: str, jobs: Sequence[Job], work: Work, scheduler: str | None = None, intensity_range: IntensityRange = None
) -> None:
    """Do every job, here or on a cluster. Bad input is reported and skipped, and makes the exit status 2."""
    read = partial(read_image, intensity_range=intensity_range)
    with connected(scheduler) as cluster, progress(title) as report, ThreadPoolExecutor(2 * _AHEAD) as threads:
        if cluster:
            causes: Iterable[str | None] = spread(partial(_whole_job, read, work), jobs, cluster, report)
        else:
            outcomes = zip(jobs, _overlapped(jobs, read, work, threads), strict=True)
            causes = (_cause(job, outcome.result) for job, outcome in outcomes)
        failed = False
        for done, cause in enumerate(causes, 1):
            if cause:
                say("error", cause)
                failed = True
            report(done, len(jobs))
    if failed:
        raise typer.Exit(2)


def _cause(job: Job, finish: Callable[[], None]) -> str | None:
    try:
        with naming(job.image):
            finish()
    except InputError as error:
        return str(error)
    return None


def _whole_job(read: Read, work: Work, job: Job) -> str | None:
    return _cause(job, lambda: work(job, read(job.image))())


def _overlapped(jobs: Sequence[Job], read: Read, work: Work, threads: Executor) -> Iterator[Future[None]]:
    """Each job's writing, in order. Threads decode and write a few images while this one computes."""
    reading = deque(threads.submit(read, job.image) for job in jobs[:_AHEAD])
    writing: deque[Future[None]] = deque()
    for index, job in enumerate(jobs):
        reading.extend(threads.submit(read, later.image) for later in jobs[index + _AHEAD : index + _AHEAD + 1])
        try:
            writing.append(threads.submit(work(job, reading.popleft().result())))
        except InputError as error:
            writing.append(Future())
            writing[-1].set_exception(error)
        if len(writing) > _AHEAD:
            yield writing.popleft()
    yield from writing
