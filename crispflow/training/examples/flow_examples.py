"""Training examples for the flow pipeline's networks: matches and candidate motions on pairs with ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np

from crispflow.pipelines.flow.interpolate.geodesics import pixels_of
from crispflow.pipelines.flow.match.match_features import Evidence, match_features
from crispflow.pipelines.flow.select.selection import MotionSelector
from crispflow.pipelines.flow.select.selection_features import Appearance
from crispflow.pipelines.perceptron import Perceptron
from crispflow.types import Matches

_MATCHES_A_PAIR, _CANDIDATES_A_ROUND = 4000, 3000


@dataclass(frozen=True, eq=False)
class Found:
    """A pair's unscored matches, their ``(N, F)`` float16 features, and the share of seeds round each that have one."""

    matches: Matches
    features: np.ndarray
    density: np.ndarray

    @classmethod
    def of(cls, levels: list[Evidence]) -> "Found | None":
        """None if there are no matches."""
        levels = [found for found in levels if found.offered.any()]
        if not levels:
            return None
        rows = np.vstack([np.hstack([found.matches.source, found.matches.target]) for found in levels])
        density = [cv2.blur(found.offered.astype(np.float32), (7, 7))[found.offered] for found in levels]
        features = np.vstack([match_features(found) for found in levels]).astype(np.float16)
        return cls(Matches.from_rows(rows), features, np.concatenate(density))


def match_examples(found: Found, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows for `fit_perceptron`. A match is right if it is near the truth, or near for its length.

    A lone match decides more pixels than one of many, and a gross error costs more than a slight one.
    """
    true = truth[pixels_of(found.matches.source, truth.shape)]
    errors = np.hypot(*(found.matches.displacement - true).T)
    rightness = 1 / (1 + (errors / (1.3 + 0.04 * np.hypot(*true.T))) ** 3)
    rows = np.column_stack([found.features, rightness, 1 + np.log1p(errors) / 3]).astype(np.float16)
    reach = 1 / (found.density + 0.2)
    return rows[rng.random(len(rows)) < _MATCHES_A_PAIR * reach / reach.sum()]


def candidate_examples(
    appearance: Appearance,
    flow: np.ndarray,
    truth: np.ndarray,
    steps: tuple[int, ...],
    network: Perceptron | None,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Rows for `fit_perceptron` from each round of selection by ``network``; with none, the flow stays as it is.

    A row's weight is the change in end-point error over the pair's mean error: the goal is a geometric mean over pairs.
    """
    usual_error, examples = np.hypot(*(flow - truth).T).mean() + 0.3, []
    for step in steps:
        blocks: dict[tuple[int, ...], np.ndarray] = {}

        def record_and_score(
            places: np.ndarray, own: np.ndarray, other: np.ndarray, features: np.ndarray
        ) -> np.ndarray:
            true = truth[tuple(places.T)]
            gain = np.hypot(*(own - true).T) - np.hypot(*(other - true).T)
            weight = np.minimum(np.abs(gain) / usual_error, 40) ** 0.8
            # Blocks finish in any order, and are sorted by their first pixel.
            blocks[tuple(places[:1].ravel())] = np.column_stack([features, gain > 0, weight]).astype(np.float16)  # noqa: B023
            return np.zeros(len(features), np.float32) if network is None else network(features)

        flow = MotionSelector(steps=(step,)).select(appearance, flow, record_and_score)
        if blocks:
            rows = np.vstack([blocks[key] for key in sorted(blocks)])
            examples.append(rows[rng.random(len(rows)) * len(rows) < _CANDIDATES_A_ROUND])
    return examples
