"""Pictures of edges against their ground truth."""

from typing import Any

import numpy as np

from crispflow.eval.boundary_counts import boundary_verdicts

_TRUE, _FALSE, _MISSED = (0, 160, 0), (230, 0, 0), (40, 90, 255)


def boundary_picture(edges: Any, truths: Any, threshold: float, **protocol: Any) -> np.ndarray:
    """Draw the boundary matches at one threshold: true positives green, false positives red, misses blue.

    ``protocol`` takes ``tolerance``, ``nms`` and ``thin`` as `crispflow.eval.boundaries` does.
    """
    true, false, missed = boundary_verdicts(edges, truths, threshold, **protocol)
    picture = np.full((*true.shape, 3), 255, np.uint8)
    for mask, colour in ((missed, _MISSED), (false, _FALSE), (true, _TRUE)):
        picture[mask] = colour
    return picture
