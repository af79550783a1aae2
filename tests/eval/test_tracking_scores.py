import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import crispflow as cf
from crispflow.io.labels import VOC_PALETTE


def square(left, label=1):
    labels = np.zeros((30, 40), np.uint8)
    labels[10:20, left : left + 10] = label
    return labels


def test_j_leaves_out_the_first_and_last_frame():
    empty = square(0, 0)
    masks = [empty, square(10), square(10), square(12), square(15), empty, empty]
    score = cf.eval.tracking(masks, [square(10, 255)] * 7)
    assert score.j == pytest.approx((1 + 1 + 2 / 3 + 1 / 3 + 0) / 5)
    assert score.summary["j_recall"] == pytest.approx(3 / 5)
    assert score.summary["j_decay"] == pytest.approx(1 - 1 / 6)


def test_f_agrees_with_distances_between_boundary_pixels(rng):
    def boundary(mask):
        pixels = np.ndindex(mask.shape)
        return [(y, x) for y, x in pixels if (mask[y : y + 2, x : x + 2] != mask[y, x]).any()]

    mask, truth = (np.kron(rng.random((10, 12)) > 0.6, np.ones((11, 9), bool)) for _ in range(2))
    mask = np.roll(mask, (2, 1), (0, 1))
    # 0.008 of the diagonal of 154 px is rounded up to 2.
    is_near = cdist(boundary(mask), boundary(truth)) <= 2
    precision, recall = is_near.any(axis=1).mean(), is_near.any(axis=0).mean()
    assert cf.eval.tracking([mask] * 3, [truth] * 3).f == pytest.approx(2 * precision * recall / (precision + recall))


def test_each_object_counts_once_and_a_hidden_one_that_is_not_drawn_is_right():
    both = square(0) + square(20, 2)
    truths = {"two": [both, square(0), both], "one": np.stack([square(5)] * 3)}
    score = cf.eval.tracking({"two": iter([both, square(0), both]), "one": np.zeros((3, 30, 40), bool)}, truths)
    assert [(row["name"], row["object"], row["j"], row["f"]) for row in score.per_image] == [
        ("two", 1, 1, 1),
        ("two", 2, 1, 1),
        ("one", 1, 0, 0),
    ]
    assert score.summary["j_and_f"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("masks", "frames", "cause"),
    [
        ([square(0)] * 3, 4, "masks end early"),
        ([square(0)] * 2, 2, "3 frames or more"),
        ([square(0)[:9]] * 3, 3, "sizes differ"),
        ([square(0, 7)] * 3, 3, "the label 7"),
    ],
)
def test_bad_input_is_named(masks, frames, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.eval.tracking(masks, [square(0)] * frames)


@pytest.fixture
def davis(tmp_path):
    root = tmp_path / "DAVIS"
    for clip in ("bear", "camel"):
        for frame in range(4):
            cf.write_labels(root / f"Annotations/480p/{clip}/{frame:05d}.png", square(10), VOC_PALETTE)
            cf.write_image(root / f"JPEGImages/480p/{clip}/{frame:05d}.jpg", square(10, 200))
    for name, text in (
        ("2017/val", "camel\n"),
        ("480p/train", "/JPEGImages/480p/bear/0.jpg /Annotations/480p/bear/0.png"),
    ):
        (root / f"ImageSets/{name}.txt").parent.mkdir(parents=True)
        (root / f"ImageSets/{name}.txt").write_text(text)
    return root


def test_the_reader_takes_both_years_splits_and_a_clips_own_folder(davis):
    def names(*arguments):
        return [clip.name for clip in cf.datasets.davis(*arguments)]

    assert names(davis.parent) == ["bear", "camel"]
    assert names(davis, "val") == names(davis, "2017/val") == names(davis / "JPEGImages/480p/camel") == ["camel"]
    assert names(davis, "train") == ["bear"]
    with pytest.raises(cf.InputError, match="no such split"):
        names(davis, "test")


def test_the_command_pairs_clips_by_name_and_frames_by_name_or_number(davis, tmp_path, run, refused):
    for frame in (1, 2):
        cf.write_labels(tmp_path / f"out/bear/{frame:05d}.png", square(15))
    assert "no masks for the clip camel" in refused("eval", "tracking", tmp_path / "out", davis)
    for frame in range(4):
        cf.write_labels(tmp_path / f"out/camel/frame_{frame:06d}.png", square(10, 255))
    for masks, truth, j in (
        ("out", davis, 2 / 3),
        ("out/bear", davis, 1 / 3),
        ("out/camel", tmp_path / "out/camel", 1),
    ):
        assert json.loads(run("eval", "tracking", tmp_path / masks, truth, "--json").out)["j"] == pytest.approx(j)
    (tmp_path / "out/bear/00002.png").unlink()
    assert "no mask for the frame 00002" in refused("eval", "tracking", tmp_path / "out", davis)


def test_an_object_that_appears_late_counts_from_then_on():
    first, both = square(0), square(0) + square(20, 2)
    truths = [first, first, first, both, both, both, both]
    for masks, j in ((truths, 1), ([first] * 7, 0), ([first, first, both, *truths[3:]], 2 / 3)):
        assert [row["j"] for row in cf.eval.tracking(iter(masks), iter(truths)).per_image] == [1, pytest.approx(j)]
    with pytest.warns(UserWarning, match="object 2 appears too late"):
        assert cf.eval.tracking(truths[:4], truths[:4]).j == 1


def test_255_is_decided_once_for_a_clip():
    truths = [square(0, 255), *[square(0, 255) + square(20)] * 4]
    assert [row["object"] for row in cf.eval.tracking(truths, truths).per_image] == [1]
    assert [row["object"] for row in cf.eval.tracking(truths, truths, void=None).per_image] == [1, 255]
    cells = [np.arange(300).reshape(15, 20)] * 3
    assert len(cf.eval.tracking(cells, cells).per_image) == 299


def write_clip(folder, frames, name="{:05d}", numbers=range(99)):
    for number, frame in zip(numbers, frames, strict=False):
        (cf.write_labels if frame.ndim == 2 else cf.write_image)(folder / f"{name.format(number)}.png", frame)
    return folder


MOVING = [square(4 * step) for step in range(7)]


def test_frames_are_never_scored_one_off(tmp_path, run):
    truth = write_clip(tmp_path / "truth", MOVING, "frame_{:06d}")
    for index, name in enumerate(("frame_{:06d}", "{}", "cam2_{:03d}_mask")):
        assert cf.eval.tracking(write_clip(tmp_path / f"from_0_{index}", MOVING, name), truth).j == 1
        masks = write_clip(tmp_path / f"from_1_{index}", MOVING, name, range(1, 8))
        with pytest.raises(cf.InputError, match=r"no ground truth for the frame .*7.*--in-order"):
            cf.eval.tracking(masks, truth)
        score = cf.eval.tracking(masks, truth, in_order=True)
        assert score.j == 1
        assert json.loads(run("eval", "tracking", masks, truth, "--in-order", "--json").out) == score.to_dict()


def test_ground_truth_on_some_frames_only(tmp_path):
    masks = write_clip(tmp_path / "masks", MOVING)
    truth = write_clip(tmp_path / "truth", MOVING[::2], numbers=range(0, 7, 2))
    with pytest.raises(cf.InputError, match="--sparse"):
        cf.eval.tracking(masks, truth)
    assert cf.eval.tracking(masks, truth, sparse=True).j == 1


def test_another_clip_of_the_same_length_is_refused(davis, tmp_path):
    masks = write_clip(tmp_path / "out/bear", [square(10)] * 4)
    for truth, split in ((davis / "Annotations/480p/camel", None), (davis, "val")):
        with pytest.raises(cf.InputError, match=r"no clip of this name.*--in-order"):
            cf.eval.tracking(masks, truth, split=split)
    assert cf.eval.tracking(masks.rename(tmp_path / "masks"), davis / "Annotations/480p/camel").j == 1


def test_a_colour_is_one_object_in_every_frame_of_both_sides(tmp_path):
    paint = np.uint8([(0, 0, 0), (250, 40, 40), (40, 40, 250)])
    red, both = square(0), square(0) + square(20, 2)
    truths, masks = [both, both, red, both, both], [red, red, red, both, both]
    truth, expected = write_clip(tmp_path / "truth", [paint[each] for each in truths]), (1 + 2 / 3) / 2
    assert cf.eval.tracking(write_clip(tmp_path / "painted", [paint[each] for each in masks]), truth).j == expected
    for number, mask in enumerate(masks):
        cf.write_labels(tmp_path / f"palette/{number}.png", mask, paint)
    assert cf.eval.tracking(tmp_path / "palette", truth).j == expected
    numbered = write_clip(tmp_path / "numbered", masks)
    with pytest.raises(cf.InputError, match="--colours"):
        cf.eval.tracking(numbered, truth)
    (tmp_path / "table.txt").write_text("red:250,40,40\nblue:40,40,250\n")
    assert cf.eval.tracking(numbered, truth, colours=tmp_path / "table.txt").j == expected


def test_the_real_clips_are_read(data):
    clip = cf.datasets.davis(data / "DAVIS")[0]
    assert len(clip.frame_paths) == len(clip.truth_paths)
    assert next(clip.frames()).shape[:2] == next(clip.labels()).shape
