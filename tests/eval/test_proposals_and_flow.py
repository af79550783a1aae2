import numpy as np
import pytest

import crispflow as cf


def test_proposal_figures_by_hand():
    truth = cf.Annotation([[1, 1, 1, 1, 255, 1, 2, 2]], [[1, 1, 1, 1, 255, 2, 3, 3]])
    masks = np.array([[[1, 1, 0, 0, 1, 0, 0, 0]], [[0, 0, 0, 0, 1, 1, 0, 0]], [[0, 0, 0, 0, 0, 1, 1, 1]]], bool)
    score = cf.eval.proposals([masks], [truth])
    assert score.at(1)["ji"] == pytest.approx(1 / 6) and score.at(1)["recall_50"] == 0
    assert score.at(1)["average_recall"] == pytest.approx(1 / 30)
    assert score.ji == pytest.approx((1 / 2 + 1 + 2 / 3) / 3)
    assert score.at()["jc"] == pytest.approx((3 / 5 + 2 / 3) / 2)
    assert score.at()["jc_instances"] == pytest.approx((3 / 4 + 2 / 3) / 2)
    assert score.at(100)["mean_count"] == 3


def test_best_overlaps_against_brute_force(rng):
    truth, masks = rng.choice([0, 1, 2, 7, 255], (8, 9)), rng.random((60, 8, 9)) < rng.random((60, 1, 1))
    score = cf.eval.proposals(cf.Proposals.from_masks(masks), truth)
    iou = np.array(
        [[(m & (truth == o)).sum() / (m & (truth != 255) | (truth == o)).sum() for m in masks] for o in (1, 2, 7)]
    )
    for count in range(1, 61):
        assert score.at(count)["ji"] == pytest.approx(iou[:, :count].max(axis=1).mean())


def test_boxes_have_exclusive_ends_and_empty_lists_score_zero():
    truth = np.zeros((10, 10), int)
    truth[2:4, 3:7] = 1
    assert cf.eval.proposals([[[3, 2, 7, 4]], [[3, 2, 5, 4]], np.empty((0, 4))], [truth] * 3).ji == 0.5
    diagonal = np.zeros((1, 10, 10), bool)
    diagonal[0, 2, 3] = diagonal[0, 3, 6] = True
    assert cf.eval.proposals([diagonal], [truth], boxes=True).ji == 1
    assert np.isnan(cf.eval.proposals([diagonal], [truth * 0]).ji)
    with pytest.raises(cf.InputError, match="width and height"):
        cf.eval.proposals([[[5, 5, 2, 2]]], [truth])


def test_flow_figures_by_hand():
    truth = np.array([[[0, 0], [20, 0], [100, 0], [np.nan, np.nan]]])
    flow = np.array([[[1, 0], [23, 4], [104, 0], [9, 9]]])
    summary = cf.eval.flow(flow, truth, [[0, 0, 1, 1]]).summary
    assert (summary["aee"], summary["fl"]) == (10 / 3, 1 / 3)
    assert [summary[f"aee_{key}"] for key in ("s0_10", "s10_40", "s40_plus", "matched", "unmatched")] == [1, 5, 4, 3, 4]
    assert cf.eval.flow(flow[:, :1], truth[:, :1]).summary["angular_error"] == pytest.approx(45)


def test_near_a_motion_boundary_means_ten_pixels():
    truth = np.zeros((1, 60, 2))
    truth[:, 30:, 0] = 2
    wrong = truth.copy()
    wrong[0, [18, 19], 1] = 22
    assert cf.eval.flow(wrong, truth).summary["aee_boundary"] == 1
    assert np.isnan(cf.eval.flow(wrong, truth * 0).summary["aee_boundary"])


def test_unknown_flow_is_not_silently_skipped():
    with pytest.raises(cf.InputError, match="unknown at 4 pixels"):
        cf.eval.flow(np.full((2, 2, 2), np.nan), np.zeros((2, 2, 2)))
