"""The runner that times a pipeline's stages and, if asked, caches them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from crispflow.io.files import PathLike
from crispflow.pipelines import cache
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, InputError, as_edges

R = TypeVar("R")


class StageRunner:
    """Runs the stages of one call. ``timings`` maps each stage's name to its seconds."""

    def __init__(self, cache_folder: PathLike | None = None) -> None:
        self.cache_folder = None if cache_folder is None else Path(cache_folder)
        self.timings: dict[str, float] = {}

    def __call__(self, name: str, stage: Callable[..., R], *inputs: Any) -> R:
        start = time.perf_counter()
        result = stage(*inputs) if self.cache_folder is None else cache.run(self.cache_folder, stage, inputs)
        self.timings[name] = self.timings.get(name, 0.0) + time.perf_counter() - start
        return result

    def edges(self, detector: EdgeDetector | None, image: Any, given: EdgesLike | None = None) -> EdgeMap:
        """The ``given`` edges, or else the detector's, checked against the image."""
        if given is None:
            if detector is None:
                raise InputError("this pipeline has no detector, so it needs edges=")
            given = self("edges", detector, image)
        return as_edges(given, image.shape)
