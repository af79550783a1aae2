"""What tells a lost limb's match from one of a hidden strip, which has no true partner."""

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.pipelines.flow.interpolate.geodesics import pixels_of, voronoi
from crispflow.pipelines.flow.match.epipolar import epipolar_distances, fundamental_matrix
from crispflow.pipelines.flow.recover.pairing import Pairing
from crispflow.pipelines.flow.recover.unexplained import STEP, Unexplained, at_nodes
from crispflow.types import Matches

_PLANE_SAMPLES = 400


def pair_features(left: Unexplained, pairs: Pairing, cost: np.ndarray, matches: Matches) -> np.ndarray:
    """``(N, F)`` float32, given the ``(H, W)`` cost of crossing each pixel and the patches' matches."""
    here, there, shape = tuple(pairs.sources.T[::-1]), tuple(pairs.targets.T[::-1]), left.error.shape
    flow, colours = left.flow[here], left.colours[0][here]
    ends = pixels_of(pairs.sources + flow / STEP, shape)
    support = _support(left, matches)

    # A hidden strip goes on into an explained surface of its own motion and colour, with no edge between.
    anchors = np.argwhere(~left.in_first & (support > 0.3))[:, ::-1]
    anchors = anchors if len(anchors) else pairs.sources
    cells, distances = voronoi(anchors, np.ascontiguousarray(at_nodes(cost) * STEP))
    anchor = tuple(anchors[cells[here]].T[::-1])
    unexplained, unreached = left.in_first.astype(np.float32), left.in_second.astype(np.float32)
    rival_error, rival_flow = (part[ends] for part in _best_arrivals(left))
    own = [
        *pairs.evidence.T,
        np.log(left.error[here]),
        support[here],
        np.log(0.05 + distances[here]),
        _log_distance(colours, left.colours[0][anchor]),
        _log_distance(colours, _mean_around(left.colours[0], 1 - unexplained)[here]),
        _log_distance(left.colours[1][there], _mean_around(left.colours[1], 1 - unreached)[there]),
        _log_distance(colours, left.colours[1][ends]),
        # What hides a strip is explained, and ends where the strip does.
        blur(unreached, 0.7)[ends],
        np.log(rival_error + 0.1),
        _log_distance(rival_flow, flow),
        _log_distance(rival_flow, pairs.motion),
        _log_distance(flow, left.flow[anchor]),
        _log_distance(pairs.motion, flow),
    ]
    alone = [
        *(blur(marks, sigma)[at] for marks, at in ((unexplained, here), (unreached, there)) for sigma in (1, 3)),
        blur(unreached, 3)[ends],
        blur(support, 4)[here],
        _log_distance(pairs.motion, left.flow[anchor]),
        _log_distance(flow, np.median(left.flow[::4, ::4], axis=(0, 1))),
        _log_distance(pairs.motion, np.median(left.flow[::4, ::4], axis=(0, 1))),
        *_rigidity(left, pairs, support),
    ]
    # Figures of the whole pair, such as its noise, would tell rendered pairs from real ones, and so are left out.
    return np.column_stack(np.broadcast_arrays(*own, *map(pairs.around, own), *alone)).astype(np.float32)


def _support(left: Unexplained, matches: Matches) -> np.ndarray:
    """``(h, w)``: the score of the best match beside each node that agrees with the flow."""
    at = pixels_of((matches.source + 0.5) / STEP - 0.5, left.error.shape)
    agrees = np.abs(matches.displacement - left.flow[at]).sum(axis=1) < 3
    support = np.zeros(left.error.shape, np.float32)
    np.maximum.at(support, at, agrees * (np.float32(0.8) if matches.scores is None else matches.scores))
    return cv2.blur(cv2.dilate(support, np.ones((2, 2), np.uint8)), (2, 2), anchor=(0, 0))


def _mean_around(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights + np.float32(1e-4)
    return blur(colours * weights[..., None], 2.5) / blur(weights, 2.5)[..., None]


def _log_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.log1p(np.linalg.norm(first - second, axis=1))


def _best_arrivals(left: Unexplained) -> tuple[np.ndarray, np.ndarray]:
    """For each node of the second frame, the ``(h, w)`` least error of those that end on it, and that one's flow."""
    errors, flows = np.full(left.error.shape, np.float32(20)), np.zeros_like(left.flow)
    order = np.argsort(-left.error, axis=None, kind="stable")
    nodes, flow = np.column_stack(np.unravel_index(order, left.error.shape)[::-1]), left.flow.reshape(-1, 2)[order]
    ends = pixels_of(nodes + flow / STEP, errors.shape)
    errors[ends], flows[ends] = left.error.ravel()[order], flow
    return errors, flows


def _rigidity(left: Unexplained, pairs: Pairing, support: np.ndarray) -> list[np.ndarray]:
    """How much of the explained scene strays from one rigid motion and from one plane's, in all and nearby."""
    nodes, flow = np.indices(support.shape)[::-1].reshape(2, -1).T * float(STEP), left.flow.reshape(-1, 2)
    matrix = fundamental_matrix(nodes[::7], flow[::7], (support - left.error).ravel()[::7])
    step = len(nodes) // _PLANE_SAMPLES + 1
    plane, _ = cv2.findHomography(nodes[::step], (nodes + flow)[::step], cv2.RANSAC, 3.0, maxIters=60)
    on_plane = nodes if plane is None else cv2.perspectiveTransform(nodes[None], plane)[0]
    features = [np.log1p(epipolar_distances(matrix, pairs.sources * STEP, pairs.motion))]
    for strays in (epipolar_distances(matrix, nodes, flow) > 1.5, np.abs(nodes + flow - on_plane).sum(axis=1) > 5):
        shares = strays.reshape(support.shape) * support
        nearby = [cv2.blur(each, (25, 25))[tuple(pairs.sources.T[::-1])].clip(0) for each in (shares, support)]
        features += [np.sqrt(nearby[0] / (nearby[1] + 0.02)), np.sqrt(shares.mean() / (support.mean() + 0.02))]
    return features
