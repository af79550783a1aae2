"""Features of each match of a `PatchMatcher`, from which a network predicts its confidence."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.kernels import kernel, parallel_range
from crispflow.pipelines.flow.match.descriptors import GRADIENT_BYTES
from crispflow.pipelines.flow.match.epipolar import epipolar_distances, fundamental_matrix
from crispflow.pipelines.flow.match.patchmatch import SeedField, cost_at
from crispflow.types import Matches

# Neighbours are sampled in eight directions, at these distances in seeds.
_RINGS = (1, 2, 4, 8, 16, 32)
_DIRECTIONS = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
_DENSE = 0.4
_LOCAL_FEATURES = 11 + 2 * len(_RINGS)


@dataclass(frozen=True, eq=False)
class Evidence:
    """A matcher's results on one level of its pyramid. Arrays have an entry for each seed.

    Attributes:
        ours: the first frame's descriptors, and ``theirs`` the second's.
        fields: from the coarsest level to this one.
        zoom: the frame's pixels to one of this level's.
        flow: ``(rows, columns, 2)``, between the pixels.
        miss: the forward-backward error in pixels.
        islands: the size of the connected group of similar flows that each seed belongs to.
        finer: the share of the seeds around each that have a reliable match on a finer level.
        keep: whether it passed the checks.
    """

    ours: np.ndarray
    theirs: np.ndarray
    fields: list[SeedField]
    zoom: int
    flow: np.ndarray
    miss: np.ndarray
    islands: np.ndarray
    finer: np.ndarray
    keep: np.ndarray

    @property
    def offered(self) -> np.ndarray:
        """The kept seeds that are not covered by the matches of a finer level."""
        return self.keep & (self.finer < _DENSE)

    @property
    def matches(self) -> Matches:
        """The `offered` seeds as matches, in the frame's pixels."""
        source = self.fields[-1].seeds[self.offered]
        return Matches(self.zoom * source, self.zoom * (source + self.flow[self.offered]))

    def density_at(self, points: np.ndarray) -> np.ndarray:
        """The local density of reliable matches at ``points`` in this level's pixels: the next level's ``finer``."""
        is_reliable = self.keep & (self.miss <= 1.5) & (self.islands >= 8)
        return np.maximum(cv2.blur(is_reliable.astype(np.float32), (5, 5)), self.finer)[self.fields[-1].nearest(points)]


def match_features(found: Evidence) -> np.ndarray:
    """``(N, F)`` float32 features of the one or more offered seeds. None favours a direction."""
    field, keep = found.fields[-1], found.keep
    places, source, flow = np.argwhere(keep), field.seeds[keep], found.flow[keep]
    local = np.empty((len(places), _LOCAL_FEATURES), np.float32)
    parallel_range(_local, len(places), places, found.ours, found.theirs, field.step, field.flow, keep, local)

    def around(values: np.ndarray, radius: int) -> np.ndarray:
        return cv2.blur(values.astype(np.float32), (2 * radius + 1,) * 2)[keep]

    def kept_mean(values: np.ndarray, radius: int) -> np.ndarray:
        grid = np.zeros(keep.shape, np.float32)
        grid[keep] = values
        return around(grid, radius) / around(keep, radius)

    # The matching cost and its curvature, the forward-backward error, and the density of kept seeds.
    cost, curvature = np.log1p(field.cost[keep] / 50), np.log1p(local[:, 0].clip(0) / 50)
    columns = [cost, cost - kept_mean(cost, 3), np.median(cost), kept_mean(curvature, 2), kept_mean(curvature, 8)]
    columns += [found.miss[keep], np.log(found.islands[keep]), keep.mean(), *(around(keep, r) for r in (1, 3, 10))]
    # Agreement with the two coarser levels.
    for depth in (1, 2):
        level = max(0, len(found.fields) - 1 - depth)
        factor, coarse = 2 ** (len(found.fields) - 1 - level), found.fields[level]
        nearest = coarse.nearest(source // factor)
        columns += [np.log1p(np.hypot(*(factor * coarse.flow[nearest] - flow).T) / factor)]
        columns += [np.log1p(coarse.cost[nearest].clip(0, 5000) / 50)]
    # Agreement with the local mean flow and the global median.
    for radius in (1, 3):
        mean = np.column_stack([kept_mean(flow[:, axis], radius) for axis in range(2)])
        columns.append(np.log(0.1 + np.hypot(*(mean - flow).T)))
    deviation = np.hypot(*(flow - np.median(flow, axis=0)).T)
    columns += [np.log((1 + deviation) / (1 + np.quantile(deviation, share))) for share in (0.5, 0.9)]
    # Agreement with a rigid scene.
    epipolar_error = epipolar_distances(fundamental_matrix(source, flow, curvature - cost), source, flow)
    is_rigid = epipolar_error < 1
    columns += [np.log(0.2 + epipolar_error), is_rigid.mean(), kept_mean(is_rigid, 3), kept_mean(is_rigid, 12)]
    columns += [
        np.log((0.2 + epipolar_error) / (0.2 + np.quantile(epipolar_error, 0.9))),
        is_rigid[curvature >= np.median(curvature)].mean(),
    ]
    columns += [np.log2(found.zoom), found.finer[keep], np.log1p(found.zoom * np.hypot(*flow.T))]
    differences = np.arcsinh(local[:, :8] / 50)
    features = np.column_stack([differences, local[:, 8:], *np.broadcast_arrays(*columns)])
    return features.astype(np.float32)[found.offered[keep]]


@kernel
def _local(
    start: int,
    stop: int,
    places: np.ndarray,
    ours: np.ndarray,
    theirs: np.ndarray,
    step: int,
    flow: np.ndarray,
    keep: np.ndarray,
    out: np.ndarray,
) -> None:
    """Local features: the cost's curvature at a match, its cost at its neighbours' flows, and their agreement."""
    rows, columns = keep.shape
    for index in range(start, stop):
        row, column = places[index, 0], places[index, 1]
        x, y, u, v = column * step + step // 2, row * step + step // 2, flow[row, column, 0], flow[row, column, 1]
        own = cost_at(ours, theirs, x, y, u, v)
        least, most, far = 5000, -5000, 5000
        for dx, dy in _DIRECTIONS:
            rise = min(cost_at(ours, theirs, x, y, u + 2 * dx, v + 2 * dy), 5000) - own
            least, most = min(least, rise), max(most, rise)
            far = min(far, cost_at(ours, theirs, x, y, u + 6 * dx, v + 6 * dy) - own)
        features = out[index]
        features[0], features[1], features[2] = least, most, far
        features[3] = min(cost_at(ours, theirs, x, y, 0, 0) - own, 2000) if abs(u) + abs(v) > 2 else 2000
        features[4:7] = 2000
        alike = alike_agreeing = 1e-3
        neighbour_cost_rise, disagreeing, opposite_pairs = 0.0, 1e-3, 0
        for ring, distance in enumerate(_RINGS):
            tolerance, agreeing, valid = 1 + 0.1 * distance * step, 0, 0
            for direction, (dx, dy) in enumerate(_DIRECTIONS):
                r, c = row + dy * distance, column + dx * distance
                if not (0 <= r < rows and 0 <= c < columns and keep[r, c]):
                    continue
                valid += 1
                agrees = max(abs(flow[r, c, 0] - u), abs(flow[r, c, 1] - v)) <= tolerance
                agreeing += agrees
                if 0 < ring < 4:
                    similarity = 1 / (
                        1
                        + (_colour_difference(ours, x, y, x + dx * distance * step, y + dy * distance * step) / 6) ** 2
                    )
                    alike, alike_agreeing = alike + similarity, alike_agreeing + similarity * agrees
                if not agrees:
                    rise = min(cost_at(ours, theirs, x, y, flow[r, c, 0], flow[r, c, 1]) - own, 2000)
                    features[4 + ring // 2] = min(features[4 + ring // 2], rise)
                    if ring < 3:
                        # Would the neighbour do as well with this match's flow?
                        there_x, there_y = c * step + step // 2, r * step + step // 2
                        loss = min(cost_at(ours, theirs, there_x, there_y, u, v), 5000)
                        neighbour_cost_rise += loss - cost_at(
                            ours, theirs, there_x, there_y, flow[r, c, 0], flow[r, c, 1]
                        )
                        disagreeing += 1
                opposite_r, opposite_c = 2 * row - r, 2 * column - c
                if (
                    direction < 4
                    and ring > 1
                    and 0 <= opposite_r < rows
                    and 0 <= opposite_c < columns
                    and keep[opposite_r, opposite_c]
                ):
                    # On a plane, however steep, a flow lies midway between those on either side.
                    bend_u = flow[r, c, 0] + flow[opposite_r, opposite_c, 0] - 2 * u
                    bend_v = flow[r, c, 1] + flow[opposite_r, opposite_c, 1] - 2 * v
                    opposite_pairs += abs(bend_u) + abs(bend_v) <= 3
            features[11 + 2 * ring], features[12 + 2 * ring] = agreeing, valid - agreeing
        features[7], features[8], features[9] = (
            neighbour_cost_rise / disagreeing,
            alike_agreeing / alike,
            opposite_pairs,
        )
        features[10] = np.log1p(_colour_spread(ours, x, y))


@kernel
def _colour_difference(descriptors: np.ndarray, x: int, y: int, other_x: int, other_y: int) -> float:
    """The L1 colour distance between two pixels' descriptors, over their left and right cells."""
    total = np.int32(0)
    for slot in range(GRADIENT_BYTES + 9, GRADIENT_BYTES + 15):
        total += abs(np.int32(descriptors[y, x, slot]) - np.int32(descriptors[other_y, other_x, slot]))
    return total / 2


@kernel
def _colour_spread(descriptors: np.ndarray, x: int, y: int) -> float:
    """The colour distance between a descriptor's opposite cells. It is high on an object boundary."""
    total = np.int32(0)
    for cell in range(4):
        for channel in range(3):
            one, other = GRADIENT_BYTES + 3 * cell + channel, GRADIENT_BYTES + 3 * (7 - cell) + channel
            total += abs(np.int32(descriptors[y, x, one]) - np.int32(descriptors[y, x, other]))
    return total / 4
