import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import crispflow as cf
from crispflow.pipelines.flow import FlowResult


def constant(dx, dy, shape=(6, 10)):
    return np.full((*shape, 2), (dx, dy), np.float32)


def sliding_bar(start, step):
    """The flow of a 20x40 frame in which the 10 columns from ``start`` move by ``step``."""
    flow = constant(0, 0, (20, 40))
    flow[:, start : start + 10, 0] = step
    return flow


def columns(mask):
    assert (mask == mask[0]).all()
    return np.flatnonzero(mask[0]).tolist()


def test_the_check_finds_what_gets_covered_and_what_is_uncovered():
    flow, backward = sliding_bar(10, 4), sliding_bar(14, -4)
    assert columns(cf.forward_backward_occlusion(flow, backward)) == [20, 21, 22, 23]
    for given in (backward, None):
        result = FlowResult(flow, None, None, None, flow, 1.0, {}, None, given)
        assert columns(result.backward_occlusion) == [10, 11, 12, 13]


def test_pixels_that_leave_or_have_no_flow_fail_the_check():
    flow, backward = constant(2, 0), constant(-2, 0)
    flow[:, 0] = np.nan
    assert columns(cf.forward_backward_occlusion(flow, backward)) == [0, 8, 9]


def test_composed_flows_agree_with_scipy(rng):
    first, second = rng.integers(-8, 9, (6, 10, 2)) / 4, rng.normal(size=(6, 10, 2))
    y, x = np.indices((6, 10))
    ends = [y + first[..., 1], x + first[..., 0]]
    expected = first + np.dstack([map_coordinates(second[..., c], ends, order=1, mode="nearest") for c in (0, 1)])
    assert cf.compose_flows(first, second) == pytest.approx(expected, abs=1e-5)
    assert columns(np.isnan(cf.compose_flows(constant(2, 0), second, fill=np.nan)[..., 0])) == [8, 9]


def test_splatting_shares_a_pixel_and_weighs_collisions():
    values, flow = np.array([[10.0, 20, 30, 40]]), np.array([[[1.25, 0], [0, 0], [np.nan, 0], [1e30, 0]]])
    splatted, coverage = cf.splat(values, flow, weights=[[4, 1, 1, 1]], fill=-1)
    assert coverage.tolist() == [[0, 4, 1, 0]]
    assert splatted.tolist() == [[-1, 12.5, 10, -1]]


def test_splatting_does_not_blend_labels():
    labels = np.array([[2, 8, 5]], np.int32)
    splatted, _ = cf.splat(labels, np.array([[[1, 0], [0, 0], [0, 0]]]), weights=[[3, 1, 1]])
    assert splatted.tolist() == [[0, 2, 5]] and splatted.dtype == np.int32


def test_the_frame_between_shows_the_bar_half_way_and_the_background_whole(rng):
    background, bar = rng.integers(0, 256, (20, 40, 3), np.uint8), rng.integers(0, 256, (20, 10, 3), np.uint8)
    first, middle, second = frames = np.stack([background] * 3)
    for frame, start in zip(frames, (10, 12, 14), strict=True):
        frame[:, start : start + 10] = bar
    flows = sliding_bar(10, 4), sliding_bar(14, -4)
    assert np.abs(cf.interpolate_frame(first, second, *flows).astype(int) - middle).max() <= 1
    assert np.array_equal(cf.interpolate_frame(first, second, *flows, time=1), second)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda flow: cf.compose_flows(flow, flow[:3]), "sizes differ"),
        (lambda flow: cf.splat(np.ones((3, 3)), flow), "sizes differ"),
        (lambda flow: cf.splat(flow, flow, weights=-np.ones((6, 10))), "0 or more"),
        (lambda flow: cf.splat(flow.astype(int), flow, fill=np.nan), "cannot be filled"),
        (lambda flow: cf.interpolate_frame(*np.zeros((2, 6, 10, 3), np.uint8), flow, flow, 1.5), "time from 0 to 1"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(cf.InputError, match=cause):
        call(constant(1, 0))
