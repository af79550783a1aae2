"""Weights that call themselves open have seen nothing that is restricted, directly or through other weights."""

import json
import tomllib
from pathlib import Path

import pytest

import crispflow as cf
from crispflow.io.weights import read_weights
from crispflow.pipelines.segmentation import LearnedPicker, SegmentationPipeline
from crispflow.training.recipes import with_defaults
from crispflow.training.run import read_recipe

ROOT = Path(__file__).parents[1]
RECIPES = {path.stem: path for folder in ("edges", "pipelines") for path in (ROOT / folder).rglob("*.toml")}
BUNDLED = {path.stem: read_weights(path) for path in (ROOT / "crispflow").rglob("*.safetensors")}
OPEN = [name for name, weights in BUNDLED.items() if weights.card["terms"].startswith("open")]
DATA_KEYS = ("bsds", "voc", "coco", "sbd", "cityscapes", "images", "edges", "labels")
WEIGHTS_KEYS = ("start", "weights", "detector", "detectors", "lines", "encoder", "pretrained")
UNRESTRICTED = ("none", "sobel", "canny", "timm/resnet18.a1_in1k")


@pytest.fixture(autouse=True)
def data_variable(monkeypatch):
    monkeypatch.setenv("CRISPFLOW_DATA", "data")


def entries(table):
    for key, value in table.items():
        if isinstance(value, dict):
            yield from entries(value)
        else:
            yield from ((key, each) for each in (value if isinstance(value, list) else [value]) if each is not None)


def restricted(name):
    """What is not open among a recipe's data and weights, with their defaults, and among theirs in turn."""
    stated = tomllib.loads(RECIPES[name].read_text())
    found = {text for key, text in entries(stated) if key in DATA_KEYS} - {"$CRISPFLOW_DATA/open_photos/images"}
    recipe = read_recipe(RECIPES[name])
    sources = [source for key, source in entries(recipe.settings) if key in WEIGHTS_KEYS]
    if recipe.task == "picker":
        sources += [
            card["name"] for card in cf.model_cards(SegmentationPipeline.from_preset(recipe.preset, None).propose)
        ]
    for source in sources:
        if source not in UNRESTRICTED:
            stem = source.removesuffix(".safetensors")
            found |= restricted(stem) if stem in RECIPES else {source}
    return found


@pytest.mark.parametrize("name", OPEN)
def test_open_weights_come_from_their_recipe_and_it_reads_nothing_restricted(name):
    card, recipe = BUNDLED[name].card, read_recipe(RECIPES[name])
    stored = with_defaults(card.get("detail_recipe", card["recipe"]), recipe)
    settings = json.loads(json.dumps(recipe.settings))
    assert {**stored, "checksums": None} == {**settings, "checksums": None} and restricted(name) == set()


def test_the_check_finds_restricted_data_behind_other_weights():
    assert {"$CRISPFLOW_DATA/BSDS500", "$CRISPFLOW_DATA/VOC2007"} <= restricted("picker")


def test_ced_open_and_the_open_presets_make_a_whole_run_open():
    detector = cf.load_detector("ced-open", max_size=512)
    pipelines = [kind.from_preset("open", detector) for kind in (cf.ProposalPipeline, cf.SegmentationPipeline)]
    pipelines += [cf.FlowPipeline.from_preset(name, detector) for name in ("default", "fast", "accurate", "epicflow")]
    pipelines += [cf.TrackingPipeline.from_preset(name, detector) for name in ("default", "accurate")]
    for pipeline in pipelines:
        cards = cf.model_cards(pipeline)
        assert cards[0]["name"] == "ced-open" and all(card["terms"].startswith("open") for card in cards)


def test_cards_name_every_file_in_use():
    def names(stage):
        return {card["name"] for card in cf.model_cards(stage)}

    stages = {"refiner", "snapper", "scg", "picker", "ced"}
    assert names(cf.SegmentationPipeline(cf.load_detector("sobel+hed"))) == {"hed", *stages}
    assert names(cf.ProposalPipeline.from_preset("accurate", None)) == {"accurate", "facebook/dinov2-small"}
    assert names(cf.FlowPipeline.from_preset("accurate", None)) == {
        "flow",
        "recovery",
        "ced-open",
        "facebook/dinov2-small",
    }
    assert names(cf.FlowPipeline.from_preset("epicflow", None)) == set()
    assert names(cf.SegmentationPipeline(None).objects) == names(cf.SegmentationPipeline(None))
    with pytest.raises(cf.InputError, match="load it first"):
        cf.model_cards("ced")
    assert names(LearnedPicker()) == {"picker", "ced"}


def test_the_list_shows_each_presets_weights_and_their_terms(run):
    rows = [line.split(None, 2) for line in run("list").out.splitlines()]
    assert ["propose", "open", "mcg-open, ced-open"] in rows
    assert {row[1] for row in rows if row[:1] == ["mcg-open"]} == {"open:"}
