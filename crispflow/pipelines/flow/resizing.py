"""Flow at a working size: shrinking what the caller gives, and enlarging the result along the full-size edges."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from crispflow.ops.filters import corners_to_pixels
from crispflow.ops.snapping import colour_gradient
from crispflow.pipelines.flow.flow_gradient import flow_range
from crispflow.pipelines.flow.interpolate.geodesics import voronoi
from crispflow.pipelines.flow.result import FlowResult
from crispflow.pipelines.working_size import WorkingSize
from crispflow.types import Matches

# In working pixels: a change in flow above the first marks a motion boundary, and bilinear flow that differs from the
# owner's by the second has mixed two surfaces.
_JUMP, _MIXED = 1.0, 0.25
# The cost of crossing a working pixel, and that of a step from black to white, where the strongest edge costs 1.
_FLAT_COST, _COLOUR_COST = 0.02, 10


def resized_matches(matches: Matches, old: tuple[int, ...], new: tuple[int, ...]) -> Matches:
    """Matches between frames of the ``old`` shape, in the pixels of the ``new``."""
    if old[:2] == new[:2]:
        return matches
    source, target = ((points + 0.5) * _zoom(old, new) - 0.5 for points in (matches.source, matches.target))
    return Matches(source, target, matches.scores)


def resized_flow(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An ``(h, w, 2)`` float32 flow on a frame of this shape, in its pixels."""
    if flow.shape[:2] == shape[:2]:
        return flow
    return cv2.resize(flow, shape[1::-1]) * _zoom(flow.shape, shape)


def _zoom(old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    return np.divide(new[1::-1], old[1::-1], dtype=np.float32)


class Enlarger:
    """Brings a working-size result's arrays to full size, with the flow's boundaries on the full-size edges.

    Each full-size pixel belongs to the geodesically nearest working pixel that is sure of its surface. Distance grows
    across the edges, and across changes of colour, which tell where a boundary lies that the detector has missed.
    """

    def __init__(self, work: WorkingSize, small: FlowResult) -> None:
        self._shape, self._zoom = work.full_image.shape, _zoom(work.image.shape, work.full_image.shape)
        relief = work.full_edges(small.edges).strength + _COLOUR_COST * colour_gradient(work.full_image, 0.7) ** 2
        seeds = np.flatnonzero(_is_sure(small.flow)).astype(np.int32)
        centres = (np.column_stack(np.divmod(seeds, work.image.shape[1])[::-1]) + 0.5) * self._zoom - 0.5
        self._owners = seeds[voronoi(centres, corners_to_pixels(relief) + _FLAT_COST / self._zoom.max())[0]]

    def values(self, small: np.ndarray) -> np.ndarray:
        """Each full-size pixel's owner's value, from an ``(h, w)`` or ``(h, w, C)`` array."""
        return small.reshape(-1, *small.shape[2:]).take(self._owners, axis=0)

    def flow(self, small: np.ndarray) -> np.ndarray:
        """``(H, W, 2)`` float32: bilinear, except where that would mix in another surface's motion."""
        smooth, own = resized_flow(small, self._shape), self.values(small * self._zoom)
        is_mixed = cv2.transform(cv2.absdiff(smooth, own), 1 / self._zoom[None]) > _MIXED
        return cv2.copyTo(own, is_mixed.view(np.uint8), smooth)


def _is_sure(flow: np.ndarray) -> np.ndarray:
    """``(h, w)`` bool: the pixels away from motion boundaries, and those of parts too thin to have such pixels."""
    is_inner, square = (flow_range(flow, 3).sum(axis=2) <= _JUMP)[..., None], np.ones((5, 5), np.uint8)
    lowest = cv2.erode(np.where(is_inner, flow, np.float32(np.inf)), square)
    highest = cv2.dilate(np.where(is_inner, flow, np.float32(-np.inf)), square)
    # A pixel on a boundary moves as one side does, or in between. A thin part moves like no surface round it, and
    # unlike a stray pixel it has two neighbours that move with it.
    excess, (height, width) = np.maximum(lowest - flow, flow - highest).max(axis=2), flow.shape[:2]
    padded = np.pad(flow, ((1, 1), (1, 1), (0, 0)), mode="edge")
    shifted = (padded[y : y + height, x : x + width] for y, x in product(range(3), repeat=2))
    alike = sum(cv2.transform(cv2.absdiff(each, flow), np.ones((1, 2))) <= _JUMP for each in shifted)
    return is_inner[..., 0] | np.isinf(excess) | ((excess > _JUMP) & (alike > 2))


@dataclass(frozen=True, eq=False)
class EnlargedResult(FlowResult):
    """A result at full size. Its masks and confidence are the ``working`` result's, for their tolerances fit that."""

    working: FlowResult = field(kw_only=True, repr=False)
    enlargers: list[Enlarger] = field(kw_only=True, repr=False)

    @cached_property
    def occlusion(self) -> np.ndarray:
        return self.enlargers[0].values(self.working.occlusion)

    @cached_property
    def backward_occlusion(self) -> np.ndarray:
        if self.backward is not None:
            return self.enlargers[1].values(self.working.backward_occlusion)
        return cv2.resize(self.working.backward_occlusion.astype(np.float32), self.flow.shape[1::-1]) > 0.5

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.enlargers[0].values(self.working.confidence)


def at_full_size(
    works: tuple[WorkingSize, WorkingSize], small: FlowResult, backward: FlowResult | None, start: np.ndarray | None
) -> FlowResult:
    """The result for the full-size frames. A full-size ``start`` keeps its detail wherever it was not changed."""
    enlargers = [Enlarger(work, result) for work, result in zip(works, (small, backward), strict=True) if result]
    frames = works[0].full_image, works[1].full_image

    def enlarged(flow: np.ndarray) -> np.ndarray:
        if start is None:
            return enlargers[0].flow(flow)
        is_changed = (flow != resized_flow(start, flow.shape)).any(axis=2).view(np.uint8)
        is_near = enlargers[0].values(cv2.dilate(is_changed, np.ones((3, 3), np.uint8))) > 0
        return np.where(is_near[..., None], enlargers[0].flow(flow), start)

    matches, kept = (resized_matches(each, small.flow.shape, frames[0].shape) for each in (small.matches, small.kept))
    return EnlargedResult(
        enlarged(small.flow),
        works[0].full_edges(small.edges),
        matches,
        kept,
        enlarged(small.interpolated),
        small.edge_scale,
        small.timings,
        frames,
        None if backward is None else enlargers[1].flow(backward.flow),
        working=small,
        enlargers=enlargers,
    )
