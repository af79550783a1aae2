"""Finding remembered patches again: a search by squared differences, and affine Lucas-Kanade alignment.

A pose is a ``(3, 2)`` matrix: the patch's offset ``(dx, dy)`` lies at ``(1, dx, dy) @ pose``. So its first row is
the ``(x, y)`` of the centre.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.ops.filters import blur
from crispflow.pipelines.tracking.sampling import is_inside, sample

RADIUS = 7
_SIDE = 2 * RADIUS + 1
_ITERATIONS = 5
# In grey levels: what noise and resampling leave between two views of a patch, and where a pixel becomes an outlier.
_NOISE, _OUTLIER = 3.0, 10.0
# How far the alignment expects to move the centre, in px, and each entry of the shape.
_EXPECTED_CHANGE = np.array([0.7, 0.02, 0.02] * 2)


def square_offsets(radius: int) -> np.ndarray:
    """``(P, 3)`` float32 ``(1, dx, dy)`` for the pixels of a square, row by row."""
    dy, dx = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    return np.column_stack([np.ones_like(dx), dx, dy]).astype(np.float32)


OFFSETS = square_offsets(RADIUS)
_WIDE, _CENTRAL = (np.exp(-np.square(OFFSETS[:, 1:]).sum(axis=1) / (2 * sigma**2)) for sigma in (4.5, 1.0))


@dataclass(frozen=True, eq=False)
class Templates:
    """N remembered patches.

    Attributes:
        colours: ``(N, P, 3)`` float32 at the `OFFSETS`.
        support: ``(N, P)`` float32 in [0, 1], how surely each pixel lies on the surface of the centre.
    """

    colours: np.ndarray
    support: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Templates":
        return Templates(self.colours[rows], self.support[rows])

    def __setitem__(self, rows: np.ndarray, new: "Templates") -> None:
        self.colours[rows], self.support[rows] = new.colours, new.support


class PatchImage:
    """A frame, smoothed for sampling between its pixels."""

    def __init__(self, image: np.ndarray) -> None:
        self.colours = blur(image.astype(np.float32), 0.7)

    def templates(self, poses: np.ndarray) -> Templates:
        """The patches at ``(N, 3, 2)`` poses."""
        places = OFFSETS @ poses
        return Templates(sample(self.colours, places), is_inside(places, self.colours.shape).astype(np.float32))

    def align(self, templates: Templates, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The poses nearby at which the templates fit best, and each one's `mismatch` there.

        This is the inverse compositional algorithm (Baker and Matthews, IJCV 2004), with robust weights, a small change
        of light, and a prior that keeps a patch where it is in the directions that its texture leaves open.
        """
        count = len(poses)
        squares = templates.colours.reshape(count, _SIDE, _SIDE, 3)
        gradients = np.stack(np.gradient(squares, axis=(2, 1)), axis=-1).reshape(count, len(OFFSETS), 3, 2)
        jacobian = (gradients[..., None] * OFFSETS[:, None, None]).reshape(count, len(OFFSETS) * 3, 6)
        # Neighbouring pixels and channels share their errors, so they count for less than independent samples.
        prior = np.diag(10 * _NOISE**2 / _EXPECTED_CHANGE**2)
        moved = np.zeros((count, 6, 1))
        for _ in range(_ITERATIONS):
            residuals, weights = self._residuals(templates, poses)
            weighted = (jacobian * weights.repeat(3, axis=1)[..., None]).swapaxes(1, 2)
            slope = weighted @ residuals.reshape(count, len(OFFSETS) * 3, 1) - prior @ moved
            change = np.linalg.solve(weighted @ jacobian + prior, slope)
            moved += change
            poses = poses - change.reshape(count, 2, 3).swapaxes(1, 2).astype(np.float32) @ poses[:, 1:]
        return poses, self.mismatch(templates, poses)

    def mismatch(self, templates: Templates, poses: np.ndarray) -> np.ndarray:
        """``(N,)``: the error over the patch or at its centre, whichever is worse. Above 1, it shows something else."""
        residuals, _ = self._residuals(templates, poses)
        errors = np.square(residuals).mean(axis=2)
        weights = _WIDE * templates.support * is_inside(OFFSETS @ poses, self.colours.shape) + 1e-6
        means = _weighted_mean(templates.colours, weights)
        contrast = np.average(np.square(templates.colours - means).mean(axis=2), axis=1, weights=weights)
        allowed = (1.5 * _NOISE) ** 2 + 0.15 * contrast
        # Each pixel's error is capped, so that a patch still fits when a corner of it is hidden.
        overall = np.average(np.minimum(errors / allowed[:, None], 3), axis=1, weights=weights)
        central = errors @ _CENTRAL / _CENTRAL.sum() / (3 * allowed)
        return np.sqrt(np.maximum(overall, central))

    def search(self, templates: Templates, poses: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """The poses, each shifted by up to its radius in whole steps to where its template differs least."""
        found = poses.copy()
        for index, radius in enumerate(radii.tolist()):
            side = 2 * (radius + RADIUS) + 1
            to_image = poses[index].T[:, [1, 2, 0]]
            to_image[:, 2] -= (radius + RADIUS) * to_image[:, :2].sum(axis=1)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            area = cv2.warpAffine(self.colours, to_image, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
            weights = (_WIDE * templates.support[index]).astype(np.float32).reshape(_SIDE, _SIDE)
            errors = _squared_differences(area, templates.colours[index].reshape(_SIDE, _SIDE, 3), weights)
            shifts = square_offsets(radius)[:, 1:]
            # Of places that fit alike, the nearest is the likeliest.
            costs = (errors.ravel() + _NOISE**2) * (1 + np.square(shifts).sum(axis=1) / radius**2)
            found[index, 0] += shifts[costs.argmin()] @ poses[index, 1:]
        return found

    def _residuals(self, templates: Templates, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``(N, P, 3)`` differences from the templates after a small change of light, and ``(N, P)`` weights."""
        seen = self.templates(poses)
        plain = _WIDE * templates.support * seen.support
        weights = plain / (1 + np.square(seen.colours - templates.colours).mean(axis=2) / (2 * _OUTLIER) ** 2)
        own_mean, seen_mean = (_weighted_mean(each.colours, weights).mean(axis=2) + 8 for each in (templates, seen))
        gain = (own_mean / seen_mean).clip(1 / 1.25, 1.25)[..., None]
        residuals = (seen.colours + 8) * gain - 8 - templates.colours
        return residuals, plain / (1 + np.square(residuals).mean(axis=2) / _OUTLIER**2) ** 2


def _weighted_mean(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``(N, 1, 3)`` from ``(N, P, 3)`` and ``(N, P)``."""
    return weights[:, None] @ colours / (weights.sum(axis=1)[:, None, None] + 1e-9)


def _squared_differences(area: np.ndarray, template: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean squared difference at each place where the template lies wholly in the area."""
    centre = template.mean(axis=(0, 1))
    area, template, weights = area - centre, template - centre, weights / (3 * weights.sum() + 1e-9)
    products = cv2.matchTemplate(area, template * weights[..., None], cv2.TM_CCORR)
    squares = cv2.matchTemplate(np.square(area).sum(axis=2), weights, cv2.TM_CCORR)
    return squares - 2 * products + (np.square(template).sum(axis=2) * weights).sum()
