import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.training.engine.processes import World
from crispflow.training.run import TASKS, read_recipe, train

ROOT = Path(__file__).parents[2]


@pytest.fixture
def recipe(tmp_path, tiny_voc):
    """The manual's own recipe, shortened."""
    shutil.copytree(tiny_voc / "JPEGImages", tmp_path / "images")
    shutil.copytree(tiny_voc / "SegmentationClass", tmp_path / "labels")
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/classes.md").read_text(), re.S)[1]
    (tmp_path / "mine.toml").write_text(
        text.replace("steps = 300", "steps = 25\nbatch = 1\nwarm_up = 2\n[augmentation]\ncrop = 96")
    )
    return tmp_path / "mine.toml"


def test_a_folder_and_a_short_recipe_give_a_detector(tmp_path, dinov2, recipe, toy):
    with pytest.warns(UserWarning, match="no mask holds the classes weed"):
        detector = cf.load_detector(weights=train(recipe, tmp_path / "run"))
    edges = detector(toy[0])
    assert edges.class_names == ("crop", "weed")
    assert cf.eval.semantic([edges], [toy[1].astype(np.uint8)], tolerance=0.03).mf > 0.8


@pytest.mark.parametrize(("labels", "cause"), [(np.full((96, 120), 3), "labels 0 to 2"), (np.ones((9, 9), int), "9x9")])
def test_a_bad_mask_stops_the_run_before_its_first_step(tmp_path, recipe, refused, labels, cause):
    cf.write_labels(tmp_path / "labels/1.png", labels)
    message = refused("train", recipe, "-o", tmp_path / "run")
    assert "1.png" in message and cause in message and not (tmp_path / "run").exists()


@pytest.mark.filterwarnings("ignore:no mask holds")
@pytest.mark.parametrize("name", ["sbd", "cityscapes"])
def test_the_papers_recipes_take_steps(request, tmp_path, monkeypatch, toy, name):
    monkeypatch.setenv("CRISPFLOW_DATA", str(request.getfixturevalue("data") if name == "sbd" else tmp_path))
    cf.write_image(tmp_path / "cityscapes/leftImg8bit/train/ulm/ulm_1_leftImg8bit.png", toy[0])
    cf.write_labels(tmp_path / "cityscapes/gtFine/train/ulm/ulm_1_gtFine_labelIds.png", np.where(toy[1], 26, 7))
    recipe = read_recipe(ROOT / f"edges/paper/casenet-{name}.toml")
    short = replace(
        recipe,
        data=replace(recipe.data, split="val" if name == "sbd" else "train"),
        network=replace(recipe.network, pretrained="none"),
        augmentation=replace(recipe.augmentation, crop=48),
        optimiser=replace(recipe.optimiser, steps=2, batch=1, accumulate=1),
    )
    weights = TASKS[recipe.task][1](short, tmp_path / "run", World(place("cpu", "fp32")), lambda *_: None)
    assert len(weights.architecture["classes"]) == (20 if name == "sbd" else 19)
    assert all(np.isfinite(tensor).all() for tensor in weights.tensors.values())


@pytest.mark.parametrize(
    "path", [*ROOT.glob("edges/**/*.toml"), *ROOT.glob("pipelines/**/*.toml")], ids=lambda p: p.stem
)
def test_every_committed_recipe_reads(monkeypatch, path):
    monkeypatch.setenv("CRISPFLOW_DATA", "data")
    monkeypatch.setenv("VGG16_FOLDER", "weights")
    assert read_recipe(path).card.name != "unnamed"
