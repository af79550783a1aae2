"""Following points from one frame to the next."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from crispflow.pipelines.flow.pipeline import Matcher
from crispflow.pipelines.tracking.motion import Motion, flow_trust
from crispflow.pipelines.tracking.patches import OFFSETS, PatchImage
from crispflow.pipelines.tracking.sampling import is_inside, sample
from crispflow.types import Matches

# So many points are followed at a time, which bounds memory.
_BATCH = 1024
# A hidden point is searched for within so many px, and so many more for each frame since it was seen, up to a limit.
_SEARCH, _SEARCH_GROWTH, _MOST_SEARCH = 4, 2, 32
# The mismatch up to which a visible point stays on its template, up to which a search finds a hidden one, and up to
# which a hidden one counts as seen where the flow agrees.
_STAYS, _RETURNS, _RESEMBLES = 1.0, 0.7, 1.5
# With this much trust in its own flow, a point stays visible whatever it looks like.
_LEAST_TRUST = 0.25
# Every so many frames, hidden points are looked for by matching the first frame again. A point needs a match within
# so many px, and takes the affine motion of so many.
_REMATCH_EVERY, _REMATCH_REACH, _REMATCH_NEIGHBOURS = 3, 12, 16
# Two flows this many px apart belong to different surfaces, and so much more for each px between their pixels.
_OTHER_SURFACE, _OTHER_SURFACE_SLOPE = 0.7, 0.02
# So many of the 145 neighbours must show a surface for its motion to be measured.
_LEAST_VOTES = 3
# A patch is enlarged or shrunk so many times at most.
_MOST_STRETCH = 3


def _rings() -> np.ndarray:
    """``(M, 3)`` ``(1, dx, dy)``: the centre, and 12 offsets at each of 12 radii from 1.5 to 100 px."""
    radii = np.geomspace(1.5, 100, 12)[:, None]
    angles = 2 * np.pi * (np.arange(12) + np.arange(12)[:, None] / 2) / 12
    offsets = np.dstack([np.ones_like(angles), radii * np.cos(angles), radii * np.sin(angles)]).reshape(-1, 3)
    return np.vstack([[1, 0, 0], offsets]).astype(np.float32)


_NEIGHBOURS = _rings()
_DISTANCES = np.hypot(_NEIGHBOURS[:, 1], _NEIGHBOURS[:, 2])


@dataclass(frozen=True, eq=False)
class TrackedPoints:
    """The points in one frame.

    Attributes:
        positions: ``(N, 2)`` float32 ``(x, y)``, pixel centres at integers. For a point that is not visible this is
            an estimate, which may lie outside the frame.
        visible: ``(N,)`` bool; False while a point is hidden, outside the frame, or lost at a scene cut.
    """

    positions: np.ndarray
    visible: np.ndarray


class PointTracker:
    """The state of one clip's points.

    The flow predicts each point's place, and the affine distortion of the patch around it. The patch is then aligned
    with the first frame's, so that errors do not add up; or with a later one, once it has changed too much. A hidden
    point moves with the visible pixels that have moved as it did, and is searched for until it is seen again.
    """

    def __init__(self, image: np.ndarray, positions: np.ndarray, match: Matcher | None) -> None:
        count = len(positions)
        self._first_image, self._first_positions, self._match, self._steps = image, positions, match, 0
        self._poses = _poses_at(positions)
        patches = PatchImage(image)
        self._first, self._latest = patches.templates(self._poses), patches.templates(self._poses)
        self._frames_hidden = np.zeros(count, np.int64)
        # The last step: each point's own motion, as a (3, 2) affine map from offsets to flow, and the backward flow.
        # The motion is NaN where it is unknown: at the start, and for a point that has just been found again.
        self._motions = np.full((count, 3, 2), np.nan, np.float32)
        self._backward: np.ndarray | None = None
        self._backward_trust = np.ones((*image.shape[:2], 1), np.float32)

    def step(self, image: np.ndarray, motion: Motion) -> TrackedPoints:
        """The points in the next frame."""
        patches = PatchImage(image)
        trust = flow_trust(motion.earlier, image, motion.forward, motion.backward)[..., None]
        for rows in _batches(np.arange(len(self._poses))):
            self._follow(rows, patches, motion.forward, trust)
        self._steps += 1
        if self._match and self._steps % _REMATCH_EVERY == 0 and self._frames_hidden.any():
            self._rematch(self._match(self._first_image, image), patches)
        self._backward = motion.backward
        self._backward_trust = flow_trust(image, motion.earlier, motion.backward, motion.forward)[..., None]
        return TrackedPoints(self._poses[:, 0].copy(), self._frames_hidden == 0)

    def _follow(self, rows: np.ndarray, patches: PatchImage, flow: np.ndarray, trust: np.ndarray) -> None:
        poses, was_visible = self._poses[rows], self._frames_hidden[rows] == 0
        motions = self._surface_motions(rows, flow, trust)
        # Which pixels of each patch move with its point. The centre's own trust says whether the point stays visible.
        offsets = OFFSETS[:, 1:] @ poses[:, 1:]
        places = poses[:, :1] + offsets
        agreement = _agreement(sample(flow, places) - motions[:, :1] - offsets @ motions[:, 1:], 0)
        centre = len(OFFSETS) // 2
        moves_along = agreement[:, centre] * sample(trust, poses[:, 0])[:, 0] > _LEAST_TRUST
        is_followed = was_visible & moves_along
        for templates in (self._first, self._latest):
            rate = (1 if self._backward is None else 0.3) * (agreement[:, centre, None] * is_followed[:, None])
            support = templates.support[rows]
            templates.support[rows] = support + rate * (agreement - support) * (support > 0)

        predicted = poses + np.concatenate([motions[:, :1], poses[:, 1:] @ motions[:, 1:]], axis=1)
        predicted = _bounded(predicted, flow.shape)
        found, is_matched = self._matched(rows, patches, predicted, is_followed)
        # On a surface that bends, a point may be given up though nothing hides it. The flow there then goes its way.
        doubted = np.flatnonzero(moves_along & ~was_visible & ~is_matched)
        is_followed[doubted] = patches.mismatch(self._latest[rows[doubted]], found[doubted]) < _RESEMBLES
        is_visible = (is_matched | is_followed) & is_inside(found[:, 0], flow.shape)
        has_changed = is_visible & ~is_matched
        self._latest[rows[has_changed]] = patches.templates(found[has_changed])

        # The alignment measures a visible point's step better than the flow does.
        is_corrected = is_visible & was_visible
        motions[is_corrected, 0] = (found - poses)[is_corrected, 0]
        has_returned = is_visible & ~was_visible
        self._poses[rows], self._motions[rows] = found, motions
        self._frames_hidden[rows] = np.where(is_visible, 0, self._frames_hidden[rows] + 1)
        self._motions[rows[has_returned]] = np.nan

    def _rematch(self, matches: Matches, patches: PatchImage) -> None:
        """Look for the hidden points wherever the ``matches`` from the first frame say that their surroundings went."""
        if len(matches) < _REMATCH_NEIGHBOURS:
            return
        hidden = np.flatnonzero(self._frames_hidden)
        distances, nearest = KDTree(matches.source).query(self._first_positions[hidden], _REMATCH_NEIGHBOURS)
        is_covered = distances[:, 0] < _REMATCH_REACH
        for batch in _batches(np.flatnonzero(is_covered)):
            rows, sources, targets = hidden[batch], matches.source[nearest[batch]], matches.target[nearest[batch]]
            offsets = np.insert(sources - self._first_positions[rows, None], 0, 1, axis=2)
            vectors = targets - sources
            motions = np.zeros((len(rows), 3, 2), np.float32)
            motions[:, 0] = np.median(vectors[:, :5], axis=1)
            for scale in (6, 3, 2):
                inliers = _agreement((vectors - offsets @ motions) / scale, 0)
                motions = _fit_affine(offsets, vectors, inliers / 100, motions)
            starts = motions + _poses_at(self._first_positions[rows])
            poses, mismatch = patches.align(self._first[rows], starts)
            fits = (mismatch < _RETURNS) & is_inside(poses[:, 0], patches.colours.shape)
            self._poses[rows[fits]], self._frames_hidden[rows[fits]] = poses[fits], 0
            self._motions[rows[fits]] = np.nan

    def _surface_motions(self, rows: np.ndarray, flow: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """``(N, 3, 2)``: the affine motion of each point's surface, fitted to the trusted flow around it."""
        positions, last = self._poses[rows, :1], self._motions[rows]
        # Around a point that has left the frame, the nearest pixels are used.
        centres = positions.clip(0, np.array(flow.shape[1::-1], np.float32) - 1)
        places = centres + _NEIGHBOURS[:, 1:]
        vectors = sample(flow, places)
        trusted = sample(trust, places)[..., 0] * is_inside(places, flow.shape)
        offsets = _NEIGHBOURS + np.pad(centres - positions, ((0, 0), (0, 0), (1, 0)))
        distances = np.linalg.norm(offsets[..., 1:], axis=2)

        # The surface is known by how it moved in the last step, or else by the flow at the point.
        same_surface = _agreement(vectors - vectors[:, :1], distances)
        if self._backward is not None:
            as_before = _agreement(sample(self._backward, places) + offsets @ last, distances)
            as_before *= sample(self._backward_trust, places)[..., 0]
            same_surface = np.where(np.isnan(as_before), same_surface, as_before)
        votes = trusted * same_surface
        # With too little of its surface in view, a point keeps its velocity.
        weights = votes * (votes.sum(axis=1, keepdims=True) > _LEAST_VOTES) / (1 + _DISTANCES / 3) ** 2
        fallback = np.where(np.isnan(last), vectors[:, :1] * np.eye(3, 1, dtype=np.float32), last)
        # But not its distortion, which was measured as something began to cover it, and would grow with every frame.
        fallback[~weights.any(axis=1), 1:] = 0
        motions = _fit_affine(offsets, vectors, weights, fallback)
        for scale in (3, 1, 1):
            inliers = _agreement((vectors - offsets @ motions) / scale, distances)
            motions = _fit_affine(offsets, vectors, weights * inliers, motions)
        return motions

    def _matched(
        self, rows: np.ndarray, patches: PatchImage, predicted: np.ndarray, is_followed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The poses after matching the templates, and whether one of them fits."""
        found, is_matched = predicted.copy(), np.zeros(len(rows), bool)
        was_visible = self._frames_hidden[rows] == 0
        radii = np.minimum(_SEARCH + _SEARCH_GROWTH * self._frames_hidden[rows], _MOST_SEARCH)
        nearest_pixels = predicted[:, 0].clip(0, np.subtract(patches.colours.shape[1::-1], 1))
        is_near_frame = np.abs(predicted[:, 0] - nearest_pixels).max(axis=1) < radii
        has_later = (self._latest.colours[rows] != self._first.colours[rows]).any(axis=(1, 2))
        for is_search in (False, True):
            for templates, is_useful in ((self._first, is_near_frame), (self._latest, is_near_frame & has_later)):
                trying = np.flatnonzero(~is_matched & is_useful & ~(is_followed & is_search))
                own, starts = templates[rows[trying]], predicted[trying]
                if is_search:
                    starts = patches.search(own, starts, radii[trying])
                poses, mismatch = patches.align(own, starts)
                fits = mismatch < np.where(was_visible[trying] & (not is_search), _STAYS, _RETURNS)
                found[trying[fits]], is_matched[trying[fits]] = poses[fits], True
        return found, is_matched


def _poses_at(positions: np.ndarray) -> np.ndarray:
    """``(N, 3, 2)``: patches with no distortion."""
    poses = np.tile(np.eye(3, 2, -1, dtype=np.float32), (len(positions), 1, 1))
    poses[:, 0] = positions
    return poses


def _bounded(poses: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Poses within a few frames' widths, and with a limited stretch. Both would grow while a point is out of sight."""
    left, stretches, right = np.linalg.svd(poses[:, 1:])
    shapes = left * stretches.clip(1 / _MOST_STRETCH, _MOST_STRETCH)[:, None] @ right
    return np.concatenate([poses[:, :1].clip(-2 * max(shape), 3 * max(shape)), shapes], axis=1)


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]


def _agreement(differences: np.ndarray, distances: np.ndarray | float) -> np.ndarray:
    """From 1 to 0, as ``(..., 2)`` differences in flow become too large for pixels so far apart on one surface."""
    tolerance = _OTHER_SURFACE + _OTHER_SURFACE_SLOPE * distances
    return np.exp(-np.minimum(np.square(differences).sum(axis=-1) / (2 * tolerance**2), 30))


def _fit_affine(offsets: np.ndarray, vectors: np.ndarray, weights: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """``(N, 3, 2)`` by weighted least squares, which tends to the ``fallback`` where the weights vanish."""
    weighted = (offsets * weights[..., None]).swapaxes(1, 2).astype(np.float64)
    prior = np.diag([1e-4, 0.5, 0.5])
    return np.linalg.solve(weighted @ offsets + prior, weighted @ vectors + prior @ fallback).astype(np.float32)
