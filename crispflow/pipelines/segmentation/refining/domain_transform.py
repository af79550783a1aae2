"""The recursive domain transform (Gastal and Oliveira 2011), gated by edges (Chen et al., CVPR 2016)."""

from collections.abc import Callable

import cv2
import numpy as np

from crispflow.ops.kernels import vector_kernel

# Coarse scores spill over outlines by about so many pixels.
_SPILL = 4.0


def edge_proximity(strength: np.ndarray) -> np.ndarray:
    """``(H, W)`` float32: the squared edge strength, spread over the band in which coarse scores are unreliable."""
    # The frame is mirrored here. Repeating it, as `blur` does, would turn a line along it into a wide band.
    return cv2.GaussianBlur(strength**2, (0, 0), _SPILL)


def score_weights(proximity: np.ndarray, edge_discount: float) -> np.ndarray:
    """``(H, W)`` positive weights of coarse scores, which fall with the `edge_proximity`."""
    return np.exp(-edge_discount * proximity) + np.float32(1e-3)


class DomainTransform:
    """Edge-aware filters of one ``(H, W, 3)`` uint8 image with ``(H, W)`` float32 edges."""

    def __init__(self, image: np.ndarray, strength: np.ndarray) -> None:
        self._steps = [_steps_down(image, strength), _steps_down(cv2.transpose(image), cv2.transpose(strength))]

    def filter(self, reach: float, edge_cost: float, colour: float, passes: int) -> Callable[[np.ndarray], np.ndarray]:
        """A filter of ``(H, W)`` float32 planes.

        Args:
            reach: how many pixels values spread where there is no edge.
            edge_cost: the distance, in units of the reach, across an edge of full strength. It grows as the square.
            colour: the same for a step from black to white.
            passes: along columns and rows, each reaching half as far as the last.
        """
        gates = [[np.exp(-(edge_cost * edges + colour * colours + 1 / reach)) for edges, colours in self._steps]]
        while len(gates) < passes:
            gates.append([gate * gate for gate in gates[-1]])

        def smooth(plane: np.ndarray) -> np.ndarray:
            for down, across in gates:
                plane = cv2.transpose(_sweep(cv2.transpose(_sweep(plane, down)), across))
            return plane

        return smooth


def _steps_down(image: np.ndarray, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared edge strength and the colour difference between each pixel and the one below it."""
    # The crack below a pixel runs from the corner of its left neighbour to its own.
    edges = cv2.blur(strength**2, (2, 1), anchor=(1, 0), borderType=cv2.BORDER_REPLICATE)
    differences = cv2.absdiff(image, np.roll(image, -1, axis=0)).astype(np.float32)
    return edges, cv2.transform(differences, np.full((1, 3), 1 / 765)).reshape(edges.shape)


@vector_kernel
def _sweep(plane: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Down and then up; ``gates[y]`` joins the rows ``y`` and ``y + 1``."""
    out = plane.copy()
    for y in range(1, len(out)):
        for x in range(out.shape[1]):
            out[y, x] += gates[y - 1, x] * (out[y - 1, x] - out[y, x])
    for y in range(len(out) - 2, -1, -1):
        for x in range(out.shape[1]):
            out[y, x] += gates[y, x] * (out[y + 1, x] - out[y, x])
    return out
