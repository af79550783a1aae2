"""A clip that is read back from one of its frames, and forwards from its first."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Any

import numpy as np

from crispflow.io.frames import Frames
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.working_size import MaxSize, WorkingSize, longer_side
from crispflow.types import (
    EdgeDetector,
    EdgeMap,
    EdgesLike,
    InputError,
    IntensityRange,
    as_images,
    naming,
    require_same_size,
)
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a clip.

    Attributes:
        index: its place, from 0.
        image: ``(H, W, 3)`` uint8.
        work: that at the working size, and the way back.
    """

    index: int
    image: np.ndarray
    work: WorkingSize
    _detector: EdgeDetector | None
    _run: StageRunner

    @cached_property
    def edges(self) -> EdgeMap:
        """At the working size. They are found when they are first needed."""
        with naming(f"frame {self.index}"):
            return self._run.edges(self._detector, self.work.image, self.work.edges)


class Clip:
    """Frames, and any edges given for them. They are read as far as ``start`` at once, so that bad input fails early.

    Attributes:
        start: the frame from which `backwards` runs. Both directions share it, so it is prepared once.
    """

    def __init__(
        self,
        frames: Iterable[Any],
        edges: Iterable[EdgesLike] | None,
        intensity_range: IntensityRange,
        start: int,
        detector: EdgeDetector | None,
        max_size: MaxSize,
        run: StageRunner,
    ) -> None:
        if detector is None and edges is None:
            raise InputError("this pipeline has no detector, so it needs edges=")
        if isinstance(frames, str | bytes) or not isinstance(frames, Iterable):
            raise InputError(f"expected frames, such as read_frames(path) gives, got {type(frames).__name__}")
        images = as_images(frames, intensity_range=intensity_range)
        earlier: Frames | list[np.ndarray]
        if start > 0 and isinstance(frames, Frames) and intensity_range is None:
            earlier, self._images = frames[start::-1], images
        else:
            earlier, self._images = _held(images, start + 1)
        if len(earlier) == 0:
            raise InputError("expected at least one frame, got none")
        if len(earlier) <= start:
            raise InputError(f"the clip ends at frame {len(earlier) - 1}, so tracking cannot start at frame {start}")
        self._edges: Iterator[Any] | None
        self._earlier_edges, self._edges = ([], None) if edges is None else _held(iter(edges), start + 1)
        if edges is not None and len(self._earlier_edges) <= start:
            raise InputError("expected an edge map for each frame, but they have run out")
        self._earlier, self._detector, self._run = iter(earlier), detector, run
        image = next(self._earlier)
        require_pixels(image.shape, PIPELINE_PIXELS, "tracking")
        self._max_size = longer_side(max_size, image.shape)
        self.start = self._frame(start, image, None if edges is None else self._earlier_edges[0])

    def backwards(self) -> Iterator[Frame]:
        """From the start to frame 0. It can be read once, as `forwards` can."""
        yield self.start
        edges = None if self._edges is None else iter(self._earlier_edges[1:])
        yield from self._frames(count(self.start.index - 1, -1), self._earlier, edges)

    def forwards(self) -> Iterator[Frame]:
        """From frame 0 to the last."""
        return self._frames(count(), self._images, self._edges)

    def _frames(
        self, indices: Iterator[int], images: Iterator[np.ndarray], edges: Iterator[EdgesLike] | None
    ) -> Iterator[Frame]:
        for index, image in zip(indices, images, strict=False):
            require_same_size(f"frame {self.start.index}", self.start.image.shape, f"frame {index}", image.shape)
            own = None if edges is None else next(edges, None)
            if own is None and edges is not None:
                raise InputError(f"frame {index}: expected an edge map for each frame, but they have run out")
            # The caller may fill the same array with the next frame.
            yield self.start if index == self.start.index else self._frame(index, np.array(image), own)

    def _frame(self, index: int, image: np.ndarray, edges: EdgesLike | None) -> Frame:
        with naming(f"frame {index}"):
            return Frame(index, image, WorkingSize(image, edges, self._max_size), self._detector, self._run)


def _held(items: Iterator[Any], count: int) -> tuple[list[Any], Iterator[Any]]:
    """Copies of the first so many items, the last of them first; and all the items in their order."""
    first = [np.array(item) if isinstance(item, np.ndarray) else item for item in islice(items, count)]
    return first[::-1], chain(first, items)
