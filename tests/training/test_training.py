import math
import os
import subprocess
import sys
import warnings
from contextlib import suppress

import numpy as np
import pytest
import torch
from PIL import Image

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.io.weights import read_weights
from crispflow.ops.outlines import label_boundaries
from crispflow.training.augmentation import Augmentation
from crispflow.training.engine.loop import TrainingTask, fit
from crispflow.training.engine.processes import World
from crispflow.training.losses import IGNORED, EdgeLoss, balanced_cross_entropy
from crispflow.training.optimisation import Optimiser
from crispflow.training.recipes import NetworkRecipe
from crispflow.training.run import read_recipe, train

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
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


def test_one_tiny_crop_is_too_little_for_batch_norm(tmp_path, recipe, refused):
    recipe.write_text(RECIPE.replace("crop = 40", "crop = 8").replace("batch = 2", "batch = 1"))
    assert "raise augmentation.crop" in refused("train", recipe, "-o", tmp_path / "run")


@pytest.mark.parametrize("key", ["[0, 4080]", '"auto"'])
def test_a_recipe_takes_the_range_that_its_warning_names(tmp_path, key):
    grey = np.uint8([[0, 100, 255]] * 3)
    cf.write_edges(tmp_path / "edges/a.png", grey == 100)
    (tmp_path / "images").mkdir()
    Image.fromarray(grey.astype(np.uint16) * 16).save(tmp_path / "images/a.png")
    text = 'data = { images = "images", edges = "edges" }\nnetwork.start = "ced-tiny"\naugmentation.crop = 32\n'
    (path := tmp_path / "deep.toml").write_text(text + "optimiser = { steps = 1, batch = 2 }\n")
    with pytest.warns(UserWarning, match="intensity_range in Python or a recipe"):
        train(path, tmp_path / "faint")
    path.write_text(f"{path.read_text()}intensity_range = {key}")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*faint")
        train(path, tmp_path / "stretched")
    recipe = read_recipe(path)
    np.testing.assert_array_equal(next(recipe.data.examples(recipe.image)).image[..., 0], grey)


def test_two_processes_train_as_one_does(tmp_path, recipe):
    # With batch norm each process would see other statistics, so the norms are frozen.
    text = RECIPE.replace("widths = [8, 8, 8, 8, 8, 8]", 'kind = "hed", backbone = "tiny"')
    recipe.write_text(
        text.replace("steps = 5", 'steps = 2, kind = "sgd", freeze_norms = true, accumulate = ACCUMULATE')
    )
    (tmp_path / "one.toml").write_text(recipe.read_text().replace("ACCUMULATE", "2"))
    recipe.write_text(recipe.read_text().replace("ACCUMULATE", "1"))
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command = ["-m", "crispflow", "train", recipe, "-o", tmp_path / "two", "--device", "cpu", "--precision", "fp32"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, *loopback, *command], check=True, timeout=300, env=os.environ | LOOPBACK)
    train(tmp_path / "one.toml", tmp_path / "one", device="cpu", precision="fp32")
    one, two = (torch.load(tmp_path / name / "checkpoint.pt", weights_only=True) for name in ("one", "two"))
    np.testing.assert_allclose(two["losses"], one["losses"], rtol=1e-4)
    torch.testing.assert_close(two["parts"]["network"], one["parts"]["network"], atol=1e-6, rtol=1e-4)


def test_the_gradient_scale_of_fp16_survives_a_resume(tmp_path):
    def run(folder, stop=None, precision="fp16"):
        def report(done, *_):
            if done == stop:
                raise KeyboardInterrupt

        layer, scales = torch.nn.Conv2d(1, 1, 1), []

        def loss(_):
            output = layer(torch.ones(1, 1, 1, 1)).float().sum()
            output.register_hook(lambda gradient: scales.append(float(gradient)))
            return 8 * output

        task, world = TrainingTask(layer, lambda: None, loss, None), World(place("cpu", precision))
        with suppress(KeyboardInterrupt):
            fit(task, Optimiser(steps=6, batch=1), NetworkRecipe(checkpoint_every=3), tmp_path / folder, world, report)
        return [scale / 8 for scale in scales]

    # The scale halves until 8 times it fits in fp16.
    assert run("killed", stop=3) + run("killed") == [65536, 32768, 16384, 8192, 4096, 4096]
    assert run("mixed", stop=3, precision="fp32") + run("mixed") == [1, 1, 1, 65536, 32768, 16384]


@pytest.mark.parametrize(("size", "message"), [("2", "WORLD_SIZE is 2, but RANK is not set"), ("two", "got 'two'")])
def test_a_stray_world_size_is_named(tmp_path, recipe, refused, monkeypatch, size, message):
    monkeypatch.setenv("WORLD_SIZE", size)
    monkeypatch.delenv("RANK", raising=False)
    assert message in refused("train", recipe, "-o", tmp_path / "run")


def test_a_loss_that_turns_nan_keeps_the_last_checkpoint(tmp_path, recipe, monkeypatch):
    def poison(done, *_):
        if done == 3:
            monkeypatch.setattr(EdgeLoss, "__call__", lambda _, logits, *__: logits.sum() * math.nan)

    with pytest.raises(cf.InputError, match="NaN or infinite at step 4"):
        train(recipe, tmp_path / "run", report=poison)
    assert len(torch.load(tmp_path / "run/checkpoint.pt", weights_only=True)["losses"]) == 2
    assert (tmp_path / "run/curves.png").exists()


@pytest.mark.parametrize("truth", ["edges", "labels", "teacher"])
def test_fine_tuning_on_a_folder_starts_from_our_weights(tmp_path, toy, truth):
    image, mask = toy
    cf.write_image(tmp_path / "images/a.jpg", image)
    cf.write_edges(tmp_path / "edges/a.png", label_boundaries(mask))
    cf.write_labels(tmp_path / "labels/a.png", mask)
    source = 'teacher.weights = "ced-tiny"' if truth == "teacher" else f'data.{truth} = "{truth}"'
    network = 'network = { start = "ced-tiny" }'
    plan = "augmentation.crop = 64\noptimiser = { steps = 2, batch = 2 }"
    (tmp_path / "mine.toml").write_text(f'data.images = "images"\n{source}\n{network}\n{plan}')
    tuned = cf.load_detector(weights=train(tmp_path / "mine.toml", tmp_path / "run"))
    assert 0 < np.abs(tuned(image).strength - cf.load_detector("ced-tiny")(image).strength).mean() < 0.02
