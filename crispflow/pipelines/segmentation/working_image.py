"""What every job starts from: the image at a working size, with its edges there."""

from dataclasses import dataclass, replace

import numpy as np

from crispflow.io.files import PathLike
from crispflow.pipelines.normalisation import normaliser_for
from crispflow.pipelines.runner import StageRunner
from crispflow.pipelines.segmentation.score_patches import Window
from crispflow.pipelines.working_size import AUTO_PIXELS, MaxSize, WorkingSize, longer_side
from crispflow.types import EdgeDetector, EdgeMap, EdgesLike, as_edges
from crispflow.types.edge_map import checked_already


@dataclass(frozen=True, eq=False)
class Source:
    """One call's ``(H, W, 3)`` uint8 image, the edges that came with it, and the pipeline's common settings."""

    image: np.ndarray
    edges: EdgesLike | None
    detector: EdgeDetector | None
    edge_scale: float | None
    max_size: MaxSize
    cache: PathLike | None

    def at_working_size(self, auto_pixels: float = AUTO_PIXELS) -> "WorkingImage":
        """Shrink the image and find its edges. Each job says what area ``max_size="auto"`` stands for."""
        run = StageRunner(self.cache)
        size = WorkingSize(self.image, self.edges, longer_side(self.max_size, self.image.shape, auto_pixels))
        return WorkingImage(self, size, run.edges(self.detector, size.image, size.edges), run)

    def cropped(self, window: Window) -> "Source":
        """The same for a part of the image."""
        edges = None if self.edges is None else checked_already(as_edges(self.edges, warn=False).strength[window])
        return replace(self, image=np.ascontiguousarray(self.image[window]), edges=edges)


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """An image that stages can work on.

    Attributes:
        size: holds the shrunken image, and brings results back to full size.
        edges: at the working size, on the detector's own scale.
        run: times and caches this call's stages.
    """

    source: Source
    size: WorkingSize
    edges: EdgeMap
    run: StageRunner

    def normalised(self, stage: object) -> np.ndarray:
        """``(h, w)`` float32: the edges on the scale that the stage wants."""
        return normaliser_for(stage, self.edges, self.source.edge_scale)(self.edges.strength)
