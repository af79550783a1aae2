from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data as samples

import crispflow as cf
from crispflow.edges.registry import weights_file
from crispflow.pipelines.flow import GeodesicInterpolator, MatchPruner, MotionSelector, PatchMatcher, VariationalRefiner
from crispflow.pipelines.flow.flow_gradient import flow_gradient
from crispflow.pipelines.flow.interpolate.pooling import pooled
from crispflow.pipelines.flow.refine.energy import data_term
from crispflow.pipelines.perceptron import Perceptron

SOBEL = cf.load_detector("sobel")
FLAT = np.full((120, 160), 0.01, np.float32)


def error(flow, truth):
    return np.linalg.norm(flow - truth, axis=2).mean()


def test_the_perceptron_equals_matrix_products(rng):
    tensors = {"a.mean": rng.normal(size=7), "a.spread": rng.uniform(0.2, 1, 7)}
    values = ((features := rng.normal(size=(300, 7)).astype(np.float32)) - tensors["a.mean"]) / tensors["a.spread"]
    values = values.clip(-4, 4)
    for layer, shape in enumerate([(5, 7), (4, 5), (1, 4)]):
        tensors[f"a.weight{layer}"], tensors[f"a.bias{layer}"] = rng.normal(size=shape), rng.normal(size=shape[0])
        values = (np.maximum(values, 0) if layer else values) @ tensors[f"a.weight{layer}"].T + tensors[
            f"a.bias{layer}"
        ]
    np.testing.assert_allclose(Perceptron.of(tensors, "a")(features), values[:, 0], atol=1e-4)
    with pytest.raises(cf.InputError, match="take 7 features"):
        Perceptron.of(tensors, "a")(features[:, :6])


def test_scores_follow_their_matches_and_are_checked():
    matches = cf.Matches([[0, 0], [1, 1]], [[2, 2], [3, 3]], [0.25, 1])
    assert matches[::-1].scores.tolist() == [1, 0.25] and cf.Matches([[0, 0]], [[1, 1]])[:1].scores is None
    for scores in ([0.5], [0.5, 2], [0.5, np.nan]):
        with pytest.raises(cf.InputError, match="2 scores from 0 to 1"):
            cf.Matches(matches.source, matches.target, scores)


def test_scores_weigh_the_fits_and_prune(sliding):
    matches = cf.Matches([[10, 10], [30, 10]], [[11, 10], [35, 10]], [0.75, 0.25])
    mean = GeodesicInterpolator(affine=False, decay=0)(matches, FLAT)
    np.testing.assert_allclose(mean[..., 0], 0.75 * 1 + 0.25 * 5, rtol=1e-5)
    assert MatchPruner(score=0.5)(matches, sliding[0], FLAT).source.tolist() == [[10, 10]]
    assert len(MatchPruner(score=0.9)(matches, sliding[0], FLAT)) == 2


def test_pooling_averages_each_motion_of_a_square():
    source = np.array([[1, 1], [5, 3], [3, 5], [9, 1]])
    few = pooled(cf.Matches(source, source + np.array([[1, 0], [2, 0], [9, 0], [1, 0]])), 8)
    assert few.source.tolist() == [[3, 2], [3, 5], [9, 1]] and few.displacement[:, 0].tolist() == [1.5, 9, 1]
    np.testing.assert_allclose(few.scores**2, [1, 0.5, 0.5], rtol=1e-6)


def test_wrong_matches_have_low_scores(photo):
    second = np.roll(photo, (3, -6), (0, 1))
    second[:, 128:] = samples.coffee()[:256, :128]
    matches = cf.FlowPipeline(None).match(photo, second)
    is_right = np.abs(matches.displacement - (-6, 3)).max(axis=1) < 2
    assert np.median(matches.scores[is_right]) > 0.9 and np.mean(matches.scores[~is_right] > 0.5) < 0.25
    assert PatchMatcher(weights=None)(photo, second).scores is None


def test_a_large_frame_is_matched_at_half_size(shifted):
    large, halved = (PatchMatcher(**options)(*shifted) for options in ({"most_pixels": 1000}, {"halved": True}))
    assert np.array_equal(large.target, halved.target)


def test_selection_moves_a_boundary_back_and_leaves_a_plane_alone(sliding):
    first, second, truth = sliding
    swollen, matches = cv2.dilate(truth, np.ones((11, 11), np.uint8)), PatchMatcher()(first, second)
    assert error(MotionSelector()(first, second, swollen, FLAT, matches), truth) < error(swollen, truth) / 4
    steep = np.dstack(np.indices((120, 160))).astype(np.float32) * 0.15
    unmatched = cf.Matches(np.empty((0, 2)), np.empty((0, 2)))
    assert np.array_equal(MotionSelector()(first, second, steep, FLAT, unmatched), steep)


def test_a_start_stays_at_a_very_large_jump(sliding):
    first, second, truth = sliding
    fast = cv2.GaussianBlur(truth * np.float32(100 / np.ptp(truth[..., 0])), (0, 0), 2)
    at_jump = np.abs(np.gradient(fast[..., 0], axis=1)) > 10
    assert at_jump.any() and np.array_equal(
        cf.FlowPipeline(SOBEL)(first, second, start=fast).flow[at_jump], fast[at_jump]
    )


def test_a_blurred_start_is_sharpened(sliding):
    first, second, truth = sliding
    blurred = cv2.GaussianBlur(truth, (0, 0), 4)
    result = cf.FlowPipeline(SOBEL)(first, second, start=blurred)
    assert error(result.flow, truth) < error(blurred, truth) / 3 and "interpolate" not in result.timings
    with pytest.raises(cf.InputError, match=r"start: .*160x119"):
        cf.FlowPipeline(SOBEL)(first, second, start=blurred[1:])


def test_the_gradient_of_a_flow_ignores_its_jumps():
    y, x = np.indices((40, 40), np.float32) * 2
    gradient = flow_gradient(np.dstack([0.1 * x + 30 * (x > 40), -0.05 * y]), 2, 9)
    np.testing.assert_allclose(gradient[8:-8, 8:-8], np.broadcast_to([0.1, 0, 0, -0.05], (24, 24, 4)), atol=0.004)


def test_slanted_smoothness_keeps_a_ground_plane_that_has_no_texture():
    blank, plane = np.full((120, 160, 3), 90, np.uint8), np.dstack(np.indices((120, 160))).astype(np.float32) * 0.2
    plain, slanted = (error(VariationalRefiner(slant=each)(blank, blank, plane, FLAT), plane) for each in (0, 60))
    assert slanted < plain / 4


def test_cubic_warping_is_exact_on_a_quadratic():
    y, x = np.indices((20, 24), np.float32)
    first, second = (np.stack([(x - dx) ** 2 * (y - dy) / 20] * 3) for dx, dy in ((0, 0), (0.3, 0.6)))
    flow = np.stack([np.full_like(x, 0.3), np.full_like(x, 0.6)])
    bilinear, cubic = (data_term(first, second, flow, 0, 1, None, cubic=each)[3:, 6:-6, 6:-6] for each in (False, True))
    assert np.abs(cubic).max() < np.abs(bilinear).max() / 20


def test_other_weights_are_refused_and_change_the_cache_key():
    with pytest.raises(cf.InputError, match="flow pipeline's weights"):
        cf.FlowPipeline(None).with_weights(weights_file("hed"))
    assert PatchMatcher().identity != replace(PatchMatcher(), weights=None).identity


def test_the_command_takes_a_matcher_and_a_start(tmp_path, monkeypatch, run, refused, shifted):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_matcher.py").write_text("def match(first, second):\n    return [[80, 60, 85, 57]]\n")
    for name, frame in zip(("a.png", "b.png"), shifted, strict=True):
        cf.write_image(name, frame)
    pair = ("flow", "a.png", "b.png", "-d", "sobel")
    assert '"matches": 1,' in run(*pair, "-o", "a.flo", "--matcher", "own_matcher:match", "--json").out
    assert run(*pair, "-o", "b.flo", "--start", "a.flo").code == 0
    assert np.abs(cf.read_flow("b.flo") - (5, -3)).mean() < 0.05
    assert "cannot import the matcher" in refused(*pair, "-o", "c.flo", "--matcher", "own_matcher:none")
    assert "is an input" in refused(*pair, "-o", "a.flo", "--start", "a.flo")
