import os
from dataclasses import replace

import numpy as np
import pytest

import crispflow as cf
from crispflow.backbones.sam2 import SAM2
from crispflow.pipelines.segmentation import Hints, Sam2Picker
from crispflow.pipelines.segmentation.hints.hint_scaling import obeying
from crispflow.pipelines.segmentation.score_patches import Patch


@pytest.fixture(scope="module")
def scene():
    """A blue board with a yellow disc on it, and a small red disc beside it: the picture and the three masks."""
    y, x = np.indices((150, 200))
    board, disc = (abs(x - 70) < 45) & (abs(y - 75) < 50), np.hypot(x - 60, y - 60) < 17
    small = np.hypot(x - 165, y - 110) < 8
    colours = np.array([[150, 190, 150], [40, 60, 160], [240, 220, 60], [210, 30, 30]])[1 * board + disc + 3 * small]
    return (colours + np.random.default_rng(0).integers(0, 12, colours.shape)).astype(np.uint8), board, disc, small


@pytest.fixture(scope="module")
def session(ced, scene):
    return cf.SegmentationPipeline(ced).prepare(scene[0])


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_one_click_finds_a_small_object_as_a_single_call_does(ced, scene, session):
    found = session(clicks=[(165, 110)])
    assert iou(found.labels == 1, scene[3]) > 0.8 and ((found.probability > 0.5) == (found.labels == 1)).all()
    assert (found.labels == cf.SegmentationPipeline(ced)(scene[0], clicks=[(165, 110)]).labels).all()


def test_an_image_is_worked_on_once(ced, scene):
    calls = []
    session = cf.SegmentationPipeline(lambda image: calls.append(1) or ced(image)).prepare(scene[0])
    first = session(clicks=[(60, 60)])
    session(box=(20, 20, 120, 130))
    assert (
        len(calls) == 1 and set(first.timings) == {"pick"} and (session(clicks=[(60, 60)]).labels == first.labels).all()
    )


def test_an_ambiguous_click_has_three_nested_readings(scene, session):
    found = session(clicks=[(60, 60)])
    readings = sorted(found.alternatives, key=np.count_nonzero)
    assert len(readings) == 3 and (found.alternatives[0] == found.labels).all()
    assert (readings[0] <= readings[1]).all() and (readings[1] <= readings[2]).all() and readings[0][60, 60]
    assert all(max(iou(reading, truth) for reading in readings) > 0.85 for truth in scene[1:3])
    assert session(clicks=[(60, 60), (90, 100)]).alternatives is None


def test_several_boxes_give_a_mask_each(scene, session):
    found = session(box=[(44, 44, 77, 77), (26, 26, 115, 125), (158, 103, 173, 118)])
    assert all(iou(mask, truth) > 0.85 for mask, truth in zip(found.masks, (scene[2], scene[1], scene[3]), strict=True))
    assert found.labels[[60, 110, 110, 5], [60, 90, 165, 5]].tolist() == [1, 2, 3, 0] and found.scores.shape[0] == 4
    assert session(box=np.empty((0, 4))).masks.shape == (0, 150, 200)


def test_a_click_corrects_the_mask_that_it_starts_from(scene, session):
    _, board, _, small = scene
    assert iou(session(coarse=board | small, clicks=[(165, 110, 0)]).labels == 1, board) > 0.95
    last = session(box=(26, 26, 115, 125))
    grown = session(coarse=last, clicks=[(165, 110)]).labels == 1
    assert iou(grown, board | small) > 0.9 and grown[small].mean() > 0.7


def test_a_large_image_answers_at_full_size(ced, scene):
    image, board = (array.repeat(3, axis=0).repeat(3, axis=1) for array in scene[:2])
    session = cf.SegmentationPipeline(ced, max_size=150).prepare(image)
    found = session(clicks=[(180, 180), (270, 300), (120, 330)])
    assert iou(found.labels == 1, board) > 0.97 and found.probability.shape == board.shape
    assert iou(session(coarse=board, clicks=[(270, 300)]).labels == 1, board) > 0.97
    assert session(clicks=[(180, 180)]).alternatives.shape == (3, 450, 600)


def test_marks_overrule_the_mask_and_the_box():
    hints = Hints.of((4, 6), clicks=[(5, 3), (1, 1, 0)], box=(1, 0, 3, 4))
    mask = obeying(hints, Patch((slice(0, 2), slice(0, 4)), np.ones((2, 4), bool))).dense((4, 6))
    assert np.argwhere(mask).tolist() == [[0, 1], [0, 2], [1, 2], [3, 5]]


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        ({"clicks": [(5, 5), (5.2, 4.9, 0)]}, "x=5, y=5 has one click on the object and one on the background"),
        ({"clicks": [(5, 150)]}, "outside the 200x150"),
        ({"box": (50, 60, 70, 40)}, "lower right"),
        ({"box": [(0, 0, 9, 9), (9, 9, 5, 20)]}, "lower right"),
        ({"box": [(0, 0, 9, 9)] * 2, "clicks": [(5, 5)]}, "for one object, got 2 boxes"),
        ({}, "expected a box"),
        ({"clicks": [(5, 5)], "coarse": np.arange(12).reshape(3, 4)}, "one object's mask"),
    ],
)
def test_bad_hints_are_named(session, hint, message):
    with pytest.raises(cf.InputError, match=message):
        session(**hint)


def test_the_hand_made_picker_has_sessions_too(ced, scene):
    session = cf.SegmentationPipeline.from_preset("voting", ced).prepare(scene[0])
    assert iou(session(box=(26, 26, 115, 125)).labels == 1, scene[1]) > 0.9
    with pytest.raises(cf.InputError, match="cannot start from a mask"):
        session(coarse=scene[1], clicks=[(60, 60)])


def test_sam2_answers_clicks_boxes_and_corrections(ced, scene):
    pytest.importorskip("transformers")
    try:
        SAM2.folder(os.environ.get(SAM2.variable))
    except cf.InputError as error:
        pytest.skip(f"its files are absent: {error}")
    session = cf.SegmentationPipeline.from_preset("sam2", ced).prepare(scene[0])
    clicked, boxed = session(clicks=[(165, 110)]), session(box=(26, 26, 115, 125))
    assert iou(clicked.labels == 1, scene[3]) > 0.85 and clicked.alternatives.shape == (3, 150, 200)
    corrected = session(coarse=boxed, box=(26, 26, 115, 125), clicks=[(60, 60, 0), (90, 100)])
    assert iou(corrected.labels == 1, scene[1] & ~scene[2]) > 0.9


def test_sam2_names_a_folder_that_is_not_there(ced, scene, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setenv("CRISPFLOW_SAM2", "nowhere")
    with pytest.raises(cf.InputError, match="CRISPFLOW_SAM2 is nowhere"):
        replace(cf.SegmentationPipeline(ced), pick=Sam2Picker()).prepare(scene[0])


def test_the_outside_of_a_box_does_not_seep_into_its_object(data, ced):
    item = cf.datasets.coco_mval(data / "COCO_MVal")[2]
    mask = item.annotation().classes == 1
    y, x = np.nonzero(mask)
    found = cf.SegmentationPipeline(ced)(item.image(), box=(x.min(), y.min(), x.max() + 1, y.max() + 1))
    assert iou(found.labels == 1, mask) > 0.7
