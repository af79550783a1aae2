"""Candidate motions from a pixel's neighbours, and the features that compare each with its current motion."""

import math

import numpy as np

from crispflow.ops.kernels import inline_kernel, vector_helper, vector_kernel
from crispflow.pipelines.flow.select.selection_features import (
    COLOUR,
    FLOW,
    MATCH,
    PATCH_RADIUS,
    RESIDUAL,
    SLOPE,
    SUPPORT,
    colour_distance,
    end_of,
)

# Neighbours lie in eight directions, at these distances in pixels. The first four directions are the running sums'.
_RINGS = np.array([2, 5, 11, 24, 56])
_DX, _DY = np.array([1, 1, 0, -1, -1, -1, 0, 1]), np.array([0, 1, 1, 1, 0, -1, -1, -1])
_PATCH = np.array(
    [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (2, 2), (2, -2), (-2, 2), (-2, -2), (4, 0), (-4, 0), (0, 4), (0, -4)]
)
# Plain numbers would turn the kernels' arithmetic into float64.
_F = np.float32
_MAX_GROUPS, _MAX_CANDIDATES = 8, 3
# The columns of a group: sums over the neighbours that share one motion. The rings' votes come first.
_NEAR, _FAR, _ALIKE, _SIMILAR, _SUPPORT, _RESIDUAL, _COUNT, _SIDE_X, _SIDE_Y, _CROSSED, _COLOUR_GAP, _WEIGHT, _U, _V = (
    range(5, 19)
)
_OWN_FEATURES, _SHARED_FEATURES = 26, 10
FEATURES = 2 * _OWN_FEATURES + _SHARED_FEATURES


@inline_kernel
def _saturate(value: float, half: float) -> np.float32:
    """Saturate to [0, 1), reaching 0.5 at ``half``. It is like a logarithm in the middle, and much quicker."""
    return _F(value) / (_F(value) + _F(half))


@inline_kernel
def _group_neighbours(
    x: int, y: int, first: np.ndarray, crossed: np.ndarray, nodes: np.ndarray, groups: np.ndarray
) -> int:
    """Cluster the neighbours by their flow extrapolated to the pixel, and count the groups. Group 0 is its own flow."""
    _, height, width = crossed.shape
    count, own_u, own_v = 1, groups[0, _U], groups[0, _V]
    red, green, blue = (
        first[y + PATCH_RADIUS, x + PATCH_RADIUS, 0],
        first[y + PATCH_RADIUS, x + PATCH_RADIUS, 1],
        first[y + PATCH_RADIUS, x + PATCH_RADIUS, 2],
    )
    for ring in range(len(_RINGS)):
        distance = _RINGS[ring]
        nearness = _F(1) / _F(distance)
        for direction in range(8):
            there_x, there_y = x + _DX[direction] * distance, y + _DY[direction] * distance
            if not (0 <= there_x < width and 0 <= there_y < height):
                continue
            row, column = np.uint64(there_y >> 1), np.uint64(there_x >> 1)
            dx, dy = np.float32(x - (there_x & ~1)), np.float32(y - (there_y & ~1))
            u = nodes[row, column, FLOW] + nodes[row, column, SLOPE] * dx + nodes[row, column, SLOPE + 2] * dy
            v = nodes[row, column, FLOW + 1] + nodes[row, column, SLOPE + 1] * dx + nodes[row, column, SLOPE + 3] * dy
            tolerance, group = _F(0.8) + _F(0.04) * _F(distance), 0
            if abs(u - own_u) + abs(v - own_v) > tolerance:
                tolerance, group = tolerance + _F(0.15) * (abs(u - own_u) + abs(v - own_v)), 1
                while group < count and abs(u - groups[group, _U]) + abs(v - groups[group, _V]) > tolerance:
                    group += 1
                if group == _MAX_GROUPS:
                    continue
                if group == count:
                    _clear(groups, group, u, v)
                    count += 1
            edges = abs(
                crossed[direction & 3, np.uint64(there_y), np.uint64(there_x)]
                - crossed[direction & 3, np.uint64(y), np.uint64(x)]
            )
            colour_gap = abs(nodes[row, column, COLOUR] - red) + abs(nodes[row, column, COLOUR + 1] - green)
            colour_gap += abs(nodes[row, column, COLOUR + 2] - blue)
            support = nodes[row, column, SUPPORT]
            reliability = np.float32(0.1) + support
            edges_squared, colours_squared = edges * edges, colour_gap * colour_gap
            near = reliability / ((_F(1) + edges_squared) * (_F(1) + edges_squared))
            far = reliability / (_F(4) + edges_squared)
            alike = reliability * _F(144**2) / ((_F(144) + colours_squared) * (_F(144) + colours_squared))
            similar = reliability * _F(1600) / (_F(1600) + colours_squared)
            groups[group, ring] += _F(1)
            groups[group, _NEAR] += near
            groups[group, _FAR] += far
            groups[group, _ALIKE] += alike
            groups[group, _SIMILAR] += similar
            groups[group, _SUPPORT] += support
            groups[group, _RESIDUAL] += nodes[row, column, RESIDUAL]
            groups[group, _COUNT] += _F(1)
            groups[group, _SIDE_X] += _F(_DX[direction])
            groups[group, _SIDE_Y] += _F(_DY[direction])
            groups[group, _CROSSED] = min(groups[group, _CROSSED], edges + (_F(1) - support))
            groups[group, _COLOUR_GAP] = min(groups[group, _COLOUR_GAP], colour_gap + _F(10) * (_F(1) - support))
            weight = (far + _F(0.125) * similar) * nearness
            if group and weight > groups[group, _WEIGHT]:
                groups[group, _WEIGHT], groups[group, _U], groups[group, _V] = weight, u, v
    return count


@inline_kernel
def _clear(groups: np.ndarray, group: int, u: float, v: float) -> None:
    for index in range(_U):
        groups[group, index] = 0
    groups[group, _CROSSED], groups[group, _COLOUR_GAP], groups[group, _U], groups[group, _V] = 50, 500, u, v


@vector_helper
def _describe(
    x: int,
    y: int,
    first: np.ndarray,
    second: np.ndarray,
    nodes: np.ndarray,
    owners: np.ndarray,
    patch_weights: np.ndarray,
    groups: np.ndarray,
    group: int,
    totals: np.ndarray,
    out: np.ndarray,
    row: int | np.int64,
    start: int,
) -> None:
    """One motion's features, into ``out[row]`` from ``start`` on: matching cost, occlusion, and its group's votes."""
    u, v = groups[group, _U], groups[group, _V]
    end_row, end_column, is_inside = end_of(second, x + u, y + v)
    close_colour = close_contrast = wide_colour = wide_contrast = 0.0
    for index in range(len(_PATCH)):
        dx, dy = _PATCH[index, 0], _PATCH[index, 1]
        here_y, here_x, there_y, there_x = (
            y + PATCH_RADIUS + dy,
            x + PATCH_RADIUS + dx,
            end_row + 2 * dy,
            end_column + 2 * dx,
        )
        colour = min(colour_distance(first, here_y, here_x, second, there_y, there_x), 120)
        contrast = abs(np.int32(first[here_y, here_x, 3]) - np.int32(second[there_y, there_x, 3]))
        if index == 0:
            out[row, start] = _saturate(colour, 15)
        if index < 5:
            close_colour, close_contrast = close_colour + colour, close_contrast + contrast
        wide_colour, wide_contrast = (
            wide_colour + patch_weights[index] * colour,
            wide_contrast + patch_weights[index] * contrast,
        )
    out[row, start + 1], out[row, start + 2] = _saturate(close_colour, 75), _saturate(close_contrast, 75)
    out[row, start + 3], out[row, start + 4] = _saturate(wide_colour, 15), _saturate(wide_contrast, 15)
    out[row, start + 5] = is_inside

    # An occluded pixel has a high cost under its true motion. The cue is that another surface maps to its target.
    rows, columns = owners.shape
    owner = owners[
        min((end_row - 2 * PATCH_RADIUS + 1) >> 2, rows - 1), min((end_column - 2 * PATCH_RADIUS + 1) >> 2, columns - 1)
    ]
    owner_row, owner_column = divmod(max(owner, 0), columns)
    is_claimed = is_inside and owner >= 0 and abs(2 * owner_row - y) + abs(2 * owner_column - x) > 3
    out[row, start + 6], out[row, start + 7] = is_inside and owner < 0, is_claimed
    out[row, start + 8] = is_claimed * nodes[owner_row, owner_column, RESIDUAL]
    out[row, start + 9] = is_claimed * nodes[owner_row, owner_column, SUPPORT]
    apart = abs(nodes[y >> 1, x >> 1, MATCH] - u) + abs(nodes[y >> 1, x >> 1, MATCH + 1] - v)
    out[row, start + 10] = nodes[y >> 1, x >> 1, MATCH + 2] * (1 - _saturate(apart * apart, 2))

    for index in range(_SUPPORT):
        out[row, start + 11 + index] = groups[group, index] / totals[index]
    members = groups[group, _COUNT] + 1e-3
    out[row, start + 20], out[row, start + 21] = groups[group, _SUPPORT] / members, groups[group, _RESIDUAL] / members
    out[row, start + 22], out[row, start + 23] = (
        _saturate(groups[group, _CROSSED], 3),
        _saturate(groups[group, _COLOUR_GAP], 25),
    )
    out[row, start + 24] = _saturate(groups[group, _NEAR], 1)
    out[row, start + 25] = math.sqrt(groups[group, _SIDE_X] ** 2 + groups[group, _SIDE_Y] ** 2) / members


@vector_kernel
def candidates(
    pixels: np.ndarray,
    flow: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    crossed: np.ndarray,
    nodes: np.ndarray,
    owners: np.ndarray,
    median_residuals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Up to three candidate motions for each of ``(N, 2)`` rows and columns, given an `Appearance` and its nodes.

    Returns each one's index into ``pixels``, the ``(M, 2)`` flows, and the ``(M, FEATURES)`` features.
    """
    most = _MAX_CANDIDATES * len(pixels)
    pixel_indices, motions, features = (
        np.empty(most, np.int64),
        np.empty((most, 2), np.float32),
        np.empty((most, FEATURES), np.float32),
    )
    groups, totals = np.empty((_MAX_GROUPS + 1, _V + 1), np.float32), np.empty(_SUPPORT, np.float32)
    patch_weights, priorities, found = (
        np.empty(len(_PATCH), np.float32),
        np.empty(_MAX_GROUPS + 1, np.float32),
        np.int64(0),
    )
    for index in range(len(pixels)):
        y, x = pixels[index, 0], pixels[index, 1]
        own_u, own_v = flow[y, x, 0], flow[y, x, 1]
        _clear(groups, 0, own_u, own_v)
        count = _group_neighbours(x, y, first, crossed, nodes, groups)
        # The pixel's own match may have been pruned, or outweighed in the interpolation.
        match_u, match_v, score = (
            nodes[y >> 1, x >> 1, MATCH],
            nodes[y >> 1, x >> 1, MATCH + 1],
            nodes[y >> 1, x >> 1, MATCH + 2],
        )
        matched = 0
        while matched < count and abs(match_u - groups[matched, _U]) + abs(match_v - groups[matched, _V]) > 2:
            matched += 1
        if matched == count and score > 0.1:
            _clear(groups, count, match_u, match_v)
            count += 1
        if count == 1:
            continue
        for entry in range(_SUPPORT):
            totals[entry] = 1e-6
            for group in range(count):
                totals[entry] += groups[group, entry]
        for group in range(1, count):
            priorities[group] = (groups[group, 0] + groups[group, 1]) / 16 + score * (group == matched)
            for entry in range(_NEAR, _SUPPORT):
                priorities[group] += groups[group, entry] / totals[entry]

        start = found
        for _ in range(_MAX_CANDIDATES):
            best = 1
            for group in range(2, count):
                best = group if priorities[group] > priorities[best] else best
            if priorities[best] < 0.2:
                break
            priorities[best] = 0
            if found == start:
                total = 0.0
                for entry in range(len(_PATCH)):
                    row, column = y + PATCH_RADIUS, x + PATCH_RADIUS
                    colour_gap = colour_distance(
                        first, row, column, first, row + _PATCH[entry, 1], column + _PATCH[entry, 0]
                    )
                    patch_weights[entry] = 1 / (1 + (colour_gap / 25) ** 2)
                    total += patch_weights[entry]
                for entry in range(len(_PATCH)):
                    patch_weights[entry] /= total
            else:
                for entry in range(_OWN_FEATURES):
                    features[found, entry] = features[start, entry]
            # The pixel's own motion is described once, and then the candidate.
            for side in range(int(found > start), 2):
                group, offset = side * best, side * _OWN_FEATURES
                _describe(
                    x, y, first, second, nodes, owners, patch_weights, groups, group, totals, features, found, offset
                )
            u, v, shared = groups[best, _U], groups[best, _V], 2 * _OWN_FEATURES
            jump = math.sqrt((u - own_u) ** 2 + (v - own_v) ** 2) + 1e-3
            speed, own_speed = math.sqrt(u * u + v * v), math.sqrt(own_u * own_u + own_v * own_v)
            features[found, shared] = _saturate(jump, 6)
            # In a rigid scene the faster surface is the nearer one, and owns the boundary.
            features[found, shared + 1] = (speed - own_speed) / jump
            features[found, shared + 2] = _saturate(jump, own_speed + 1)
            for slot, group in ((3, 0), (4, best)):
                closing = groups[group, _SIDE_X] * (u - own_u) + groups[group, _SIDE_Y] * (v - own_v)
                features[found, shared + slot] = closing / jump / (groups[group, _COUNT] + 1e-3)
            features[found, shared + 5], features[found, shared + 6] = median_residuals[0], median_residuals[1]
            features[found, shared + 7], features[found, shared + 8] = score, patch_weights[0]
            features[found, shared + 9] = nodes[y >> 1, x >> 1, SUPPORT]
            pixel_indices[found], motions[found, 0], motions[found, 1] = index, u, v
            found += 1
    return pixel_indices[:found], motions[:found], features[:found]
