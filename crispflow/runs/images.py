"""Running over images: decoding and writing overlap with the work, and a bad file does not stop the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from crispflow.io.images import read_image
from crispflow.io.outputs import marking, require_writable
from crispflow.ops.executors import spread
from crispflow.ops.kernels import thread_count
from crispflow.ops.streaming import threaded_map
from crispflow.pipelines.batching import runs_on_gpu, with_batched_edges
from crispflow.runs.jobs import Inputs, Job, named_images
from crispflow.runs.options import RunOptions, require_known
from crispflow.types import InputError, IntensityRange, naming

# Computes a job's result from the job and its image, and returns a function that writes it.
Work = Callable[..., Callable[[], Any]]
_MAX_FILE_THREADS = 16


@dataclass(frozen=True)
class Outcome:
    """What became of one image.

    Attributes:
        name: its path below the folder that was given, with no suffix.
        image: its file.
        result: what the function returned; None after an error, and in most runs that write files.
        error: why it failed, or None.
    """

    name: str
    image: Path
    result: Any = None
    error: InputError | None = None

    def then(self, step: Callable[[Any], Any]) -> "Outcome":
        """The outcome of a further step on the result, unless this one failed."""
        if self.error:
            return self
        try:
            with naming(self.image):
                return replace(self, result=step(self.result))
        except InputError as error:
            # Its traceback would keep the image and all that was computed from it.
            return replace(self, result=None, error=InputError(str(error)))


def each_image(
    function: Callable[[Any], Any], images: Inputs, *, intensity_range: IntensityRange = None
) -> Iterator[Outcome]:
    """Call a detector, a pipeline or any function on each image of some files and folders, lazily and in order.

    An image that cannot be read, or that the function refuses with `InputError`, gives an outcome with that error.
    """
    waiting = [Outcome(name, path) for path, name in named_images(images).items()]
    return (read.then(function) for read in threaded_map(partial(_read, intensity_range), waiting, 2))


def run_jobs(
    jobs: Sequence[Job],
    work: Work,
    outputs: Callable[[Job], Iterable[Path]],
    inputs: Iterable[Path | None],
    options: RunOptions,
    *,
    detector: Any = None,
    batched: bool = False,
) -> list[Outcome]:
    """Check that every job may write its ``outputs``, then do them all. ``inputs`` are read besides the images.

    If the ``detector`` that the work uses is on a GPU, two jobs run at once, so that one's networks overlap with the
    other's stages on the CPU. With ``batched``, it also runs ahead on batches, and the work gets its ``edges=``.
    """
    require_known(options, RunOptions)
    by_name, files = {job.name: job for job in jobs}, {job.name: list(outputs(job)) for job in jobs}
    require_writable(
        (path for paths in files.values() for path in paths),
        [*(job.image for job in jobs), *inputs],
        overwrite=options.get("overwrite", False),
    )
    read = partial(_read, options.get("intensity_range"))

    def compute(decoded: Outcome, edges: Any = None) -> Outcome:
        given = {} if edges is None else {"edges": edges}
        return decoded.then(partial(work, by_name[decoded.name], **given))

    def write(computed: Outcome) -> Outcome:
        with marking(files[computed.name]):
            return computed.then(lambda write_result: write_result())

    waiting, progress = [Outcome(job.name, job.image) for job in jobs], options.get("progress")
    if executor := options.get("executor"):
        finished: Iterable[Outcome] = spread(lambda job: write(compute(read(job))), waiting, executor, progress)
    else:
        threads = file_threads(detector)
        ahead = with_batched_edges(
            detector if batched else None, threaded_map(read, waiting, threads), lambda decoded: decoded.result
        )
        each: Any = partial(threaded_map, threads=2) if runs_on_gpu(detector) else map
        finished = threaded_map(write, each(lambda both: compute(*both), ahead), threads)
    outcomes = []
    for outcome in finished:
        outcomes.append(outcome)
        if outcome.error and (on_error := options.get("on_error")):
            on_error(outcome.error)
        if progress and not executor:
            progress(len(outcomes), len(jobs))
    return outcomes


def file_threads(detector: Any) -> int:
    """How many files to decode at once, and to write. A GPU finds edges faster than a core encodes a PNG."""
    return min(max(2, thread_count()), _MAX_FILE_THREADS) if runs_on_gpu(detector) else 2


def _read(intensity_range: IntensityRange, waiting: Outcome) -> Outcome:
    return waiting.then(lambda _: read_image(waiting.image, intensity_range=intensity_range))
