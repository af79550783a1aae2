import numpy as np
import pytest

import crispflow as cf
from crispflow.io.weights import Weights, write_weights
from crispflow.pipelines.proposals import LearnedRanker, TupleGrouper
from crispflow.training.run import train


@pytest.mark.parametrize("preset", ["scg", "mcg", "accurate"])
def test_an_object_of_two_colours_is_among_the_first(request, ced, toy, preset):
    if preset == "accurate":
        request.getfixturevalue("dinov2")
    image, mask = toy
    found = cf.ProposalPipeline.from_preset(preset, ced)(image).proposals
    assert cf.eval.proposals([found[:5]], [mask]).ji > 0.9 and (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (30, 40)])
def test_flat_and_tiny_images_give_the_whole_image(shape):
    found = cf.ProposalPipeline(None)(np.zeros(shape, np.uint8), edges=np.zeros(shape)).proposals
    assert len(found) == 1 and found.mask(0).all()


def test_the_cache_changes_nothing(tmp_path, toy):
    pipeline = cf.ProposalPipeline(cf.load_detector("sobel"), cache=tmp_path)
    first, second = (pipeline(toy[0]).proposals for _ in range(2))
    np.testing.assert_array_equal(first.members, second.members)
    np.testing.assert_array_equal(first.scores, second.scores)


@pytest.mark.parametrize("preset", ["scg", "mcg"])
def test_a_trained_ranker_can_be_used(tmp_path, tiny_voc, toy, preset):
    recipe = f'task = "ranker"\nvoc = "VOC"\ndetectors = ["sobel"]\npreset = "{preset}"\nsteps = 200\ngrids = [1, 1]'
    (tmp_path / "r.toml").write_text(recipe)
    weights = train(tmp_path / "r.toml", tmp_path / "run")
    stages = {"group": TupleGrouper(weights), "rank": LearnedRanker(weights)}
    image = cf.read_image(tiny_voc / "JPEGImages/1.jpg")
    found = cf.ProposalPipeline.from_preset(preset, cf.load_detector("sobel"), **stages)(image).proposals
    assert cf.eval.proposals([found[:3]], [toy[1]]).ji > 0.85


def test_weights_with_no_backbone_and_no_box_network_still_rank(tmp_path, ced, toy):
    """As version 0.1 wrote them, but on the edges' scale that these tensors learned from."""
    model = LearnedRanker("scg").model
    tensors = {name: tensor for name, tensor in model.tensors.items() if not name.startswith("box.")}
    architecture = {"kind": "ranker", "features": 1, "embedding": False, "scaling": model.architecture["scaling"]}
    write_weights(tmp_path / "old.safetensors", Weights(architecture, tensors, model.card))
    bundled = cf.ProposalPipeline.from_preset("scg", ced)
    old = cf.ProposalPipeline.from_preset("scg", ced, rank=LearnedRanker(tmp_path / "old.safetensors"))
    by_masks, by_old, by_boxes = (own(toy[0]).candidates for own in (bundled, old.for_boxes(), bundled.for_boxes()))
    np.testing.assert_array_equal(by_old.scores, by_masks.scores)
    assert by_boxes.scores[0] != by_masks.scores[0]


def test_quality_on_real_photographs(data, ced):
    items, pipeline = cf.datasets.voc(data / "VOC2007", "val")[:8], cf.ProposalPipeline.from_preset("scg", ced)
    score = cf.eval.proposals([pipeline(item.image()).proposals for item in items], [i.annotation() for i in items])
    assert score.at(100)["ji"] > 0.6 and score.ji > 0.75
