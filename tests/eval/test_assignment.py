import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from crispflow.eval.assignment import match_sequence
from crispflow.ops.thinning import threshold_sequence


def solve_with_scipy(predicted, truth, radius):
    distances = cdist(np.argwhere(predicted), np.argwhere(truth))
    costs = np.where(distances <= radius, np.rint(100 * distances), 1e7)
    chosen = costs[linear_sum_assignment(costs)]
    return (chosen < 1e7).sum(), chosen[chosen < 1e7].sum()


@pytest.mark.parametrize("thinned", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_the_repaired_matching_equals_scipy_at_every_threshold(seed, thinned):
    rng = np.random.default_rng(seed)
    shape, radius = rng.integers(1, 22, 2), rng.choice([0, 1, 1.5, 2, 4.3, 30])
    values = ndimage.gaussian_filter(rng.random(shape), rng.uniform(0, 0.8))
    truth = rng.random(shape) < rng.uniform(0, 0.5)
    thresholds = np.linspace(0.2, 0.9, 12)
    recalled = match_sequence(threshold_sequence(values, thresholds, thinned=thinned), [truth], radius).recalled
    for lowest in range(len(thresholds)):
        masks = threshold_sequence(values, thresholds[lowest:], thinned=thinned)
        pairs = match_sequence(masks, [truth], radius).pairs[0]
        cost = np.rint(100 * np.hypot(*np.subtract(*(np.divmod(ends, shape[1]) for ends in pairs.T)))).sum()
        assert (len(pairs), cost) == solve_with_scipy(masks.last(), truth, radius)
        assert recalled[-1 - lowest] == len(pairs) == len(set(pairs[:, 0])) and masks.last().flat[pairs[:, 0]].all()


def test_precision_is_a_union_over_annotators():
    predicted = np.array([[1, 0, 1, 0, 0, 0, 1]])
    truths = [np.array([[1, 0, 0, 0, 0, 0, 0]], bool), np.array([[1, 0, 0, 1, 0, 0, 0]], bool)]
    matching = match_sequence(threshold_sequence(predicted, np.array([1]), thinned=False), truths, 1.0)
    assert (matching.recalled.tolist(), matching.correct.tolist()) == ([3], [2])
