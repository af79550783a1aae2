import os

import numpy as np
import pytest

import crispflow as cf
from crispflow.backbones.sam2 import SAM2
from crispflow.backbones.sam2_grid import Sam2Grid, distinct
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.proposals import LearnedRanker
from crispflow.training.losses import IGNORED, distillation_targets
from crispflow.training.model_labels import painted, segmentations, unlabelled, whole_objects


def boxes(*corners, shape=(100, 160)):
    masks = np.zeros((len(corners), *shape), bool)
    for mask, (x0, y0, x1, y1) in zip(masks, corners, strict=True):
        mask[y0:y1, x0:x1] = True
    return masks


def test_near_copies_of_a_better_mask_are_dropped():
    assert distinct(boxes((0, 0, 40, 40), (0, 0, 40, 36), (0, 0, 40, 20), (0, 1, 40, 20))) == [0, 2]


@pytest.mark.parametrize("gap", [-1, 0, 1])
def test_two_masks_that_nearly_meet_share_one_outline(gap):
    lines = label_boundaries(painted(boxes((0, 0, 80, 100), (80 + gap, 0, 160, 100))))
    assert (lines[2:-2].sum(axis=1) == 1).all()


def test_a_thin_mask_is_no_sliver():
    assert (painted(boxes((0, 0, 160, 100), (50, 10, 51, 90)))[10:90, 50] == 2).all()


def test_larger_masks_get_more_votes():
    levels = segmentations(boxes((10, 10, 60, 60), (80, 10, 100, 30), (120, 10, 126, 16)))
    assert [sum(labels[12, x] > 0 for labels in levels) for x in (30, 90, 123)] == [3, 2, 1]


def test_whole_objects_are_neither_ground_nor_parts():
    objects = whole_objects(boxes((0, 0, 160, 40), (50, 55, 60, 65), (40, 50, 90, 90), (130, 60, 160, 90)))
    assert objects[[10, 60, 80, 70, 95], [10, 55, 80, 150, 5]].tolist() == [-1, 0, 0, 1, -1]


def test_with_no_mask_nothing_is_known():
    none = boxes()
    assert unlabelled(none).all() and (whole_objects(none) == -1).all() and not np.any(segmentations(none))
    assert unlabelled(boxes((0, 0, 80, 100)))[50, [70, 81, 90]].tolist() == [False, False, True]


def test_the_teacher_alone_counts_where_nothing_is_known():
    targets = np.float32([[[1, IGNORED]]] * 3)
    mixed = distillation_targets(targets, np.full((2, 1, 2), 0.2, np.float32), 0.5, complete=True)
    np.testing.assert_allclose(mixed[:, 0], [[1, IGNORED], [0.6, 0.2], [0.6, 0.2]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('data = { images = "a", labeller = "sam" }', "sam2"),
        ('data = { images = "a", labels = "b", labeller = "sam2" }', "takes the place"),
        ('task = "ranker"\nimages = "a"', "images with a labeller"),
        ('task = "picker"\nvoc = "a"\nencoder = "hed"', "unknown encoder"),
    ],
)
def test_a_recipe_that_cannot_be_labelled_says_why(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(cf.InputError, match=cause):
        cf.train(tmp_path / "mine.toml", tmp_path / "run")


def test_photographs_with_no_labels_train_every_task_and_are_labelled_once(tmp_path, toy, monkeypatch):
    pytest.importorskip("transformers")
    try:
        SAM2.folder(os.environ.get(SAM2.variable))
    except cf.InputError as error:
        pytest.skip(f"its files are absent: {error}")
    found, label = [], Sam2Grid.__call__
    monkeypatch.setattr(Sam2Grid, "__call__", lambda sam, image, _: found.append(label(sam, image, 4)) or found[-1])
    cf.write_image(tmp_path / "photos/a.png", toy[0])
    source, short = 'images = "photos"\nlabeller = "sam2"', "optimiser = { steps = 2, batch = 2 }"
    recipes = {
        "edges": f'network.start = "ced-tiny"\naugmentation.crop = 64\n{short}\n[data]\n{source}',
        "ranker": f"{source}\ngrids = [1]\nsteps = 5\nrounds = 1",
    }
    for task, text in recipes.items():
        (tmp_path / f"{task}.toml").write_text(f'task = "{task}"\ncache = "cache"\n{text}')
        weights = cf.train(tmp_path / f"{task}.toml", tmp_path / task, precision="fp32")
    ground, *halves = sorted((found[0] > 0).mean(axis=(1, 2)), reverse=True)
    assert len(found) == 1 and [1 - ground, sum(halves)] == pytest.approx([toy[1].mean()] * 2, abs=0.03)
    ranker = LearnedRanker(weights)
    assert [card["name"] for card in cf.model_cards(ranker)] == ["unnamed", "ced"] and ranker.scaling == "height"
