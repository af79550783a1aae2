import csv
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import crispflow as cf
from crispflow.ops import kernels
from crispflow.pipelines.flow import PatchMatcher, VariationalRefiner
from crispflow.pipelines.flow.refine.relaxation import relax

SOBEL = cf.load_detector("sobel")


@pytest.mark.parametrize("preset", ["default", "fast", "accurate", "epicflow"])
def test_flow_points_from_the_first_frame_to_the_second(ced, shifted, preset):
    result = cf.FlowPipeline.from_preset(preset, ced)(*shifted)
    assert result.flow.dtype == np.float32 and np.abs(result.flow - (5, -3)).mean() < 0.05
    assert {"edges", "match", "prune", "interpolate", "refine"} <= set(result.timings)


@pytest.mark.parametrize(
    ("preset", "most"), [("default", 0.03), ("fast", 0.12), ("accurate", 0.035), ("epicflow", 0.06)]
)
def test_edges_keep_a_moving_square_apart_from_its_ground(ced, sliding, preset, most):
    *frames, truth = sliding
    pipeline = cf.FlowPipeline.from_preset(preset, ced)
    with_edges, without = (pipeline(*frames, edges=edges).flow for edges in (None, np.zeros(truth.shape[:2])))
    assert cf.eval.flow(with_edges, truth).aee < most < cf.eval.flow(without, truth).aee


def test_edge_relief_lets_the_flow_jump_at_an_edge():
    # Blank frames have no data term, so smoothness alone acts on the jump.
    blank, flow, cost = np.zeros((16, 40), np.uint8), np.zeros((16, 40, 2), np.float32), np.zeros((16, 40), np.float32)
    flow[:, 20:, 0], cost[:, 19:21] = 1, 5

    def jump(edge_relief, cost):
        refined = VariationalRefiner(edge_relief=edge_relief, iterations=5, sweeps=12, smoothness=1, slant=0)(
            blank, blank, flow, cost
        )
        return np.mean(refined[:, 20, 0] - refined[:, 19, 0])

    assert jump(0, cost) == jump(1, 0 * cost) < jump(0.2, cost) < jump(1, cost)
    assert jump(1, cost) > 0.95 and jump(1, np.roll(cost, 12, axis=1)) < 0.9


def test_matching_finds_large_motion(photo):
    matches = PatchMatcher()(photo[:200, :170], photo[30:230, 80:250])
    assert len(matches) > 500 and np.mean(np.abs(matches.displacement - (-80, -30)).max(axis=1) < 1) > 0.97


def test_refinement_finds_a_fraction_of_a_pixel(photo):
    moved = cv2.warpAffine(photo, np.array([[1, 0, 0.5], [0, 1, -0.25]]), (256, 256), flags=cv2.INTER_CUBIC)
    flow = VariationalRefiner()(photo, moved, np.zeros((256, 256, 2)), np.zeros((256, 256)))
    np.testing.assert_allclose(np.median(flow, axis=(0, 1)), (0.5, -0.25), atol=0.05)


def test_relaxation_converges_to_the_linear_system_s_solution(rng):
    shape, size = (5, 7), 35
    flow, links = rng.random((2, 2, *shape), np.float32)
    links[0, :, -1] = links[1, -1] = 0
    data = rng.random((5, *shape), np.float32)
    data[[0, 2]] += 1
    laplacian = -np.diag(links[0].ravel()[:-1], 1) - np.diag(links[1].ravel()[:-7], 7)
    laplacian += laplacian.T
    laplacian -= np.diag(laplacian.sum(axis=1))
    a11, a12, a22 = (np.diag(plane.ravel()) for plane in data[:3])
    pull = (data[3:].reshape(2, size) - flow.reshape(2, size) @ laplacian).ravel()
    expected = flow.ravel() + np.linalg.solve(np.block([[a11 + laplacian, a12], [a12, a22 + laplacian]]), pull)
    relax(flow, data, links, 300)
    np.testing.assert_allclose(flow.ravel(), expected, atol=1e-4)


def test_given_edges_and_matches_skip_their_stages_and_any_stage_swaps(shifted):
    pipeline = cf.FlowPipeline(None, refine=lambda first, second, flow, cost: flow + 1)
    result = pipeline(*shifted, edges=np.zeros((120, 160)), matches=cf.Matches([[50, 50]], [[52, 50]]))
    assert not {"edges", "match"} & set(result.timings)
    np.testing.assert_allclose(result.flow, np.broadcast_to((3, 1), (120, 160, 2)), atol=1e-5)


def test_the_strength_of_a_detector_does_not_matter(shifted):
    first, second = shifted[0], shifted[1].copy()
    second[40:80, 50:100] = first[40:80, 50:100]
    edges = SOBEL(first).strength
    strong, faint = (cf.FlowPipeline(None)(first, second, edges=edges * gain).flow for gain in (1, 0.125))
    np.testing.assert_allclose(strong, faint, atol=1e-3)


def test_threads_change_nothing(shifted, monkeypatch):
    pipeline = cf.FlowPipeline(SOBEL)
    with ThreadPoolExecutor(2) as pool:
        flows = list(pool.map(lambda _: pipeline(*shifted).flow, range(2)))
    for count in (1, 5):
        monkeypatch.setattr(kernels, "thread_count", lambda count=count: count)
        flows.append(pipeline(*shifted).flow)
    assert all((flow == flows[0]).all() for flow in flows)


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (60, 80)])
def test_blank_frames_give_zero_flow_and_a_warning(shape):
    with pytest.warns(UserWarning, match="blank"):
        flow = cf.FlowPipeline(SOBEL)(np.full(shape, 7, np.uint8), np.full(shape, 9, np.uint8)).flow
    assert flow.shape == (*shape, 2) and not flow.any()


@pytest.mark.filterwarnings("ignore:no matches")
@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (5, 5), (4, 300), (300, 9), (23, 31)])
def test_odd_sizes_give_finite_flow(rng, shape):
    image = rng.integers(0, 256, shape, np.uint8)
    for matches in (None, cf.Matches([[0, 0]], [[0, 0]])):
        assert np.abs(cf.FlowPipeline(SOBEL)(image, image, matches=matches).flow).max() < 0.01


def test_bad_input_names_both_sizes(shifted):
    first, second = shifted
    with pytest.raises(cf.InputError, match=r"160x120.*160x119"):
        cf.FlowPipeline(SOBEL)(first, second[1:])
    with pytest.raises(cf.InputError, match=r"edge map is 3x2.*160x120"):
        cf.FlowPipeline(SOBEL)(first, second, edges=np.zeros((2, 3)))


def test_ced_beats_sobel_and_the_original_on_a_sintel_pair(ced, data):
    item = next(item for item in cf.datasets.sintel(data / "sintel") if item.name == "market_5/frame_0002")
    with (data / "flow_peers.tsv").open() as file:
        peers = {tuple(row[:3]): row[3] for row in csv.reader(file, delimiter="\t")}
    original = float(peers[item.dataset, item.name, "epicflow-cpm-pidinet"])
    with_ced, with_sobel = (
        cf.eval.flow(cf.FlowPipeline(d)(*item.frames()).flow, item.flow()).aee for d in (ced, SOBEL)
    )
    # Measured: 4.19 px with ced, and 5.12 with Sobel.
    assert with_ced < 4.35 and with_ced < 0.9 * with_sobel and with_ced < 0.7 * original
