"""The final order for those who want boxes: many different masks share one box."""

from dataclasses import dataclass, replace

import numpy as np

from crispflow.ops.kernels import vector_kernel
from crispflow.pipelines.proposals.diversity import Diversifier
from crispflow.types import Proposals


@dataclass(frozen=True)
class BoxDiversifier(Diversifier):
    """`Diversifier`, with overlap measured between bounding boxes."""

    price: float = 1.7

    def _ordered(self, candidates: Proposals) -> Proposals:
        sides, scores = candidates.boxes.T.astype(np.float32, order="C"), candidates.scores
        rows, values = _choose(sides, scores, min(int(self.count), len(scores)), self.price, self.duplicate)
        return replace(candidates[rows], scores=values)


@vector_kernel
def _choose(
    sides: np.ndarray, scores: np.ndarray, count: int, price: float, max_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    x0, y0, x1, y1 = sides[0], sides[1], sides[2], sides[3]
    areas, overlaps = (x1 - x0) * (y1 - y0), np.zeros_like(scores)
    values, rows, kept = np.where(areas > 0, scores, -1), np.empty(count, np.int64), np.empty(count)
    for taken in range(count):
        best = values.argmax()
        if values[best] < 0:
            return rows[:taken], kept[:taken]
        rows[taken], kept[taken], values[best] = best, values[best], -1
        for row in range(len(scores)):
            width, height = (
                min(x1[row], x1[best]) - max(x0[row], x0[best]),
                min(y1[row], y1[best]) - max(y0[row], y0[best]),
            )
            shared = max(width, 0) * max(height, 0)
            overlap = shared / (areas[row] + areas[best] - shared)
            if overlap > overlaps[row] and values[row] >= 0:
                overlaps[row] = overlap
                values[row] = scores[row] * max(1 - overlap, 0) ** price if overlap < max_overlap else -1
    return rows, kept
