import json
import warnings
from itertools import combinations

import numpy as np
import pytest
from skimage.metrics import variation_of_information

import crispflow as cf


def test_region_figures_against_their_definitions(rng):
    ours, *truths = rng.integers(0, 4, (3, 6, 7))
    score = cf.eval.regions([ours], [truths])
    pairs = list(combinations(range(42), 2))
    rand = [(ours.flat[i] == ours.flat[j]) == (truth.flat[i] == truth.flat[j]) for truth in truths for i, j in pairs]
    covered = [
        (truth == t).sum()
        * max(((truth == t) & (ours == o)).sum() / ((truth == t) | (ours == o)).sum() for o in range(4))
        for truth in truths
        for t in range(4)
    ]
    assert score.pri == pytest.approx(np.mean(rand)) and score.covering == pytest.approx(sum(covered) / 84)
    assert score.vi == pytest.approx(np.mean([variation_of_information(truth, ours).sum() for truth in truths]))


def test_each_image_may_choose_its_level_at_ois():
    tree = cf.Hierarchy(np.array([[0, 1, 2, 2]]), [[0, 1], [2, 3]], [0.3, 0.6])
    summary = cf.eval.regions([tree, tree.ucm2()], [tree.cut(regions=3), tree.cut(regions=2)]).summary
    assert (summary["covering_ods"], summary["covering_ois"], summary["vi_ois"]) == (0.875, 1, 0)


def test_a_faint_hierarchy_is_scored_without_a_warning():
    halves = np.repeat([[0, 1]], 4, axis=0).repeat(3, axis=1)
    tree = cf.Hierarchy(halves, [[0, 1]], [0.005])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert cf.eval.regions([tree], [[halves]], thresholds=999).covering == 1


def test_gpb_regions_as_in_the_official_benchmark(data, run):
    gpb = data / "reference/gpb"
    score = json.loads(run("eval", "regions", gpb / "ucm2", data / "BSDS500", "--json").out)
    keys = "covering_level covering_ods covering_ois covering_best pri_level pri_ods pri_ois vi_level vi_ods vi_ois"
    stored = np.hstack([np.loadtxt(gpb / "scores" / name) for name in ("eval_cover.txt", "eval_RI_VOI.txt")])
    np.testing.assert_allclose([score[key] for key in keys.split()], stored, atol=1e-4)


def test_jaccard_pools_pixels_and_ignores_void():
    score = cf.eval.masks([[[1, 1, 0, 2]], [[1, 255, 0, 0]]], [[[1, 0, 0, 255]], [[1, 1, 0, 0]]])
    assert [(row["class"], row["jaccard"]) for row in score.per_class] == [("0", 3 / 4), ("1", 2 / 4)]
    assert score.jaccard == 5 / 8 and score.summary["pixel_accuracy"] == 5 / 7


def test_boundary_figures_by_hand():
    truth, ours = np.zeros((2, 60, 80), np.uint8)
    truth[:, 40:], ours[:, 41:] = 1, 1
    score = cf.eval.masks(ours, truth)
    # Bands are 2 px wide: the true one has 60 * 40 - 56 * 36 pixels, and ours 60 * 39 - 56 * 35.
    assert score.per_class[1]["boundary_iou"] == (384 - 60) / (384 + 56)
    assert score.trimap_accuracy == 9 / 10
    truth[:, 38:43] = 255
    assert cf.eval.masks(ours, truth).summary == dict.fromkeys(score.summary, 1)
