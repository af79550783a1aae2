import math

import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.io.weights import read_weights
from crispflow.ops.outlines import label_boundaries
from crispflow.training.augmentation import Augmentation
from crispflow.training.losses import IGNORED, EdgeLoss, balanced_cross_entropy
from crispflow.training.run import train

RECIPE = """
checkpoint_every = 2
validate_every = 2
validation = { bsds = "BSR", splits = ["val"] }
data.bsds = "BSR"
network = { widths = [8, 8, 8, 8, 8, 8], pretrained = "none" }
augmentation.crop = 40
optimiser = { steps = 5, batch = 2, warm_up = 1, average = 0.5 }
"""


@pytest.fixture
def recipe(tmp_path, tiny_bsds):
    (tmp_path / "tiny.toml").write_text(RECIPE)
    return tmp_path / "tiny.toml"


def test_balanced_loss_by_hand():
    labels = torch.tensor([1.0, 0, 0, 0, IGNORED])
    expected = (3 / 4 + 3 * 1 / 4) * math.log(2) / 4
    assert balanced_cross_entropy(torch.tensor([0.0, 0, 0, 0, 9]), labels).item() == pytest.approx(expected)


def test_consensus_needs_votes_and_ignores_the_rest():
    lines = np.array([[[1, 1, 0]], [[1, 0, 0]], [[0, 0, 0]]], bool)
    consensus, location, confidence = EdgeLoss(votes=2).targets(lines)[:, 0]
    assert consensus.tolist() == [1, IGNORED, 0]
    np.testing.assert_allclose([location, confidence], [[2 / 3, 1 / 3, 0], [2 / 3] * 3])


def test_augmented_lines_stay_on_the_step(rng):
    labels = np.zeros((60, 60), np.uint16)
    labels[:, 30:] = 1
    augment = Augmentation(crop=40, zoom=1, stretch=1, rotation=0, colour=0, noise=0)
    for _ in range(10):
        view = augment.view(labels.shape, rng)
        crop = augment.photograph(view.image(np.dstack([labels.astype(np.uint8) * 255] * 3)), rng)
        step = np.diff(crop[..., 0] > 0.5, axis=1)
        lines = label_boundaries(labels)
        np.testing.assert_array_equal(view.lines(labels)[:, :-1], step)
        np.testing.assert_array_equal(view.corners(lines)[:, :-1].argmax(axis=1), step.argmax(axis=1))
        assert np.abs(view.lines(lines).argmax(axis=1) - step.argmax(axis=1)).max() <= 1


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, recipe, photo):
    def kill(done, total, remark):
        if done == 3:
            raise KeyboardInterrupt

    whole = train(recipe, tmp_path / "whole", device="cpu")
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "killed", device="cpu", report=kill)
    steps = []
    resumed = train(recipe, tmp_path / "killed", device="cpu", report=lambda done, *_: steps.append(done))
    assert steps == [3, 4, 5] and read_weights(resumed).checksum == read_weights(whole).checksum
    assert cf.load_detector("ced", weights=resumed)(photo[:20, :30]).shape == (20, 30)

    recipe.write_text(RECIPE.replace("steps = 5", "steps = 6"))
    with pytest.raises(cf.InputError, match="other optimiser settings"):
        train(recipe, tmp_path / "killed")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps", "stesp", "did you mean 'optimiser.steps'"),
        ("= 40", '= "40"', "crop to be int"),
        ('"BSR"', '"gone"', "gone"),
    ],
)
def test_bad_recipes_name_the_key(tmp_path, recipe, refused, old, new, message):
    recipe.write_text(RECIPE.replace(old, new))
    assert message in refused("train", recipe, "-o", tmp_path / "run")
