"""What a flow leaves unexplained in each of its two frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.ops.warping import stays_inside, warp
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of

# The spacing of the nodes in pixels. A node stands for the square round it.
STEP = 4
# A node is unexplained if its warping error is above so many grey levels, plus so many times the frame's median.
_LEAST_ERROR, _TIMES_MEDIAN = 5.0, 2.0


@dataclass(frozen=True, eq=False)
class Unexplained:
    """Two frames and a flow, on a grid of ``(h, w)`` nodes.

    Attributes:
        colours: each frame's ``(h, w, 3)`` float32 Lab.
        flow: ``(h, w, 2)`` in pixels.
        error: the warping error, over the one above which a node is unexplained.
        usual_error: the frame's median, in grey levels.
        in_first: bool, the nodes that do not look like the place where they end.
        in_second: bool, the nodes on which no explained one ends.
    """

    colours: tuple[np.ndarray, np.ndarray]
    flow: np.ndarray
    error: np.ndarray
    usual_error: float
    in_first: np.ndarray
    in_second: np.ndarray

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, flow: np.ndarray) -> "Unexplained":
        """From ``(H, W, 3)`` uint8 frames and their ``(H, W, 2)`` float32 flow, with sides of `STEP` or more."""
        differences = cv2.absdiff(first, warp(second, flow))
        errors = at_nodes(differences).astype(np.float32).mean(axis=2)
        usual = float(np.median(errors))
        error = errors / (_LEAST_ERROR + _TIMES_MEDIAN * usual)
        node_flow = np.ascontiguousarray(flow[STEP // 2 :: STEP, STEP // 2 :: STEP][: len(error), : error.shape[1]])
        is_inside = stays_inside(node_flow / STEP)
        # Lone nodes are aliasing along an edge.
        in_first = (error > 1) & (blur(np.minimum(error, 2), 0.8) > 0.9) & is_inside

        rows, columns = np.nonzero(is_inside & (error <= 1))
        ends = np.column_stack([columns, rows]) + node_flow[rows, columns] / STEP
        is_reached = np.zeros(error.shape, np.uint8)
        is_reached[pixels_of(ends, error.shape)] = 1
        # Rounding leaves gaps of a node where a surface grows.
        is_reached |= cv2.blur(9 * is_reached, (3, 3)) >= 6
        ours, theirs = (cv2.cvtColor(at_nodes(each) / np.float32(255), cv2.COLOR_RGB2Lab) for each in (first, second))
        return cls((ours, theirs), node_flow, error, usual, in_first, is_reached == 0)


def at_nodes(image: np.ndarray) -> np.ndarray:
    """The mean of each whole square of `STEP` pixels."""
    rows, columns = (side // STEP for side in image.shape[:2])
    return cv2.resize(image[: rows * STEP, : columns * STEP], (columns, rows), interpolation=cv2.INTER_AREA)
