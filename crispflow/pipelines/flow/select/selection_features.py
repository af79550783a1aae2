"""The image, edge and flow features that motion selection samples around a pixel."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.kernels import filled, inline_kernel, kernel, parallel_map
from crispflow.pipelines.flow.flow_gradient import flow_gradient
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of
from crispflow.types import Matches

# Patches reach this far, and the frames are padded by it.
PATCH_RADIUS = 4
# The layout of a node, one per 2x2 pixels, in one cache line. The slope takes four entries, colour and match three.
FLOW, SLOPE, COLOUR, SUPPORT, RESIDUAL, MATCH = 0, 2, 6, 9, 10, 11
_NODE_SIZE = 16
# The confidence of matches that have no scores.
_DEFAULT_SCORE = 0.8


@dataclass(frozen=True, eq=False)
class Appearance:
    """The inputs of motion selection that do not depend on the flow.

    Attributes:
        first: ``(H + 8, W + 8, 4)`` uint8: RGB, and the contrast-normalised lightness, which is robust to lighting.
        second: the same at twice the size, so that the nearest sample is within a quarter of a pixel.
        crossed: ``(4, H, W)`` float32 running sums of the cost: rightwards, down and right, down, down and left.
        matches: ``(h, w, 3)`` float32 flow and score of the match at each node, if one is near.
    """

    first: np.ndarray
    second: np.ndarray
    crossed: np.ndarray
    matches: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, cost: np.ndarray, matches: Matches) -> "Appearance":
        first_channels, second_channels = parallel_map(_channels, (first, second))
        # Sample 2x + 1 of the enlarged frame lies a quarter of a pixel after x.
        enlarged = cv2.resize(second_channels, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)
        nodes = np.zeros((*cost[::2, ::2].shape, 3), np.float32)
        scores = np.full(len(matches), _DEFAULT_SCORE, np.float32) if matches.scores is None else matches.scores
        _rasterise_matches(*pixels_of(matches.source / 2, nodes.shape), matches.displacement, scores, nodes)
        return cls(first_channels, enlarged, _running_sums(cost), nodes)

    def nodes(self, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ``(h, w, 16)`` nodes; for each, the best node whose flow ends there, or -1; and the median residuals."""
        coarse = np.ascontiguousarray(flow[::2, ::2])
        nodes, evidence = (
            np.empty((*coarse.shape[:2], _NODE_SIZE), np.float32),
            np.empty((*coarse.shape[:2], 3), np.float32),
        )
        _fill(self.first, self.second, coarse, flow_gradient(coarse, 2, 9), self.matches, nodes, evidence)
        evidence = cv2.blur(evidence, (3, 3))
        nodes[..., SUPPORT], nodes[..., RESIDUAL] = evidence[..., 0], np.log1p(evidence[..., 1] + evidence[..., 2] / 2)
        median_residuals = np.log1p(np.median(evidence[::4, ::4, 1:], axis=(0, 1)))
        return nodes, _best_sources(nodes), median_residuals


def _channels(image: np.ndarray) -> np.ndarray:
    padded = blur(cv2.copyMakeBorder(image, *[PATCH_RADIUS] * 4, cv2.BORDER_REPLICATE), 0.5)
    grey = cv2.cvtColor(padded, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = grey - cv2.blur(grey, (5, 5))
    contrast = cv2.blur(np.abs(detail), (7, 7)) + 1.5
    return cv2.merge([padded, cv2.convertScaleAbs(np.maximum(128 + 30 * detail / contrast, 0))])


@inline_kernel
def end_of(second: np.ndarray, x: float, y: float) -> tuple[int, int, bool]:
    """The row and column of the enlarged second frame nearest to a point, and whether the point is inside it."""
    right, bottom = second.shape[1] / 2 - 2 * PATCH_RADIUS - 1, second.shape[0] / 2 - 2 * PATCH_RADIUS - 1
    row, column = (2 * (min(max(y, 0), bottom) + PATCH_RADIUS) + 1), (2 * (min(max(x, 0), right) + PATCH_RADIUS) + 1)
    return int(row), int(column), -0.5 <= x <= right + 0.5 and -0.5 <= y <= bottom + 0.5


@inline_kernel
def colour_distance(
    one: np.ndarray, row: int, column: int, other: np.ndarray, other_row: int, other_column: int
) -> int:
    """The L1 distance between two RGB pixels."""
    total: Any = 0
    for channel in range(3):
        total += abs(
            np.int32(one[np.uint64(row), np.uint64(column), channel])
            - np.int32(other[np.uint64(other_row), np.uint64(other_column), channel])
        )
    return total


@kernel
def _rasterise_matches(
    rows: np.ndarray, columns: np.ndarray, motion: np.ndarray, scores: np.ndarray, nodes: np.ndarray
) -> None:
    for index in range(len(scores)):
        for row in range(max(rows[index] - 1, 0), min(rows[index] + 2, nodes.shape[0])):
            for column in range(max(columns[index] - 1, 0), min(columns[index] + 2, nodes.shape[1])):
                if scores[index] > nodes[row, column, 2]:
                    nodes[row, column, 0], nodes[row, column, 1] = motion[index, 0], motion[index, 1]
                    nodes[row, column, 2] = scores[index]


@kernel
def _running_sums(cost: np.ndarray) -> np.ndarray:
    height, width = cost.shape
    sums = np.empty((4, height, width), np.float32)
    for y in range(height):
        for x in range(width):
            # A very high cost must not use up the sums' precision.
            own = min(cost[y, x], np.float32(20))
            sums[0, y, x] = own + (sums[0, y, x - 1] if x else 0)
            sums[1, y, x] = own + (sums[1, y - 1, x - 1] if y and x else 0)
            sums[2, y, x] = own + (sums[2, y - 1, x] if y else 0)
            sums[3, y, x] = own + (sums[3, y - 1, x + 1] if y and x + 1 < width else 0)
    return sums


@kernel
def _fill(
    first: np.ndarray,
    second: np.ndarray,
    flow: np.ndarray,
    slope: np.ndarray,
    matches: np.ndarray,
    nodes: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """``evidence`` gets the score of a match that agrees with the flow, and the residuals of colour and contrast."""
    for row in range(len(nodes)):
        for column in range(nodes.shape[1]):
            u, v, y, x = flow[row, column, 0], flow[row, column, 1], 2 * row + PATCH_RADIUS, 2 * column + PATCH_RADIUS
            nodes[row, column, FLOW], nodes[row, column, FLOW + 1] = u, v
            for index in range(4):
                nodes[row, column, SLOPE + index] = slope[row, column, index]
            for index in range(3):
                nodes[row, column, COLOUR + index] = first[y, x, index]
                nodes[row, column, MATCH + index] = matches[row, column, index]
            agrees = abs(matches[row, column, 0] - u) + abs(matches[row, column, 1] - v) < 2
            end_row, end_column, _ = end_of(second, 2 * column + u, 2 * row + v)
            evidence[row, column, 0] = matches[row, column, 2] * agrees
            evidence[row, column, 1] = colour_distance(first, y, x, second, end_row, end_column) / 3
            evidence[row, column, 2] = abs(np.int32(first[y, x, 3]) - np.int32(second[end_row, end_column, 3]))


@kernel
def _best_sources(nodes: np.ndarray) -> np.ndarray:
    rows, columns, _ = nodes.shape
    owners, least = filled((rows, columns), -1, np.int32), filled((rows, columns), np.inf, np.float32)
    for row in range(rows):
        for column in range(columns):
            x, y = column + nodes[row, column, FLOW] / 2 + 0.5, row + nodes[row, column, FLOW + 1] / 2 + 0.5
            mismatch = nodes[row, column, RESIDUAL] - nodes[row, column, SUPPORT]
            if 0 <= x < columns and 0 <= y < rows and mismatch < least[int(y), int(x)]:
                owners[int(y), int(x)], least[int(y), int(x)] = row * columns + column, mismatch
    return owners
