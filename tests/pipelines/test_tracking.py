import csv
import gc
import tracemalloc
from itertools import cycle, islice

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data as samples

import crispflow as cf
from crispflow.comparison import Dataset, Item
from crispflow.io.tracks import read_points

SHAPE = (80, 128)
WALL, FACE = samples.coffee()[100:340:3, 100:484:3], samples.astronaut()[60:180:4, 160:280:4]
SKY = samples.rocket()[::6, ::5][20:44, 40:64]
STRANGER = np.dstack([samples.grass()[:80, :128]] * 3)


def scene(left, pole=0):
    """A 30 px square at x = ``left``, label 7, behind a pole from x = 48; and a still square, label 3."""
    frame, labels = WALL.copy(), np.zeros(SHAPE, np.uint8)
    frame[8:38, left : left + 30], labels[8:38, left : left + 30] = FACE, 7
    frame[50:74, 10:34], labels[50:74, 10:34] = SKY, 3
    frame[:, 48 : 48 + pole], labels[:, 48 : 48 + pole] = STRANGER[:, :pole], 0
    return frame, labels


def clip(lefts, pole=0):
    return tuple(zip(*(scene(left, pole) for left in lefts), strict=True))


def iou(found, truth, label):
    return np.sum((found == label) & (truth == label)) / np.sum((found == label) | (truth == label))


@pytest.fixture(scope="module")
def tracker(ced):
    return cf.TrackingPipeline(ced, device="cpu")


def test_masks_keep_their_labels_and_leave_no_smear(tracker):
    frames, truths = clip(range(4, 40, 6))
    found = list(tracker.masks(iter(frames), truths[0]))
    assert len(found) == len(frames) and found[-1].dtype == np.uint8
    assert np.array_equal(found[0], truths[0])
    assert min(iou(found[-1], truths[-1], label) for label in (3, 7)) > 0.9


def test_an_object_and_its_points_come_back_after_being_hidden(tracker):
    frames, truths = clip(range(10, 97, 7), pole=38)
    found = list(tracker.masks(frames, truths[0]))
    assert not (truths[6] == 7).any() and np.sum(found[6] == 7) < 30
    assert iou(found[-1], truths[-1], 7) > 0.8
    steps = list(tracker.points(frames, [(25, 22), (20, 60)]))
    assert steps[6].visible.tolist() == [False, True] and steps[-1].visible.all()
    assert steps[-1].positions == pytest.approx(np.array([(109, 22), (20, 60)]), abs=0.5)


def test_points_do_not_drift_with_a_biased_flow_and_vanish_at_the_border(photo):
    frames = [photo[40:120, 60 + 2 * step : 188 + 2 * step] for step in range(12)]
    directions = cycle([-1, 1])

    def biased(first, second):
        return np.full((*SHAPE, 2), next(directions) * np.array([2.2, 0.2]))

    tracker = cf.TrackingPipeline(cf.load_detector("sobel"), flow=biased, rematch=None)
    *_, last = tracker.points(frames, np.array([[[50.5, 12]], [[64, 30.25]], [[8, 40]]]))
    assert last.positions[:2] == pytest.approx(np.array([(28.5, 12), (42, 30.25)]), abs=0.1)
    assert last.visible.tolist() == [True, True, False]


def test_results_return_at_full_size(ced):
    frames, truths = ([each.repeat(2, 0).repeat(2, 1) for each in part] for part in clip([4, 9, 14]))
    tracker = cf.TrackingPipeline(ced, max_size=128)
    assert iou(list(tracker.masks(frames, truths[0]))[-1], truths[-1], 7) > 0.9
    assert list(tracker.points(frames, [40, 44]))[-1].positions[0] == pytest.approx([60, 44], abs=0.3)


def test_a_correction_made_in_the_loop_brings_in_a_new_object(tracker):
    frames, truths = clip(range(4, 24, 5))
    corrections, found = {}, []
    for index, labels in enumerate(tracker.masks(frames, truths[0] * (truths[0] == 7), corrections=corrections)):
        found.append(labels)
        if index == 1:
            corrections[index] = truths[index]
    assert not (found[1] == 3).any()
    assert min(iou(found[-1], truths[-1], label) for label in (3, 7)) > 0.9


@pytest.mark.filterwarnings("ignore:.* matches")
def test_a_scene_cut_loses_all_until_the_scene_returns(tracker):
    (first, last), truths = clip([4, 10])
    frames = [first, STRANGER, STRANGER, last]
    with pytest.warns(UserWarning, match="scene cut at frame 1"):
        found = list(tracker.masks(frames, truths[0]))
    assert not found[1].any() and not found[2].any() and iou(found[3], truths[1], 7) > 0.9
    with pytest.warns(UserWarning, match="scene cut at frame 1"):
        steps = list(tracker.points(frames, [(20, 22)]))
    assert [step.visible[0] for step in steps] == [True, False, False, True]
    assert steps[2].positions.tolist() == [[20, 22]]


@pytest.mark.filterwarnings("ignore:.* matches", "error:a scene cut")
def test_noise_and_flicker_on_a_plain_background_are_no_cut(tracker, rng):
    y, x = np.indices(SHAPE)
    discs = [np.hypot(x - 40 - 3 * step, y - 40) < 14 for step in range(3)]
    shades = [60 + 12 * (step % 2) + 60 * disc for step, disc in enumerate(discs)]
    frames = [(shade + rng.normal(0, 20, SHAPE)).clip(0, 255).astype(np.uint8) for shade in shades]
    assert iou(list(tracker.masks(frames, discs[0]))[-1], discs[-1], 1) > 0.8


@pytest.mark.filterwarnings("ignore:.* matches")
@pytest.mark.parametrize("shape", [(1, 1), (5, 37)])
def test_blank_and_tiny_frames_keep_their_place(tracker, shape):
    frames = np.zeros((2, *shape, 3), np.uint8)
    assert list(tracker.masks(frames, np.ones(shape, bool)))[-1].all()
    assert list(tracker.points(frames, [(0, 0)]))[-1].positions.tolist() == [[0, 0]]


def test_memory_does_not_grow_with_the_clip():
    frame, labels = (part[:40, :40] for part in scene(4))
    tracker = cf.TrackingPipeline(None, flow=lambda *_: np.zeros((40, 40, 2)), describe=None)
    masks = tracker.masks(cycle([frame]), labels, edges=cycle([cf.load_detector("sobel")(frame)]))
    tracemalloc.start()
    held = []
    for count in (35, 60):
        assert all(iou(found, labels, 7) > 0.8 for found in islice(masks, count))
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 10 * frame.nbytes


def test_accurate_tracks_by_dinov2(ced, dinov2):
    frames, truths = clip(range(4, 40, 6))
    found = list(cf.TrackingPipeline.from_preset("accurate", ced).masks(frames, truths[0]))
    assert min(iou(found[-1], truths[-1], label) for label in (3, 7)) > 0.9


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda tracker, frames, labels: tracker.masks(frames, labels[:50]), "the mask is 128x50"),
        (lambda tracker, frames, labels: tracker.masks(frames, 0 * labels), "the mask is empty"),
        (lambda tracker, frames, labels: tracker.masks([], labels), "at least one frame"),
        (lambda tracker, frames, labels: tracker.masks("a.mp4", labels), "read_frames"),
        (lambda tracker, frames, labels: tracker.masks(frames, labels, corrections={1: labels[:9]}), "of frame 1"),
        (lambda tracker, frames, labels: tracker.points(frames, [(5, 80)]), r"\(5, 80\) lies outside"),
        (lambda tracker, frames, labels: tracker.points(frames, [(np.nan, 3)]), "outside"),
        (lambda tracker, frames, labels: tracker.points(frames, []), "one or more points"),
        (lambda tracker, frames, labels: list(tracker.points([frames[0], frames[1][:9]], [1, 1])), "frame 1 is 128x9"),
        (lambda tracker, frames, labels: list(tracker.points(frames, [1, 1], edges=[labels])), "run out"),
    ],
)
@pytest.mark.filterwarnings("ignore:the map")
def test_bad_input_is_named(tracker, call, cause):
    frames, truths = clip([4, 8])
    with pytest.raises(cf.InputError, match=cause):
        call(tracker, frames, truths[0])


def test_a_real_clip_is_followed(tracker, data):
    (horse,) = cf.datasets.davis(data / "DAVIS/JPEGImages/480p/horsejump-high")
    frames, truths = ([each[::2, ::2] for each in islice(part, 0, 10, 3)] for part in (horse.frames(), horse.labels()))
    assert cf.eval.tracking(tracker.masks(frames, truths[0]), truths).j > 0.78


def test_detectors_are_compared_on_clips():
    frames, truths = clip([4, 8, 12])
    clips = Dataset("clips", [Item("square", frames, {"tracks": truths})])
    report = cf.compare(["sobel"], datasets=[clips], tasks=["tracking"])
    assert report.figure("true boundaries", "j")["value"] > 0.9


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames, truths = clip([4, 8, 12, 16])
    for index, frame in enumerate(frames):
        cf.write_image(f"clip/{index:05d}.png", frame)
    cf.write_labels("mask.png", 255 * (truths[0] == 7).astype(np.uint8))
    return frames, truths


def test_the_command_writes_palette_masks_and_a_video(files, run):
    _, truths = files
    cf.write_labels("fixed.png", truths[3] == 3)
    options = "--frames", "0::1", "--correct", "3=fixed.png", "--picture", "a.mp4"
    assert run("track", "clip", "-o", "out", "--mask", "mask.png", *options).code == 0
    assert Image.open("out/00002.png").mode == "P"
    assert iou(7 * cf.read_labels("out/00002.png"), truths[2], 7) > 0.9
    assert np.array_equal(cf.read_labels("out/00003.png"), truths[3] == 3)
    assert len(cf.read_frames("a.mp4")) == 4


def test_each_box_is_an_object(files, run):
    boxes = "--box", "4,8,34,38", "--box", "10,50,34,74"
    assert run("track", "clip", "-o", "out", *boxes, "--frames", ":2").code == 0
    assert cf.read_labels("out/00001.png")[[22, 62, 70], [22, 22, 100]].tolist() == [1, 2, 0]


def test_a_damaged_video_keeps_the_tracks_that_were_written(files, tmp_path, refused):
    cf.write_video("clip.avi", files[0], fps=25)
    with av.open("clip.avi") as container:
        last = [packet.pos for packet in container.demux() if packet.size][-1]
    (tmp_path / "cut.avi").write_bytes((tmp_path / "clip.avi").read_bytes()[: last + 50])
    (tmp_path / "points.csv").write_text("y,x\n22,20\n")
    options = "--points", "points.csv", "--points", "20,60", "--picture", "a.mp4", "--frames", "1:"
    assert "2 frames were written" in refused("track", "cut.avi", "-o", "tracks.csv", *options)
    header, *rows = csv.reader((tmp_path / "tracks.csv").read_text().splitlines())
    assert header == ["frame", "point", "x", "y", "visible"]
    expected = [[1, 0, 20, 22, 1], [1, 1, 20, 60, 1], [2, 0, 24, 22, 1], [2, 1, 20, 60, 1]]
    assert np.array(rows, float) == pytest.approx(np.array(expected), abs=0.3)
    assert len(cf.read_frames("a.mp4")) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out", "one thing to track"),
        ("-o out.png --mask mask.png", "name a folder"),
        ("-o clip --mask mask.png", "would be overwritten"),
        ("-o out --mask mask.png --correct 9=mask.png", "frame 9 is not one"),
        ("-o out --points 500,3", "outside the 128x80 frame"),
        ("-o out --points none.csv", "no such file"),
    ],
)
def test_the_command_refuses_before_it_writes(files, tmp_path, refused, options, cause):
    assert cause in refused("track", "clip", "-d", "sobel", *options.split())
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n3 4\n",
        "\ufeffid,Y,X\r\n7,2,1.5\r\n\r\n8,4,3\r\n",
        "# two\n1.5, 2\n3, 4",
        "Clip 3\nx;y\n1,5;2\n3;4",
        "name,x,y\nleft\tear,1.5,2\ntail,3,4",
        "x\ty\n1,5\t2\n3\t4",
    ],
)
def test_points_are_read_as_people_write_them(tmp_path, text):
    (tmp_path / "points.txt").write_bytes(text.encode())
    assert read_points(tmp_path / "points.txt")[0].tolist() == [[1.5, 2], [3, 4]]


def test_a_mistyped_point_is_not_skipped(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\nn/a,2\n3,4\n")
    with pytest.raises(cf.InputError, match="line 2"):
        read_points(tmp_path / "points.csv")
