"""Running a command's jobs: decoding and writing overlap with the work, and a bad file does not stop the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import typer

from crispflow.cli.cluster import connected
from crispflow.cli.jobs import Job
from crispflow.cli.messages import say
from crispflow.cli.progress import progress
from crispflow.io.images import read_image
from crispflow.ops.executors import spread
from crispflow.ops.kernels import thread_count
from crispflow.ops.streaming import threaded_map
from crispflow.pipelines.batching import runs_on_gpu, with_batched_edges
from crispflow.types import EdgeMap, InputError, IntensityRange, naming

# Computes a job's result from the job and its image, and returns a function that writes it.
Work = Callable[..., Callable[[], None]]
_MAX_FILE_THREADS = 16


@dataclass(frozen=True)
class _State:
    """A job in progress: its decoded ``image``, then the function to ``write`` its result; or else an ``error``."""

    job: Job
    image: np.ndarray | None = None
    edges: EdgeMap | None = None
    write: Callable[[], None] | None = None
    error: str | None = None


def run_jobs(
    title: str,
    jobs: Sequence[Job],
    work: Work,
    scheduler: str | None = None,
    intensity_range: IntensityRange = None,
    *,
    detector: Any = None,
    batched: bool = False,
) -> None:
    """Do every job, here or on a cluster. Bad input is reported and skipped, and makes the exit status 2.

    If the ``detector`` that the work uses is on a GPU, two jobs run at once, so that one's networks overlap with the
    other's stages on the CPU. With ``batched``, it also runs ahead on batches, and the work gets its ``edges=``.
    """
    read, compute = partial(_read, intensity_range), partial(_compute, work)
    with connected(scheduler) as cluster, progress(title) as report:
        if cluster:
            errors: Iterable[str | None] = spread(lambda job: _write(compute(read(job))), jobs, cluster, report)
        else:
            threads = file_threads(detector)
            states = threaded_map(read, jobs, threads)
            states = _with_edges(detector, states) if batched else states
            states = threaded_map(compute, states, 2) if runs_on_gpu(detector) else map(compute, states)
            errors = threaded_map(_write, states, threads)
        failed = False
        for done, error in enumerate(errors, 1):
            if error:
                say("error", error)
                failed = True
            report(done, len(jobs))
    if failed:
        raise typer.Exit(2)


def file_threads(detector: Any) -> int:
    """How many files to decode at once, and to write. A GPU finds edges faster than a core encodes a PNG."""
    return min(max(2, thread_count()), _MAX_FILE_THREADS) if runs_on_gpu(detector) else 2


def _read(intensity_range: IntensityRange, job: Job) -> _State:
    try:
        with naming(job.image):
            return _State(job, read_image(job.image, intensity_range=intensity_range))
    except InputError as error:
        return _State(job, error=str(error))


def _with_edges(detector: Any, states: Iterable[_State]) -> Iterator[_State]:
    for state, edges in with_batched_edges(detector, states, lambda state: state.image):
        yield replace(state, edges=edges)


def _compute(work: Work, state: _State) -> _State:
    if state.error:
        return state
    given = {} if state.edges is None else {"edges": state.edges}
    try:
        with naming(state.job.image):
            return _State(state.job, write=work(state.job, state.image, **given))
    except InputError as error:
        return _State(state.job, error=str(error))


def _write(state: _State) -> str | None:
    """Write the job's result. Returns its error message, or None."""
    if state.write is None:
        return state.error
    try:
        with naming(state.job.image):
            state.write()
    except InputError as error:
        return str(error)
    return None
