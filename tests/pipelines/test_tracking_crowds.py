"""Many objects, objects and points from any frame, boxes, and the stages."""

import csv
from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest
from PIL import Image

import crispflow as cf
from crispflow.io.tracks import read_points
from crispflow.pipelines.tracking import EncoderFeatures
from crispflow.types.stages import OnDevice

COLOURS = np.uint8([[0, 0, 0], [170, 0, 0], [0, 0, 170]])


def texture(shape, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((*shape, 3)), (0, 0), 1.5)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def two_discs(length=5):
    """Disc 1 moves right from (20, 17) and disc 2 left from (76, 47), by 4 px a frame."""
    (y, x), frames, truths = np.indices((64, 96)), [], []
    for step in range(length):
        frame, labels = texture(x.shape) // 3 + 70, np.zeros(x.shape, np.uint8)
        for label, centre in ((1, (17, 20 + 4 * step)), (2, (47, 76 - 4 * step))):
            disc = np.hypot(y - centre[0], x - centre[1]) < 12
            frame[disc] = (np.roll(texture(x.shape, label), centre, (0, 1)) // 3 + COLOURS[label])[disc]
            labels[disc] = label
        frames.append(frame)
        truths.append(labels)
    return frames, truths


FRAMES, TRUTHS = two_discs()


def ious(found, truth):
    labels = np.unique(truth[truth > 0])
    return [np.sum((found == k) & (truth == k)) / np.sum((found == k) | (truth == k)) for k in labels]


def least_iou(found, truths):
    return min(min(ious(*pair)) for pair in zip(found, truths, strict=True))


@pytest.fixture(scope="module")
def tracker():
    return cf.TrackingPipeline(cf.load_detector("sobel"), describe=None)


@pytest.mark.parametrize(("count", "alike"), [(1, False), (12, False), (200, False), (200, True)])
def test_many_discs_are_tracked_as_one_is(tracker, rng, count, alike):
    y, x = np.indices((240, 480))
    colours = np.full((201, 3), 220, np.uint8) if alike else rng.integers(120, 255, (201, 3), np.uint8)
    places = (rng.permutation(200) + 1)[y // 24 * 20 + x // 24]
    truths = [places * (places <= count) * (np.hypot(x % 24 - 9 - 2 * k, y % 24 - 12) < 7) for k in range(3)]
    frames = [np.where(truth[..., None] > 0, colours[truth], texture(x.shape) // 4 + 20) for truth in truths]
    *_, last = tracker.masks(frames, truths[0])
    assert np.mean(ious(last, truths[-1])) > 0.9 and min(ious(last, truths[-1])) > 0.7


def test_more_objects_than_can_be_tracked_are_refused(tracker):
    with pytest.raises(cf.InputError, match="at most 255 objects, got 300"):
        next(tracker.masks(FRAMES, np.arange(64 * 96).reshape(64, 96) % 301))


@pytest.mark.parametrize("speed", [3, 0.4])
def test_a_pan_carries_labels_that_follow_no_edge(tracker, photo, speed):
    y, x = np.indices(photo.shape[:2])
    labels = ((y // 20 * 13 + x // 20 + 1) * (y % 20 < 16) * (x % 20 < 16) * (x > 19) * (x < 100)).astype(np.uint8)
    moves = [np.float32([[1, 0, -speed * step], [0, 1, 0]]) for step in range(6)]
    frames = [cv2.warpAffine(photo, move, (128, 80), flags=cv2.INTER_CUBIC) for move in moves]
    *_, last = tracker.masks(frames, labels[:80, :128])
    assert np.mean(ious(last, labels[:80, round(5 * speed) :][:, :128])) > 0.92


def test_an_object_smaller_than_a_working_pixel_is_kept(tracker, photo):
    labels = np.zeros(photo.shape[:2], np.uint8)
    labels[40:90, 40:90], labels[160:162, 120:122] = 1, 2
    *_, last = replace(tracker, max_size=50).masks([photo] * 3, labels)
    assert (last[160:162, 120:122] == 2).any() and np.sum(last == 2) < 200


def test_a_mask_of_only_a_new_object_adds_it(tracker):
    found = list(tracker.masks(FRAMES, TRUTHS[0] == 1, corrections={2: TRUTHS[2] * (TRUTHS[2] == 2)}))
    assert not (found[1] == 2).any() and least_iou(found[2:], TRUTHS[2:]) > 0.85


def test_a_correction_that_leaves_an_object_out_says_so(tracker):
    with pytest.warns(UserWarning, match="frame 1 leave out object 2"):
        found = list(tracker.masks(FRAMES[:2], TRUTHS[0], corrections={1: TRUTHS[1] == 1}))
    assert np.array_equal(found[1], TRUTHS[1] == 1)


def test_objects_are_followed_both_ways_from_their_own_frames(tracker):
    second, first = TRUTHS[3] * (TRUTHS[3] == 2), TRUTHS[1] == 1
    assert least_iou(tracker.masks(iter(FRAMES), second, start=3, corrections={1: first}), TRUTHS) > 0.85


def test_going_back_equals_tracking_the_reversed_clip(tracker):
    backward = list(tracker.masks(FRAMES, TRUTHS[4], start=4, edges=map(tracker.detector, FRAMES)))
    assert np.array_equal(backward[::-1], list(tracker.masks(FRAMES[::-1], TRUTHS[4])))


def test_each_point_is_followed_both_ways_from_its_own_frame(tracker):
    steps = list(tracker.points(iter(FRAMES), [(20, 17), (68, 47), (36, 17)], start=[0, 2, 4]))
    expected = [[(20 + 4 * k, 17), (76 - 4 * k, 47), (20 + 4 * k, 17)] for k in range(5)]
    assert np.array([step.positions for step in steps]) == pytest.approx(np.array(expected), abs=0.5)
    assert all(step.visible.all() for step in steps)


def test_boxes_and_clicks_prepare_their_frame_once(tracker):
    seen = []
    counting = replace(tracker, detector=lambda image: seen.append(image) or tracker.detector(image))
    found = list(counting.masks(FRAMES[:3], box=[(12, 5, 37, 30), (60, 35, 85, 60)], start=1))
    assert least_iou(found, TRUTHS[:3]) > 0.75 and len(seen) == 3
    *_, last = tracker.masks(FRAMES[:2], clicks=[(20, 17)])
    assert ious(last, TRUTHS[1])[0] > 0.75


def test_the_device_reaches_a_users_stage_unless_it_has_its_own(tracker):
    pytest.importorskip("torch")
    used = []

    @dataclass(frozen=True)
    class Segmenter(OnDevice):
        device: str = "auto"

        def __call__(self, image, **hints):
            used.append(self.device)
            return TRUTHS[0]

    for stage in (Segmenter(), Segmenter("cuda:7")):
        replace(tracker, segment=stage, device="cpu").masks(FRAMES, box=(8, 5, 33, 30))
    assert used == ["cpu", "cuda:7"]


def test_each_default_stage_gives_the_same_inside_a_lambda(tracker):
    pytest.importorskip("torch")

    def results(pipeline):
        # The first point leaves the frame, so that it is matched again.
        points = [step.positions for step in pipeline.points([frame[:, :32] for frame in FRAMES], [(27, 17), (9, 50)])]
        return list(pipeline.masks(FRAMES[:3], box=(8, 5, 33, 30))), points

    def wrapped(name):
        return lambda *inputs, **keywords: called.add(name) or getattr(plain, name)(*inputs, **keywords)

    plain, names, called = (
        replace(tracker, describe=EncoderFeatures()),
        {"flow", "describe", "rematch", "segment"},
        set(),
    )
    np.testing.assert_equal(results(replace(plain, **{name: wrapped(name) for name in names})), results(plain))
    assert called == names


def test_the_cache_keeps_the_flow_for_another_mask(tracker, tmp_path, monkeypatch):
    cached, expected = replace(tracker, cache=tmp_path), list(tracker.masks(FRAMES[:3], TRUTHS[0]))
    list(cached.masks(FRAMES[:3], TRUTHS[0] == 1))
    monkeypatch.setattr(cf.FlowPipeline, "__call__", lambda *_, **__: pytest.fail("the flow was found again"))
    assert np.array_equal(list(cached.masks(FRAMES[:3], TRUTHS[0])), expected)


def test_map_gives_what_single_calls_give(tracker):
    clips = [FRAMES[:2], {"frames": FRAMES[2:4], "labels": TRUTHS[2]}]
    expected = [list(tracker.masks(FRAMES[k : k + 2], TRUTHS[k])) for k in (0, 2)]
    assert np.array_equal([list(masks) for masks in tracker.map(clips, labels=TRUTHS[0])], expected)
    ((_, last),) = tracker.map([FRAMES[:2]], points=[(20, 17)])
    assert last.positions[0] == pytest.approx([24, 17], abs=0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tracker: tracker.masks(FRAMES), "one thing to track"),
        (lambda tracker: tracker.masks(FRAMES, TRUTHS[0], box=(1, 1, 9, 9)), "one thing to track"),
        (lambda tracker: tracker.masks(FRAMES, TRUTHS[0], start=5), "ends at frame 4"),
        (lambda tracker: tracker.masks(FRAMES, TRUTHS[0], start=-1), "index from 0"),
        (lambda tracker: tracker.points(FRAMES, [(1, 1)], start=0.5), "index from 0"),
        (lambda tracker: tracker.points(FRAMES, [(1, 1)], start=[0, 1]), "one for each of the 1 points"),
    ],
)
def test_bad_starts_and_hints_are_named(tracker, call, cause):
    with pytest.raises(cf.InputError, match=cause):
        call(tracker)


@pytest.fixture
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for index, frame in enumerate(FRAMES):
        cf.write_image(f"clip/{index}.png", frame)
    cf.write_labels("mask.png", TRUTHS[2])
    return tmp_path


def test_python_and_the_command_write_the_same_masks(clip, run):
    options = "-d", "sobel", "--mask", "mask.png", "--start", 2, "--frames", "1:4"
    assert run("track", "clip", "-o", "command", *options).code == 0
    pipeline = cf.TrackingPipeline(cf.load_detector("sobel"))
    assert cf.runs.track(cf.read_frames("clip")[1:4], "python", pipeline, mask="mask.png", start=2) == 3
    command, python = ([cf.read_labels(f"{name}/{k}.png") for k in (1, 2, 3)] for name in ("command", "python"))
    assert np.array_equal(command, python) and least_iou(python, TRUTHS[1:4]) > 0.85


def test_a_folder_never_mixes_two_runs(clip, tracker):
    frames = cf.read_frames("clip")[2:]
    for _ in range(2):
        cf.runs.track(frames, "out", tracker, mask="mask.png")
    with pytest.raises(cf.InputError, match="earlier run"):
        cf.runs.track(frames[:1], "out", tracker, mask="mask.png")
    cf.runs.track(frames[:1], "out", tracker, mask="mask.png", overwrite=True)
    assert [path.name for path in (clip / "out").glob("*.png")] == ["2.png"]
    (clip / "theirs.csv").write_text("kept")
    with pytest.raises(cf.InputError, match="did not write this"):
        cf.runs.track(frames, "theirs.csv", tracker, points=[(20, 17)])
    assert (clip / "theirs.csv").read_text() == "kept"


def test_painted_objects_keep_their_colours_from_mask_to_mask(clip, tracker):
    paint = np.uint8([[255, 255, 255], [250, 40, 40], [40, 40, 250]])
    Image.fromarray(paint[TRUTHS[0] * (TRUTHS[0] == 1)]).save("red.png")
    Image.fromarray(paint[TRUTHS[1]]).save("both.png")
    cf.runs.track(cf.read_frames("clip")[:3], "out", tracker, mask="red.png", correct={1: "both.png"})
    last = Image.open("out/2.png")
    assert least_iou([np.array(last)], TRUTHS[2:3]) > 0.85
    assert np.array(last.convert("RGB"))[[17, 47], [28, 68]].tolist() == paint[1:].tolist()


def test_a_table_gives_each_points_frame_in_the_whole_clip(clip, tracker):
    (clip / "points.csv").write_text("t,x,y\n3,32,17\n")
    cf.runs.track(cf.read_frames("clip")[2:], "tracks.csv", tracker, points=["points.csv", (68, 47)])
    rows = np.array(list(csv.reader((clip / "tracks.csv").read_text().splitlines()))[1:], float)
    expected = [row for k in (2, 3, 4) for row in ([k, 0, 20 + 4 * k, 17, 1], [k, 1, 76 - 4 * k, 47, 1])]
    assert rows == pytest.approx(np.array(expected), abs=0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,x,y\n0.04,1,2", "whole numbers"),
        ("frame,point,x,y\n0,0,1,2\n1,0,2,2", "a point in several frames"),
        ("X,Y,Slice\n1,2,1\n2,2,4", "several times"),
    ],
)
def test_a_table_whose_frames_are_unclear_is_refused(tmp_path, text, cause):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(cf.InputError, match=cause):
        read_points(tmp_path / "points.csv")
