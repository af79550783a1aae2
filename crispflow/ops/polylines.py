"""Many polylines in two arrays: ``(M, 2)`` float32 points, and ``(L + 1,)`` int64 offsets of the lines in them.

A closed line ends with its first point.
"""

import numpy as np

from crispflow.ops.kernels import inline_kernel, kernel

# A drawn line's value falls as a parabola, to nothing at this distance: it is 1.8 px wide at half height.
_LINE_RADIUS = 1.3


@inline_kernel
def _is_closed(line: np.ndarray) -> bool:
    return len(line) > 3 and line[0, 0] == line[-1, 0] and line[0, 1] == line[-1, 1]


@kernel
def smooth_along(values: np.ndarray, points: np.ndarray, starts: np.ndarray, radius: int) -> np.ndarray:
    """Smooth ``(M, C)`` values along each polyline by a triangular window, which narrows to keep an open end fixed."""
    smooth = np.zeros_like(values)
    for line in range(len(starts) - 1):
        start, last = starts[line], starts[line + 1] - starts[line] - 1
        closed = _is_closed(points[start : starts[line + 1]])
        for index in range(last + 1):
            reach = min(radius, last // 8) if closed else min(radius, index, last - index)
            for step in range(-reach, reach + 1):
                neighbour = (index + step) % last if closed else index + step
                weight = (reach + 1 - abs(step)) / (reach + 1) ** 2
                for channel in range(values.shape[1]):
                    smooth[start + index, channel] += weight * values[start + neighbour, channel]
    return smooth


@kernel
def unit_normals(points: np.ndarray, starts: np.ndarray, radius: int) -> np.ndarray:
    """``(M, 2)`` float32 unit normals, from the chord between the points ``radius`` before and after; 0 with none."""
    normals = np.zeros_like(points)
    for line in range(len(starts) - 1):
        own = points[starts[line] : starts[line + 1]]
        last, closed = len(own) - 1, _is_closed(own)
        reach = max(1, min(radius, last // 4))
        for index in range(last + 1):
            before = (index - reach) % last if closed else max(index - reach, 0)
            after = (index + reach) % last if closed else min(index + reach, last)
            dx, dy = own[after, 0] - own[before, 0], own[after, 1] - own[before, 1]
            length = max(np.hypot(dx, dy), 1e-9)
            normals[starts[line] + index, 0], normals[starts[line] + index, 1] = -dy / length, dx / length
    return normals


def subdivide(values: np.ndarray, starts: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut every segment into ``parts``, interpolating ``(M, C)`` values. Returns them and the new line offsets."""
    repeats = np.full(len(values), parts)
    repeats[starts[1:] - 1] = 1
    offsets = np.append(0, repeats.cumsum())
    before = np.repeat(np.arange(len(values)), repeats)
    shares = ((np.arange(len(before)) - offsets[before]) / parts).astype(np.float32)[:, None]
    return values[before] + shares * (values[np.minimum(before + 1, len(values) - 1)] - values[before]), offsets[starts]


def rejoin(moved: np.ndarray, points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Restore junctions after a move: the line ends that coincided in ``points`` go to their mean in ``moved``."""
    ends = np.concatenate([starts[:-1], starts[1:] - 1])
    _, junctions, counts = np.unique(points[ends] @ [1, 1j], return_inverse=True, return_counts=True)
    joined = moved.copy()
    for axis in range(2):
        joined[ends, axis] = (np.bincount(junctions, moved[ends, axis]) / counts)[junctions]
    return joined


@inline_kernel
def _squared_distance(x: float, y: float, points: np.ndarray, first: int, second: int) -> tuple[float, float]:
    """The squared distance from a point to a segment, and the nearest position along it, from 0 to 1."""
    dx, dy = points[second, 0] - points[first, 0], points[second, 1] - points[first, 1]
    own_x, own_y = x - points[first, 0], y - points[first, 1]
    along = min(max((own_x * dx + own_y * dy) / max(dx * dx + dy * dy, 1e-12), 0.0), 1.0)
    return (own_x - along * dx) ** 2 + (own_y - along * dy) ** 2, along


@kernel
def simplify(points: np.ndarray, starts: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas-Peucker (1973) simplification: ``(M,)`` bool, the points to keep. A closed line keeps a triangle."""
    kept = np.zeros(len(points), np.bool_)
    for line in range(len(starts) - 1):
        first, last = starts[line], starts[line + 1] - 1
        kept[first] = kept[last] = True
        spans = [(first, last, 2 if _is_closed(points[first : last + 1]) else 0)]
        while spans:
            first, last, forced_splits = spans.pop()
            farthest, largest = first, 0.0
            for index in range(first + 1, last):
                distance, _ = _squared_distance(points[index, 0], points[index, 1], points, first, last)
                if distance > largest:
                    farthest, largest = index, distance
            if farthest > first and (largest > tolerance**2 or forced_splits > 0):
                kept[farthest] = True
                spans.append((first, farthest, forced_splits - 1))
                spans.append((farthest, last, forced_splits - 1))
    return kept


@kernel
def draw(strength: np.ndarray, points: np.ndarray, starts: np.ndarray, values: np.ndarray) -> None:
    """Draw thin anti-aliased lines with the ``(M,)`` values into an edge map, whose entries lie on pixel corners."""
    height, width = strength.shape
    for line in range(len(starts) - 1):
        for index in range(starts[line], starts[line + 1] - 1):
            (x0, y0), (x1, y1) = points[index], points[index + 1]
            for row in range(max(0, int(min(y0, y1) - 1)), min(height, int(max(y0, y1) + 2))):
                for column in range(max(0, int(min(x0, x1) - 1)), min(width, int(max(x0, x1) + 2))):
                    distance, along = _squared_distance(column + 0.5, row + 0.5, points, index, index + 1)
                    value = values[index] + along * (values[index + 1] - values[index])
                    strength[row, column] = max(strength[row, column], value * (1 - distance / _LINE_RADIUS**2))
