"""Commands that turn each of many images into a file."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import typer

from crispflow.cli.cluster import connected
from crispflow.cli.messages import say
from crispflow.cli.progress import progress
from crispflow.io.files import list_files, require_suffix
from crispflow.io.images import IMAGE_SUFFIXES, read_image
from crispflow.io.pairing import item_name
from crispflow.ops.executors import spread
from crispflow.types import InputError, naming


@dataclass(frozen=True)
class Job:
    """An image, its name (the path below its folder, with no suffix), and the file to write."""

    name: str
    image: Path
    output: Path


# Computes a job's result from its image, and returns what writes it.
Work = Callable[[Job, np.ndarray], Callable[[], None]]
_AHEAD = 2


def plan_jobs(inputs: Sequence[Path], output: Path, suffix: str) -> list[Job]:
    """``output`` is a file when it has a suffix and the input is one file; else a folder of ``suffix`` files."""
    if len(inputs) == 1 and not inputs[0].is_dir() and output.suffix and not output.is_dir():
        return [Job(inputs[0].stem, inputs[0], output)]
    if output.is_file():
        raise InputError(f"{output}: expected a folder to write into, got a file")
    named: dict[Path, str] = {}
    for path in inputs:
        if not path.is_dir():
            named[path] = path.stem
            continue
        # The results of an earlier run may lie in a subfolder of the images.
        nested = path.resolve() in output.resolve().parents
        found = list_files(path, IMAGE_SUFFIXES, recursive=True)
        images = [file for file in found if not (nested and output.resolve() in file.resolve().parents)]
        if not images:
            raise InputError(f"{path}: no images in this folder")
        named |= {image: item_name(image, path) for image in images}
    # Inputs with one stem get their folder's name, or else their suffix, so that neither result is lost.
    for lengthen in (_with_folder, _with_suffix):
        groups = defaultdict(list)
        for path, name in named.items():
            groups[name.casefold()].append(path)
        for group in groups.values():
            longer = {path: lengthen(path, named[path]) for path in group}
            if len(set(longer.values())) > 1:
                named |= longer
    return [Job(name, path, output / f"{name}{suffix}") for path, name in named.items()]


def beside(jobs: Sequence[Job], output: Path | None, suffixes: Sequence[str], suffix: str) -> dict[str, Path]:
    """A further file for each job's name, by the rule of `plan_jobs`; none without an ``output``."""
    if output is None:
        return {}
    if len(jobs) == 1 and output.suffix and not output.is_dir():
        require_suffix(output, suffixes, "a file")
        return {jobs[0].name: output}
    return {job.name: output / f"{job.name}{suffix}" for job in jobs}


def _with_folder(path: Path, name: str) -> str:
    return f"{path.resolve().parents[name.count('/')].name}/{name}"


def _with_suffix(path: Path, name: str) -> str:
    return name + path.suffix


def run_jobs(title: str, jobs: Sequence[Job], work: Work, scheduler: str | None = None) -> None:
    """Do every job, here or on a cluster. Bad input is reported and skipped, and makes the exit status 2."""
    with connected(scheduler) as cluster, progress(title) as report, ThreadPoolExecutor(2 * _AHEAD) as threads:
        if cluster:
            causes: Iterable[str | None] = spread(partial(_whole_job, work), jobs, cluster, report)
        else:
            outcomes = zip(jobs, _overlapped(jobs, work, threads), strict=True)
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


def _whole_job(work: Work, job: Job) -> str | None:
    return _cause(job, lambda: work(job, read_image(job.image))())


def _overlapped(jobs: Sequence[Job], work: Work, threads: Executor) -> Iterator[Future[None]]:
    """Each job's writing, in order. Threads decode and write a few images while this one computes."""
    reading = deque(threads.submit(read_image, job.image) for job in jobs[:_AHEAD])
    writing: deque[Future[None]] = deque()
    for index, job in enumerate(jobs):
        reading.extend(threads.submit(read_image, later.image) for later in jobs[index + _AHEAD : index + _AHEAD + 1])
        try:
            writing.append(threads.submit(work(job, reading.popleft().result())))
        except InputError as error:
            writing.append(Future())
            writing[-1].set_exception(error)
        if len(writing) > _AHEAD:
            yield writing.popleft()
    yield from writing
