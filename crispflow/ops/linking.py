"""Edge linking: from an edge map's ridge pixels to chains of points that end at junctions."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crispflow.ops.kernels import inline_kernel, kernel
from crispflow.ops.points import crests
from crispflow.ops.polylines import smooth_along
from crispflow.ops.thinning import thin

# A ridge stops short of a junction or a corner. Gaps are closed up to the first distance in pixels, and up to the
# second where the map stays high.
_SHORT_GAP, _LONG_GAP = 3, 7
# A spur of at most this many pixels is an artefact of thinning, and so is a line this short between junctions.
_SPUR = 3
# So is a branch of this many that is under half as strong as its junction, and a hole of this area under 3 px wide.
_WEAK_SPUR, _NARROW_HOLE_AREA = 12, 40
# With this frame of zeros, the kernels need no bounds checks.
_FRAME = _LONG_GAP + 1
# The eight neighbours, in order around a pixel. Odd ones are diagonal.
_ROWS, _COLUMNS = (0, 1, 1, 1, 0, -1, -1, -1), (1, 1, 0, -1, -1, -1, 0, 1)


@dataclass(frozen=True, eq=False)
class Chains:
    """Polylines, as in `polylines`, with about one point a pixel. Lines that meet share their end point.

    Attributes:
        points: ``(M, 2)`` float32 ``(x, y)`` in the image, whose pixel centres are at integers.
        starts: ``(L + 1,)`` int64.
        pixels: ``(M,)`` flat indices of the map's entries that the points came from.
    """

    points: np.ndarray
    starts: np.ndarray
    pixels: np.ndarray


def link(strength: np.ndarray, low: float, high: float) -> Chains:
    """Link the ridge pixels of an ``(H, W)`` float32 map into chains, with hysteresis between ``low`` and ``high``."""
    found = crests(strength, low)
    framed = np.pad(strength, _FRAME)
    mask = np.zeros(framed.shape, bool)
    mask[found.rows + _FRAME, found.columns + _FRAME] = True
    mask = thin(mask)
    _close_gaps(mask, framed, low)
    _fill_narrow_holes(mask)
    mask = thin(mask)
    _remove_spurs(mask, framed)
    count, components = cv2.connectedComponents(thin(mask).view(np.uint8))
    is_strong = np.zeros(count, bool)
    is_strong[components[framed >= high]] = True
    is_strong[0] = False
    path, starts = _trace(is_strong[components])

    width = strength.shape[1]
    rows, columns = (path - _FRAME).T
    pixels = rows * width + columns
    points = np.column_stack([columns, rows]).astype(np.float32) + 0.5
    crest_pixels = found.rows * width + found.columns
    nearest = np.searchsorted(crest_pixels, pixels).clip(max=max(len(crest_pixels) - 1, 0))
    on_crest = crest_pixels[nearest] == pixels
    points[on_crest] += found.shifts[nearest[on_crest]]
    points[~on_crest] = smooth_along(points, points, starts, 2)[~on_crest]
    return _merge_close_junctions(Chains(points, starts, pixels))


def _merge_close_junctions(chains: Chains) -> Chains:
    """Merge junctions that are a few pixels apart, since thinning turns a crossing into two with a stub between."""
    lengths = np.diff(chains.starts)
    ends = np.stack([chains.starts[:-1], chains.starts[1:] - 1])
    _, nodes, degrees = np.unique(chains.pixels[ends].ravel(), return_inverse=True, return_counts=True)
    nodes = nodes.reshape(2, -1)
    is_stub = (degrees[nodes] > 2).all(axis=0) & (lengths <= _SPUR + 1)
    stubs = coo_array((np.ones(is_stub.sum()), tuple(nodes[:, is_stub])), shape=(len(degrees),) * 2)
    junctions = connected_components(stubs, directed=False)[1][nodes]
    places = chains.points[ends]
    sums = [np.bincount(junctions.ravel(), coordinates.ravel()) for coordinates in np.moveaxis(places, 2, 0)]
    centres = (np.column_stack(sums) / np.bincount(junctions.ravel())[:, None])[junctions]
    # A row of stubs is a line with several branches, and no crossing.
    is_spread = np.isin(junctions, junctions[np.linalg.norm(places - centres, axis=2) > _SPUR - 1])
    points = chains.points.copy()
    points[ends[~is_spread]] = centres[~is_spread]
    is_stub &= ~is_spread[0]
    kept = np.repeat(~is_stub, lengths)
    return Chains(points[kept], np.append(0, lengths[~is_stub].cumsum()), chains.pixels[kept])


@inline_kernel
def _links(mask: np.ndarray, row: int, column: int) -> int:
    """A bit mask of the pixel's m-adjacent neighbours: a diagonal counts only if no 4-connected path leads there."""
    bits = 0
    for direction in range(8):
        other_row, other_column = row + _ROWS[direction], column + _COLUMNS[direction]
        if mask[other_row, other_column] and not (
            direction % 2 and (mask[row, other_column] or mask[other_row, column])
        ):
            bits |= 1 << direction
    return bits


@inline_kernel
def _count(bits: int) -> int:
    count = 0
    for direction in range(8):
        count += bits >> direction & 1
    return count


@inline_kernel
def _first(bits: int) -> int:
    direction = 0
    while not bits >> direction & 1:
        direction += 1
    return direction


@kernel
def _follow(mask: np.ndarray, row: int, column: int, path: np.ndarray) -> tuple[int, bool]:
    """Fill ``path`` with the pixels from a free end on. Returns their number, and whether the last is a junction."""
    onward = _links(mask, row, column)
    for step in range(len(path)):
        path[step, 0], path[step, 1] = row, column
        if _count(onward) != 1:
            return step + 1, onward != 0
        direction = _first(onward)
        row, column = row + _ROWS[direction], column + _COLUMNS[direction]
        onward = _links(mask, row, column) & ~(1 << (direction + 4) % 8)
    return len(path), False


@kernel
def _close_gaps(mask: np.ndarray, strength: np.ndarray, low: float) -> None:
    """Extend each free end to the nearest line ahead of it."""
    tail = np.empty((5, 2), np.int64)
    for row, column in np.argwhere(mask):
        leaves_the_map = min(row, column, len(mask) - 1 - row, mask.shape[1] - 1 - column) <= _FRAME
        if leaves_the_map or _count(_links(mask, row, column)) != 1:
            continue
        length, _ = _follow(mask, row, column, tail)
        ahead_y, ahead_x = row - tail[length - 1, 0], column - tail[length - 1, 1]
        least_cost, best_y, best_x = np.inf, 0, 0
        for dy in range(-_LONG_GAP, _LONG_GAP + 1):
            for dx in range(-_LONG_GAP, _LONG_GAP + 1):
                if not mask[row + dy, column + dx] or dy * ahead_y + dx * ahead_x <= 0:
                    continue
                distance = np.hypot(dy, dx)
                cosine = (dy * ahead_y + dx * ahead_x) / (distance * np.hypot(ahead_y, ahead_x))
                # Another free end is most likely the same line going on.
                cost = distance * (2 - cosine) - 2 * (_count(_links(mask, row + dy, column + dx)) == 1)
                steps = max(abs(dy), abs(dx))
                is_allowed = steps <= _SHORT_GAP
                if not is_allowed and cosine > 0.7:
                    is_allowed = True
                    for step in range(1, steps):
                        is_allowed &= strength[row + round(dy * step / steps), column + round(dx * step / steps)] >= low
                if is_allowed and cost < least_cost:
                    least_cost, best_y, best_x = cost, dy, dx
        steps = max(abs(best_y), abs(best_x))
        for step in range(1, steps):
            mask[row + round(best_y * step / steps), column + round(best_x * step / steps)] = True


def _fill_narrow_holes(mask: np.ndarray) -> None:
    """Fill narrow holes, which arise between two ridges that nearly coincide and would be traced as a ladder."""
    background = (~mask).view(np.uint8)
    _, holes, statistics, _ = cv2.connectedComponentsWithStats(background, connectivity=4)
    is_narrow = statistics[:, cv2.CC_STAT_AREA] <= _NARROW_HOLE_AREA
    is_narrow[holes[cv2.erode(background, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0]] = False
    mask |= is_narrow[holes]


@kernel
def _remove_spurs(mask: np.ndarray, strength: np.ndarray) -> None:
    before, path = mask.copy(), np.empty((_WEAK_SPUR + 1, 2), np.int64)
    for row, column in np.argwhere(before):
        if _count(_links(before, row, column)) == 1:
            length, meets_junction = _follow(before, row, column, path)
            values = np.array([strength[path[step, 0], path[step, 1]] for step in range(length)])
            if meets_junction and (length <= _SPUR + 1 or np.median(values) < values[-1] / 2):
                for step in range(length - 1):
                    mask[path[step, 0], path[step, 1]] = False


@kernel
def _trace(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ``(M, 2)`` rows and columns of all lines, and their offsets. Every link is walked once."""
    pixels, unwalked = np.argwhere(mask), np.zeros(mask.shape, np.uint8)
    link_ends = 0
    for row, column in pixels:
        unwalked[row, column] = _links(mask, row, column)
        link_ends += _count(unwalked[row, column])
    path, starts, size = np.empty((link_ends, 2), np.int64), [0], 0
    # Lines between ends and junctions come first. What is left are plain loops, which may start anywhere.
    for loops in (False, True):
        for first_row, first_column in pixels:
            while unwalked[first_row, first_column] and (loops or _count(_links(mask, first_row, first_column)) != 2):
                row, column = first_row, first_column
                path[size, 0], path[size, 1] = row, column
                size += 1
                while True:
                    direction = _first(unwalked[row, column])
                    unwalked[row, column] &= ~(1 << direction)
                    row, column = row + _ROWS[direction], column + _COLUMNS[direction]
                    unwalked[row, column] &= ~(1 << (direction + 4) % 8)
                    path[size, 0], path[size, 1] = row, column
                    size += 1
                    if not unwalked[row, column] or _count(_links(mask, row, column)) != 2:
                        break
                starts.append(size)
    return path[:size], np.array(starts)
