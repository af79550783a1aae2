"""What the pipelines do for one image of the page. Each result is kept for as long as the image is."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from crispflow.io.images import read_raw_image
from crispflow.labelling.mask_edits import changed_at
from crispflow.ops.edge_scaling import shrink_edges
from crispflow.ops.resizing import bounded_shape, shrink
from crispflow.pipelines.segmentation import SegmentationPipeline, Session
from crispflow.types import EdgeMap, Hierarchy, InputError, IntensityRange, naming
from crispflow.types.images import ImageConverter
from crispflow.types.instances import Cutout

R = TypeVar("R")
# In px: the longer side of overlays, and of a mask that a click starts from; and the least side of a zoomed view.
_OVERLAY_SIDE, _START_SIDE, _LEAST_VIEW = 2048, 1024, 512


def read_for_display(path: Path, intensity_range: IntensityRange) -> np.ndarray:
    """``(H, W, 3)`` uint8, upright. A deep image is stretched over its own range, unless one is given."""
    raw = read_raw_image(path)
    with naming(path):
        return ImageConverter(intensity_range or ("auto" if raw.values.itemsize > 1 else None), lambda: iter([raw]))(
            raw
        )


class Assistant:
    """It may be called from several threads. Coordinates are whole pixels of the upright image."""

    def __init__(self, path: Path, pipeline: SegmentationPipeline, intensity_range: IntensityRange) -> None:
        self._path, self._pipeline, self._range = path, pipeline, intensity_range
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    @property
    def image(self) -> np.ndarray:
        """``(H, W, 3)`` uint8."""
        return self._once("image", lambda: read_for_display(self._path, self._range))

    @property
    def session(self) -> Session:
        """Ready for clicks."""
        return self._once("session", lambda: self._pipeline.prepare(self.image))

    def picture(self) -> tuple[bytes, str]:
        """The image as a file with no EXIF tag, and its media type. A large one would take too long as PNG."""

        def encoded() -> tuple[bytes, str]:
            if max(self.image.shape) <= _OVERLAY_SIDE:
                return _encoded(".png", self.image[..., ::-1]), "image/png"
            full_colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
            return _encoded(".jpg", self.image[..., ::-1], cv2.IMWRITE_JPEG_QUALITY, 96, *full_colour), "image/jpeg"

        return self._once("picture", encoded)

    def edges(self) -> bytes:
        """A grey PNG, whose strongest edge is white."""
        strength = self.session.edges.strength
        return _overlay(strength / max(strength.max(), 0.05))

    def contours(self) -> bytes:
        """A grey PNG, in which each contour has the level up to which it parts two regions."""
        return _overlay(self._hierarchy.ucm())

    def region(self, x: int, y: int, level: int) -> Cutout | None:
        """The one at a pixel, between the `contours` that are above a grey level."""
        regions = self._hierarchy.cut(level=(level + 0.5) / 255)
        return Cutout.of(regions == regions[y, x])

    def picked(self, clicks: Sequence[Any], box: Any, view: Any, alternative: int) -> Cutout | None:
        """The object that clicks and a box mean, or another reading of one click. ``view`` is the box on screen."""
        session, left, top = self._session_of(view, [*(click[:2] for click in clicks), *np.reshape(box or [], (-1, 2))])
        own_clicks = [(x - left, y - top, is_on) for x, y, is_on in clicks]
        result = session(clicks=own_clicks or None, box=box and np.subtract(box, (left, top, left, top)))
        mask = result.alternatives[alternative] if alternative and result.alternatives is not None else result.labels
        found = Cutout.of(mask.view(bool) if mask.itemsize == 1 else mask > 0)
        return found and found.moved(left, top)

    def corrected(self, mask: Cutout, click: Sequence[int], view: Any) -> Cutout | None:
        """A mask that has gained or lost the part under a click, and is as it was elsewhere."""
        session, left, top = self._session_of(view, [click[:2]])
        (height, width), whole = session.edges.shape, mask.drawn(self.image.shape)
        seen, (x, y, is_on) = whole[top : top + height, left : left + width], click
        start = shrink(seen.view(np.uint8) * np.uint8(255), _START_SIDE) > 127
        answer = session(clicks=[(x - left, y - top, is_on)], coarse=start, framing="stretched").labels > 0
        seen ^= changed_at(answer & ~seen if is_on else seen & ~answer, x - left, y - top)
        return Cutout.of(whole)

    def snapped(self, mask: Cutout) -> Cutout | None:
        """A rough mask, moved onto the edges."""
        edges = None if self.session.work.is_shrunken else self.session.edges
        return Cutout.of(self._pipeline.snap(self.image, [mask.drawn(self.image.shape)], edges=edges)[0])

    def found(self) -> list[tuple[Cutout, str | None]]:
        """Every object, with its class if the detector knows classes."""
        found = self._pipeline.objects(self.image)
        return [(cutout, name if found.class_names else None) for cutout, name, _ in found.objects()]

    @property
    def _hierarchy(self) -> Hierarchy:
        """With heights in 255ths that follow the logarithm of the number of regions, so that a slider cuts evenly."""

        def ranked() -> Hierarchy:
            tree = self._pipeline(self.image, regions=1).hierarchy
            assert tree is not None
            levels = 1 - np.log(np.arange(tree.leaves - 1, 0, -1)) / np.log(tree.leaves + 1)
            return replace(tree, heights=np.ceil(255 * levels) / 255)

        return self._once("hierarchy", ranked)

    def _session_of(self, view: Any, points: Sequence[Any]) -> tuple[Session, int, int]:
        """That of a zoomed view if it holds the points, else the whole image's; and its left and top."""
        if view is None:
            return self.session, 0, 0
        x0, y0, x1, y1 = map(int, view)
        # Views are widened to a grid, so that a little panning needs no new work.
        step = int(2 ** np.ceil(np.log2(max(x1 - x0, y1 - y0, _LEAST_VIEW)))) // 2
        left, top = max(x0, 0) // step * step, max(y0, 0) // step * step
        part = self.image[top : top + 3 * step, left : left + 3 * step]
        is_inside = all(0 <= x - left < part.shape[1] and 0 <= y - top < part.shape[0] for x, y in points)
        if 2 * part.size > self.image.size or not is_inside:
            return self.session, 0, 0
        if self._results.get("view") != (left, top, step):
            self._results.pop(self._results.get("view"), None)
        key = self._results["view"] = left, top, step
        return self._once(key, lambda: self._pipeline.prepare(np.ascontiguousarray(part))), left, top

    def _once(self, key: Hashable, compute: Callable[[], R]) -> R:
        with self._locks.setdefault(key, threading.Lock()):
            if (result := self._results.get(key)) is None:
                result = self._results[key] = compute()
            return result


def thumbnail(path: Path, intensity_range: IntensityRange) -> bytes:
    """A small JPEG."""
    return _encoded(".jpg", shrink(read_for_display(path, intensity_range), 160)[..., ::-1])


def _overlay(strength: np.ndarray) -> bytes:
    if (shape := bounded_shape(strength.shape, _OVERLAY_SIDE)) != strength.shape:
        strength = shrink_edges(EdgeMap(strength), shape).strength
    return _encoded(".png", np.rint(255 * strength).astype(np.uint8))


def _encoded(suffix: str, pixels: np.ndarray, *settings: int) -> bytes:
    is_done, data = cv2.imencode(suffix, pixels, settings)
    if not is_done:
        raise InputError("the image is too large to be shown")
    return data.tobytes()
