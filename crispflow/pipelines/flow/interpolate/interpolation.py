"""Sparse matches to dense flow that respects edges: Revaud et al., "EpicFlow", CVPR 2015."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from crispflow.ops.kernels import kernel, parallel_range, vector_kernel
from crispflow.pipelines.flow.cost import automatic_edge_scale, edge_cost
from crispflow.pipelines.flow.interpolate.geodesics import CellGraph, as_cost
from crispflow.pipelines.flow.interpolate.pooling import pooled
from crispflow.types import EdgesLike, InputError, Matches, as_edges
from crispflow.types.errors import require_positive

# EpicFlow adds four copies of a match 0.1 px away, their rows scaled by 0.01 and its own by 0.96. That is
# this ridge on the gradient, which keeps one, two or collinear matches solvable.
_RIDGE = 2 * (0.01 * 0.1) ** 2
_OWN_WEIGHT = 0.96**2 + 4 * 0.01**2


@dataclass(frozen=True)
class GeodesicInterpolator:
    """Fits a motion to each match's geodesic neighbours, and fills the match's Voronoi cell with it.

    Attributes:
        neighbours: matches in each fit.
        decay: a neighbour at geodesic distance ``d`` weighs ``exp(-decay * d)``. As in the original
            program, the affine fit squares that weight.
        affine: a locally affine motion if true, else the weighted mean (Nadaraya-Watson).
        slope: the gradient of flow, in px/px, to expect in an affine fit. The more its neighbours
            disagree, the more a steeper fit is flattened, so that noise is not extrapolated across
            an occlusion. None, as in the original, never flattens.
        outlier: fit twice more, with a match that is this many pixels off the last fit weighing half.
            None, as in the original, fits once.
        pooling: first average the matches that move alike within squares of this many pixels. Fits then reach
            farther, in less time. None, as in the original, uses each match.
    """

    neighbours: int = 60
    decay: float = 1.0
    affine: bool = True
    slope: float | None = 0.6
    outlier: float | None = 1.0
    pooling: int | None = 8

    cacheable = thread_safe = True

    def __post_init__(self) -> None:
        require_positive(self, "neighbours")
        if not 0 <= self.decay < np.inf:
            raise InputError(f"decay must be 0 or more, got {self.decay}")
        require_positive(self, *(name for name in ("slope", "outlier", "pooling") if getattr(self, name) is not None))

    def __call__(self, matches: Matches, cost: np.ndarray) -> np.ndarray:
        """``(H, W, 2)`` float32 flow from matches and the ``(H, W)`` cost of crossing each pixel."""
        if len(matches) == 0:
            raise InputError("expected at least one match to interpolate, got none")
        matches = pooled(matches, self.pooling) if self.pooling else matches
        graph = CellGraph.build(matches.source, as_cost(cost))
        if not self.affine:
            mean = partial(weighted_mean, matches.displacement)
            means = graph.reduce(self.neighbours, self.decay, mean, matches.scores)
            return means[graph.cells]
        stiffness = 0.0 if self.slope is None else self.slope**-2
        points, motion = matches.source, matches.displacement

        def fit(indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
            models = _fit_affine(points, motion, stiffness, indices, weights)
            for _ in range(2 if self.outlier else 0):
                robust_weights = _cauchy_weights(points, motion, float(self.outlier or 0), indices, weights, models)
                models = _fit_affine(points, motion, stiffness, indices, robust_weights)
            return models

        models = graph.reduce(self.neighbours, self.decay, fit, matches.scores)
        flow = np.empty((*graph.cells.shape, 2), np.float32)
        parallel_range(_evaluate, len(flow), graph.cells, models, flow)
        return flow


def interpolate(matches: Matches, edges: EdgesLike, *, edge_scale: float | None = None) -> np.ndarray:
    """Dense ``(H, W, 2)`` float32 flow from matches, at the size of ``edges``.

    Every match is used, with no pruning or refinement. ``edge_scale`` multiplies the edges; by default
    it comes from the map's own mean.
    """
    edge_map = as_edges(edges)
    scale = automatic_edge_scale(edge_map, "mean") if edge_scale is None else edge_scale
    every_match = GeodesicInterpolator(slope=1.0, outlier=None, pooling=None)
    return every_match(as_matches(matches, edge_map.shape), edge_cost(edge_map, scale))


def as_matches(matches: Matches | np.ndarray, shape: tuple[int, ...]) -> Matches:
    """Validate a user's matches, or their ``(N, 4)`` rows: at least one, and inside a frame of this shape."""
    checked = matches if isinstance(matches, Matches) else Matches.from_rows(matches)
    if len(checked) == 0:
        raise InputError("expected at least one match, got none")
    outside = is_outside(checked.source, shape)
    if outside.mean() > 0.1:
        x, y = checked.source[outside][0]
        raise InputError(
            f"{outside.sum()} of {len(checked)} matches start outside the {shape[1]}x{shape[0]} frame, "
            f"such as x={x:g}, y={y:g}"
        )
    return checked


def is_outside(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``(N,)`` bool: which ``(x, y)`` lie over a pixel outside a frame of this shape."""
    return np.asarray(((points < -1) | (points > shape[1::-1])).any(axis=1))


@vector_kernel
def weighted_mean(values: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``(M, 2)`` float32 means of ``(N, 2)`` values over ``(M, K)`` neighbours."""
    means = np.empty((len(indices), 2), np.float32)
    for row in range(len(indices)):
        total = u = v = 0.0
        for column in range(indices.shape[1]):
            index, weight = indices[row, column], np.float64(weights[row, column])
            total, u, v = total + weight, u + weight * values[index, 0], v + weight * values[index, 1]
        means[row, 0], means[row, 1] = u / total, v / total
    return means


@vector_kernel
def _cauchy_weights(
    source: np.ndarray, motion: np.ndarray, scale: float, indices: np.ndarray, weights: np.ndarray, models: np.ndarray
) -> np.ndarray:
    """One step of iteratively reweighted least squares: Cauchy weights, as roots because the fit squares them."""
    lowered = np.empty_like(weights)
    for row in range(len(indices)):
        for column in range(indices.shape[1]):
            other, error = indices[row, column], 0.0
            for c in range(2):
                fitted = models[row, c, 0] * source[other, 0] + models[row, c, 1] * source[other, 1] + models[row, c, 2]
                error += (fitted - motion[other, c]) ** 2
            lowered[row, column] = weights[row, column] / np.sqrt(1 + error / scale**2)
    return lowered


@kernel
def _fit_affine(
    source: np.ndarray, motion: np.ndarray, stiffness: float, indices: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """``(M, 2, 3)`` float64 models: component ``c`` of the flow is ``model[c] @ (x, y, 1)``."""
    models = np.empty((len(indices), 2, 3))
    for row in range(len(indices)):
        # Sums are taken relative to the match itself, which keeps them small and exact.
        own = indices[row, 0]
        total = sx = sy = su = sv = xx = xy = yy = xu = yu = xv = yv = spread = 0.0
        for column in range(indices.shape[1]):
            other = indices[row, column]
            w = (np.float64(weights[row, column]) / weights[row, 0]) ** 2 if column else _OWN_WEIGHT
            x, y = (np.float64(source[other, 0] - source[own, 0]), np.float64(source[other, 1] - source[own, 1]))
            u, v = (np.float64(motion[other, 0] - motion[own, 0]), np.float64(motion[other, 1] - motion[own, 1]))
            total, sx, sy, su, sv = total + w, sx + w * x, sy + w * y, su + w * u, sv + w * v
            xx, xy, yy, spread = xx + w * x * x, xy + w * x * y, yy + w * y * y, spread + w * (u * u + v * v)
            xu, yu, xv, yv = xu + w * x * u, yu + w * y * u, xv + w * x * v, yv + w * y * v
        xx, xy, yy = xx - sx * sx / total, xy - sx * sy / total, yy - sy * sy / total
        xu, yu, xv, yv = (xu - sx * su / total, yu - sy * su / total, xv - sx * sv / total, yv - sy * sv / total)
        spread -= (su * su + sv * sv) / total
        ridge = _RIDGE + 1e-13 * (xx + yy)
        for _ in range(2):
            a, c = xx + ridge, yy + ridge
            determinant = a * c - xy * xy
            ux, uy = (c * xu - xy * yu) / determinant, (a * yu - xy * xu) / determinant
            vx, vy = (c * xv - xy * yv) / determinant, (a * yv - xy * xv) / determinant
            ridge += stiffness * max(0.0, spread - ux * xu - uy * yu - vx * xv - vy * yv)
        x, y = source[own, 0] + sx / total, source[own, 1] + sy / total
        models[row, 0, 0], models[row, 0, 1], models[row, 1, 0], models[row, 1, 1] = ux, uy, vx, vy
        models[row, 0, 2] = motion[own, 0] + su / total - ux * x - uy * y
        models[row, 1, 2] = motion[own, 1] + sv / total - vx * x - vy * y
    return models


@kernel
def _evaluate(start: int, stop: int, cells: np.ndarray, models: np.ndarray, flow: np.ndarray) -> None:
    for y in range(start, stop):
        for x in range(cells.shape[1]):
            cell = cells[y, x]
            for c in range(2):
                flow[y, x, c] = models[cell, c, 0] * x + models[cell, c, 1] * y + models[cell, c, 2]
