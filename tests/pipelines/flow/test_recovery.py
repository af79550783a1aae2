import cv2
import numpy as np
import pytest
from skimage import data

import crispflow as cf
from crispflow.pipelines.flow import MotionRecoverer
from crispflow.pipelines.flow.recover import recovery
from crispflow.pipelines.flow.recover.unexplained import Unexplained


def waving(degrees, zoom=1):
    """Gravel, a body, and a blurred arm at an angle; and the arm's outer half."""
    scene = np.dstack([data.gravel()[:240, :320] // 2 + 60] * 3)
    heading = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    joint, elbow, hand = (np.rint((110, 130) + length * heading).astype(int).tolist() for length in (0, 60, 125))
    arm, outer = (cv2.line(np.zeros((240, 320), np.uint8), start, hand, 255, 15) for start in (joint, elbow))
    cover = cv2.GaussianBlur(arm, (0, 0), 2)[..., None] / 255
    scene = np.uint8((1 - cover) * scene + cover * (235, 150, 110))
    scene[90:170, 60:120] = data.coffee()[100:180, 250:310]
    return [cv2.resize(each, None, fx=zoom, fy=zoom) for each in (scene, outer, arm)]


TOO_FAR = pytest.mark.xfail(strict=True, reason="a jump of 250 px is not believed, as most such matches are wrong")


@pytest.mark.parametrize(("preset", "zoom"), [("default", 1), ("fast", 1), pytest.param("fast", 3, marks=TOO_FAR)])
def test_a_swinging_arm_gets_its_own_motion(ced, preset, zoom):
    (first, outer, arm), (second, _, later) = waving(-35, zoom), waving(20, zoom)
    flows = [
        cf.FlowPipeline.from_preset(preset, ced, **changes)(first, second).flow for changes in ({"recover": None}, {})
    ]
    without, found = (cf.eval.flow(flow, masks=(outer > 127, later > 127)).stray for flow in flows)
    assert without > 0.8 and found < 0.4
    far = cv2.dilate(arm, np.ones((15 * zoom,) * 2, np.uint8)) == 0
    assert np.mean(np.linalg.norm(flows[1][far], axis=1) > 3) < 0.01


def test_six_swinging_arms_behave_as_one(ced):
    (first, outer, _), (second, _, later) = (
        [np.vstack([np.hstack(row) for row in (tiles[:3], tiles[3:])]) for tiles in zip(*scenes, strict=True)]
        for scenes in ([waving(start + turn) for start in range(-60, 0, 10)] for turn in (0, 45))
    )
    flows = [cf.FlowPipeline(ced, **changes)(first, second).flow for changes in ({"recover": None}, {})]
    without, found = (cf.eval.flow(flow, masks=(outer > 127, later > 127)).stray for flow in flows)
    assert without > 0.6 and found < 0.4


def test_a_frame_that_is_looked_at_shrunken_gets_full_size_motion(ced, monkeypatch):
    monkeypatch.setattr(recovery, "_MOST_PIXELS", 320 * 240)
    test_a_swinging_arm_gets_its_own_motion(ced, "fast", 2)


def test_a_right_flow_leaves_only_the_hidden_strip_unexplained_and_stays(rng):
    ground, box = (cv2.resize(rng.integers(0, 256, (20, 24, 3), np.uint8), (192, 160)) for _ in range(2))
    first, second, flow = ground.copy(), ground.copy(), np.zeros((160, 192, 2), np.float32)
    first[40:120, 40:100] = second[40:120, 56:116] = box[:80, :60]
    flow[40:120, 40:100, 0] = 16
    left = Unexplained.of(first, second, flow)
    for marked, columns in ((left.in_first, range(25, 29)), (left.in_second, range(10, 14))):
        assert set(np.nonzero(marked)[1]) == set(columns) and set(np.nonzero(marked)[0]) <= set(range(10, 30))
    points = np.argwhere(~left.in_first)[:, ::-1] * 4 + 2
    matches = cf.Matches(points, points + flow[points[:, 1], points[:, 0]])
    cost = np.full((160, 192), 0.01, np.float32)
    cv2.rectangle(cost, (40, 40), (99, 119), 2.0)
    assert (MotionRecoverer()(first, second, flow, cost, matches) != flow).any(axis=2).mean() < 0.002


def test_a_stream_describes_each_frame_once(ced, monkeypatch):
    frames, described, usual = [waving(degrees)[0] for degrees in (-40, -10, 20, 50)], [], MotionRecoverer.described
    monkeypatch.setattr(MotionRecoverer, "described", lambda stage, frame: described.append(0) or usual(stage, frame))
    pipeline = cf.FlowPipeline.from_preset("fast", ced)
    flows = [result.flow for result in pipeline.stream(frames)]
    assert len(described) == 4 and np.array_equal(flows[0], pipeline(*frames[:2]).flow)
    assert cf.eval.flow(flows[2], masks=(waving(20)[1] > 0, waving(50)[2] > 0)).stray < 0.4


@pytest.mark.parametrize("shape", [(8, 8), (33, 35), (32, 900)])
def test_unrelated_frames_of_any_size_give_a_finite_flow(rng, shape):
    first, second = np.zeros((2, *shape, 3), np.uint8)
    first[:, : shape[1] // 4], second[:, -shape[1] // 4 :] = rng.integers(100, 256, (2, 3))
    nothing = cf.Matches(np.empty((0, 2)), np.empty((0, 2)))
    flow = MotionRecoverer()(first, second, np.zeros((*shape, 2), np.float32), np.ones(shape), nothing)
    assert flow.shape == (*shape, 2) and np.isfinite(flow).all()
