"""The runner that times a pipeline's stages, checks what they return and, if asked, caches it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from crispflow.io.cache import Cache
from crispflow.io.files import PathLike
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError, as_edges, naming
from crispflow.types.edge_map import checked_already
from crispflow.types.stages import declares, load, placed

R = TypeVar("R")


class StageRunner:
    """Runs the stages of one call. ``timings`` maps each stage's name to its seconds."""

    def __init__(self, cache_folder: PathLike | None = None) -> None:
        self.cache = Cache(None if cache_folder is None else Path(cache_folder))
        self.timings: dict[str, float] = {}

    def __call__(self, name: str, stage: Callable[..., R], *inputs: Any) -> R:
        return self._timed(name, [stage, inputs], lambda: stage(*inputs))

    def _timed(self, name: str, key: Any, compute: Callable[[], R]) -> R:
        start = time.perf_counter()
        result = self.cache.values(key, compute)
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start
        return result

    def timed_alone(self, name: str, work: Callable[[], R]) -> R:
        """``work()``, uncached. Its time leaves out that of the stages that it runs."""
        start, before = time.perf_counter(), sum(self.timings.values())
        result = work()
        inner = sum(self.timings.values()) - before
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start - inner
        return result

    def checked(self, name: str, stage: Callable[..., Any], *inputs: Any, convert: Callable[[Any], R]) -> R:
        """Run a stage that a user may have written, and ``convert`` its output as a caller's value would be."""
        return self._timed(name, [name, stage, inputs], lambda: converted(name, convert, stage(*inputs)))

    def edges(self, detector: EdgeDetector | None, image: Any, given: EdgesLike | None = None) -> EdgeMap:
        """The ``given`` edges, or else the detector's, checked against the image."""
        if given is not None:
            return as_edges(given, image.shape)
        if detector is None:
            raise InputError("this pipeline has no detector, so it needs edges=")
        if not callable(detector):
            raise InputError(f"expected a detector, such as load_detector() gives, got {detector!r}")
        # Our own detectors are never inverted, however much of an image they mark.
        to_edges = partial(as_edges, image_shape=image.shape, warn=not declares(detector, "cacheable"))
        return checked_already(self.checked("edges", detector, image, convert=to_edges))


def converted(name: str, convert: Callable[[Any], R], output: Any) -> R:
    """``convert(output)``, with the stage's name in any error."""
    with naming(f"the stage {name!r}"):
        return convert(output)


def require_stages(pipeline: object, *names: str, optional: tuple[str, ...] = ()) -> None:
    """Raise unless each named attribute can be called. The ``optional`` ones may be None."""
    for name in (*names, *optional):
        stage = getattr(pipeline, name)
        if not (callable(stage) or (stage is None and name in optional)):
            raise InputError(f"expected the stage {name!r} to be a function, got {stage!r}")


def ready(pipeline: Any, *names: str, optional: tuple[str, ...] = ()) -> Any:
    """A copy of the pipeline in which the named stages are checked, on its device, and loaded."""
    require_stages(pipeline, *names, optional=optional)
    if pipeline.device != "auto" or pipeline.precision != "auto":
        from crispflow.backbones.devices import place

        # A device that is absent is an error even where no stage would use it.
        place(pipeline.device, pipeline.precision)
    stages = {name: placed(getattr(pipeline, name), pipeline.device, pipeline.precision) for name in names + optional}
    for stage in stages.values():
        load(stage)
    return replace(pipeline, **stages)
