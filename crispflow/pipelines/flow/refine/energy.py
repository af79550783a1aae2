"""The terms of the variational energy, linearised around the current flow. Arrays are planar float32."""

import numpy as np

from crispflow.ops.kernels import inline_kernel, parallel_range, vector_helper, vector_kernel

# The robust penalty is sqrt(s**2 + _EPSILON); each residual is divided by its squared gradient + _FLOOR.
_EPSILON = np.float32(1e-6)
_FLOOR = np.float32(0.01)


def derivatives(planes: np.ndarray) -> np.ndarray:
    """``(C, H, W)`` to ``(2, C, H, W)``: five-point derivatives along x and y, the border repeated."""
    result = np.empty((2, *planes.shape), np.float32)
    parallel_range(_derive, planes.shape[1], planes, result)
    return result


def data_term(
    first: np.ndarray,
    second: np.ndarray,
    flow: np.ndarray,
    gradient: float,
    colour: float,
    visible: np.ndarray | None,
    noise: float = 0.0,
    cubic: bool = False,
) -> np.ndarray:
    """The linearised data term of ``(3, H, W)`` frames: ``(5, H, W)`` ``a11, a12, a22, b1, b2`` of each pixel.

    It holds gradient and colour constancy, and is zero where the flow leaves the frame or a pixel is not ``visible``.
    Derivatives below ``noise``, in grey levels a pixel, get less weight. ``cubic`` warps by Catmull-Rom splines.
    """
    height, width = flow.shape[1:]
    pair, inside = np.empty((6, height, width), np.float32), np.empty((height, width), np.float32)
    parallel_range(_warp, height, first, second, flow, cubic, pair, inside)
    if visible is not None:
        inside *= visible
    data = np.zeros((5, height, width), np.float32)
    weights = np.float32(gradient / 6), np.float32(colour / 6), np.float32(_FLOOR + noise**2)
    parallel_range(_constancy, height, pair, derivatives(pair), inside, *weights, data)
    return data


def smoothness_term(flow: np.ndarray, stiffness: np.ndarray, slope: np.ndarray | None = None) -> np.ndarray:
    """The smoothness term's ``(2, H, W)`` weights to the right and below, given each pixel's ``(H, W)`` stiffness.

    With a ``(2, 2, H, W)`` ``slope``, by axis and then by component, only departures from it are penalised.
    """
    links = np.zeros(flow.shape, np.float32)
    padded = np.pad(flow, ((0, 0), (1, 1), (1, 1)), mode="edge")
    expected = np.zeros((2, 2, 1, flow.shape[2]), np.float32) if slope is None else slope
    parallel_range(_link, len(stiffness), padded, stiffness, expected, links)
    return links


@vector_kernel
def add_slope(data: np.ndarray, links: np.ndarray, slope: np.ndarray) -> None:
    """Add the expected flow gradient ``slope`` to the right-hand side, so that smoothness pulls towards it."""
    _, height, width = links.shape
    for c in range(2):
        for y in range(height):
            side, right, down, across, along = data[3 + c, y], links[0, y], links[1, y], slope[0, c, y], slope[1, c, y]
            for x in range(width):
                side[x] -= right[x] * across[x] + down[x] * along[x]
            for x in range(width - 1):
                side[x + 1] += right[x] * across[x]
            if y + 1 < height:
                below = data[3 + c, y + 1]
                for x in range(width):
                    below[x] += down[x] * along[x]


@inline_kernel
def _five_point(far_back: float, back: float, ahead: float, far_ahead: float) -> np.float32:
    return (far_back - far_ahead + np.float32(8) * (ahead - back)) * np.float32(1 / 12)


@vector_helper
def _derive_row(plane: np.ndarray, y: int, along_x: np.ndarray, along_y: np.ndarray) -> None:
    height, width = plane.shape
    a, b = plane[max(y - 2, 0)], plane[max(y - 1, 0)]
    c, d = plane[min(y + 1, height - 1)], plane[min(y + 2, height - 1)]
    for x in range(width):
        along_y[x] = _five_point(a[x], b[x], c[x], d[x])
    row, last = plane[y], width - 1
    for x in range(width - 4):
        along_x[x + 2] = _five_point(row[x], row[x + 1], row[x + 3], row[x + 4])
    for x in (0, min(1, last), max(last - 1, 0), last):
        along_x[x] = _five_point(row[max(x - 2, 0)], row[max(x - 1, 0)], row[min(x + 1, last)], row[min(x + 2, last)])


@vector_kernel
def _derive(start: int, stop: int, planes: np.ndarray, out: np.ndarray) -> None:
    for c in range(len(planes)):
        for y in range(start, stop):
            _derive_row(planes[c], y, out[0, c, y], out[1, c, y])


@inline_kernel
def _catmull_rom(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    half, one, rest = np.float32(0.5), np.float32(1), np.float32(1) - t
    before, after = -half * t * rest * rest, -half * t * t * rest
    left = one + t * t * (np.float32(1.5) * t - np.float32(2.5))
    return before, left, one - before - left - after, after


@inline_kernel
def _sample_bilinear(planes: np.ndarray, at_x: np.float32, at_y: np.float32, out: np.ndarray, y: int, x: int) -> None:
    _, height, width = planes.shape
    left, top = np.uint32(at_x), np.uint32(at_y)
    right, bottom = np.uint32(min(left + 1, width - 1)), np.uint32(min(top + 1, height - 1))
    across, down = at_x - np.float32(left), at_y - np.float32(top)
    for c in range(3):
        upper = planes[c, top, left] + across * (planes[c, top, right] - planes[c, top, left])
        lower = planes[c, bottom, left] + across * (planes[c, bottom, right] - planes[c, bottom, left])
        out[c, y, x] = upper + down * (lower - upper)


@inline_kernel
def _sample_cubic(planes: np.ndarray, at_x: np.float32, at_y: np.float32, out: np.ndarray, y: int, x: int) -> None:
    """Catmull-Rom splines avoid the bilinear blur that varies with the sub-pixel offset."""
    _, height, width = planes.shape
    left, top = int(at_x), int(at_y)
    across, down = _catmull_rom(at_x - np.float32(left)), _catmull_rom(at_y - np.float32(top))
    x0, x1 = np.uint64(max(left - 1, 0)), np.uint64(left)
    x2, x3 = np.uint64(min(left + 1, width - 1)), np.uint64(min(left + 2, width - 1))
    for c in range(3):
        total = np.float32(0)
        for tap in range(4):
            row = np.uint64(min(max(top - 1 + tap, 0), height - 1))
            inner = across[1] * planes[c, row, x1] + across[2] * planes[c, row, x2]
            total += down[tap] * (inner + across[0] * planes[c, row, x0] + across[3] * planes[c, row, x3])
        out[c, y, x] = total


@vector_kernel
def _warp(
    start: int,
    stop: int,
    first: np.ndarray,
    second: np.ndarray,
    flow: np.ndarray,
    cubic: bool,
    pair: np.ndarray,
    inside: np.ndarray,
) -> None:
    """``pair`` gets the mean of the first frame and the warped second, then their difference."""
    height, width = inside.shape
    for y in range(start, stop):
        for x in range(width):
            free_x, free_y = np.float32(x) + flow[0, y, x], np.float32(y) + flow[1, y, x]
            inside[y, x] = 0 <= free_x <= width - 1 and 0 <= free_y <= height - 1
            # Written so that NaN, too, ends inside the frame.
            at_x = min(free_x, np.float32(width - 1)) if free_x > 0 else np.float32(0)
            at_y = min(free_y, np.float32(height - 1)) if free_y > 0 else np.float32(0)
            if cubic:
                _sample_cubic(second, at_x, at_y, pair, y, x)
            else:
                _sample_bilinear(second, at_x, at_y, pair, y, x)
        for c in range(3):
            for x in range(width):
                warped, own = pair[c, y, x], first[c, y, x]
                pair[c, y, x], pair[3 + c, y, x] = np.float32(0.5) * (warped + own), warped - own


@vector_helper
def _accumulate(dx: np.ndarray, dy: np.ndarray, dt: np.ndarray, floor: float, sums: np.ndarray) -> None:
    """Add a row of normalised constraints ``dx * du + dy * dv + dt = 0``; ``sums[5]`` is their residual."""
    for x in range(len(dx)):
        sums[6, x] = np.float32(1) / (dx[x] * dx[x] + dy[x] * dy[x] + floor)
    for index, (left, right) in enumerate(((dx, dx), (dx, dy), (dy, dy), (dx, dt), (dy, dt), (dt, dt))):
        total, norm = sums[index], sums[6]
        for x in range(len(dx)):
            total[x] += norm[x] * left[x] * right[x]


@vector_helper
def _add_robust_term(sums: np.ndarray, weight: float, inside: np.ndarray, data: np.ndarray, y: int) -> None:
    robust = sums[5]
    for x in range(len(inside)):
        robust[x] = weight * inside[x] / np.sqrt(robust[x] + _EPSILON)
    for index in range(5):
        out, total, sign = data[index, y], sums[index], np.float32(1 if index < 3 else -1)
        for x in range(len(inside)):
            out[x] += sign * robust[x] * total[x]


@vector_kernel
def _constancy(
    start: int,
    stop: int,
    pair: np.ndarray,
    slopes: np.ndarray,
    inside: np.ndarray,
    gradient: float,
    colour: float,
    floor: float,
    data: np.ndarray,
) -> None:
    sums, second = np.empty((7, inside.shape[1]), np.float32), np.empty((2, inside.shape[1]), np.float32)
    for y in range(start, stop):
        sums[:] = 0
        for c in range(3):
            for axis in range(2):
                _derive_row(slopes[axis, c], y, second[0], second[1])
                _accumulate(second[0], second[1], slopes[axis, 3 + c, y], floor, sums)
        _add_robust_term(sums, gradient, inside[y], data, y)
        if colour > 0:
            sums[:] = 0
            for c in range(3):
                _accumulate(slopes[0, c, y], slopes[1, c, y], pair[3 + c, y], floor, sums)
            _add_robust_term(sums, colour, inside[y], data, y)


@vector_kernel
def _link(
    start: int, stop: int, padded: np.ndarray, stiffness: np.ndarray, slope: np.ndarray, links: np.ndarray
) -> None:
    height, width = stiffness.shape
    squares = np.empty(width, np.float32)
    for y in range(start, stop):
        for axis in range(1 if y == height - 1 else 2):
            # The link runs along (dx, dy); the derivative across it is the mean of its two ends'.
            dx, dy = 1 - axis, axis
            squares[:] = _EPSILON
            for c in range(2):
                here, there = padded[c, y + 1, 1:], padded[c, y + 1 + dy, 1 + dx :]
                here_plus, here_minus = padded[c, y + 1 + dx, 1 + dy :], padded[c, y + 1 - dx, 1 - dy :]
                there_plus, there_minus = padded[c, y + 2, 2:], padded[c, y + 2 * dy, 2 * dx :]
                row = min(y, slope.shape[2] - 1)
                expected_along, expected_across = slope[axis, c, row], slope[1 - axis, c, row]
                for x in range(width):
                    along = there[x] - here[x] - expected_along[x]
                    across = np.float32(0.25) * (here_plus[x] - here_minus[x] + there_plus[x] - there_minus[x])
                    across -= expected_across[x]
                    squares[x] += along * along + across * across
            out, near, far = links[axis, y], stiffness[y], stiffness[y + dy, dx:]
            for x in range(width - dx):
                out[x] = (near[x] + far[x]) / np.sqrt(squares[x])
