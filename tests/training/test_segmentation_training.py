import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.segmentation import LearnedPicker, LearnedRefiner
from crispflow.training.examples.coarse_masks import spoiled
from crispflow.training.examples.linear_probes import cross_fitted, few_shot_scores
from crispflow.training.examples.refiner_examples import RefinerExample, real_crop
from crispflow.training.examples.simulated_hints import box_round, next_click
from crispflow.training.object_data import ObjectsRecipe
from crispflow.training.run import train


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_trained_refiner_beats_enlargement(tmp_path, tiny_bsds, tiny_voc, toy):
    (tmp_path / "r.toml").write_text(
        'task = "refiner"\ndetectors = ["sobel"]\nwidths = [4, 4, 4, 4]\ncrop = 48\nreal = 0\n'
        'data = { bsds = "BSR", voc = "VOC" }\noptimiser = { steps = 20, batch = 2, warm_up = 1, average = 0 }'
    )
    refiner, (image, mask) = LearnedRefiner(train(tmp_path / "r.toml", tmp_path / "run", device="cpu")), toy
    segment = cf.SegmentationPipeline(cf.load_detector("sobel"), refine=refiner)
    refined, enlarged = (segment(image, coarse=mask[6::12, 6::12], reach=reach).labels == 1 for reach in (None, 0))
    assert iou(refined, mask) > iou(enlarged, mask) + 0.02 and refiner.model.tensors["stem.weight"].dtype == np.float16


def test_a_trained_picker_finds_its_kind_of_object(tmp_path, tiny_voc, toy, run):
    (tmp_path / "p.toml").write_text(
        'task = "picker"\nvoc = "VOC"\ndetectors = ["sobel"]\ngrids = [1, 1]\nplain = 2\nsteps = 90'
    )
    weights = train(tmp_path / "p.toml", tmp_path / "run", device="cpu")
    segment = cf.SegmentationPipeline(cf.load_detector("sobel"), pick=LearnedPicker(weights))
    assert iou(segment(toy[0], clicks=[(50, 48)]).labels == 1, toy[1]) > 0.9


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ('task = "refiner"\ndata.voc = "VOC"\ncrop = 40', "multiples of 16"),
        ('task = "refiner"\ndata.images = "VOC/JPEGImages"', "needs regions"),
        ('task = "picker"\nvoc = "VOC"\ngrids = [0]', "grids from 1"),
    ],
)
def test_bad_recipes_are_named(tmp_path, tiny_voc, recipe, message):
    (tmp_path / "r.toml").write_text(recipe)
    with pytest.raises(cf.InputError, match=message):
        train(tmp_path / "r.toml", tmp_path / "run")


def test_mirrored_and_turned_crops_keep_image_edges_and_scores_together(rng):
    labels = np.zeros((32, 48), np.uint8)
    labels[8:16, 8:32] = 1
    scores = np.float32([labels == 0, labels == 1])
    example = RefinerExample(np.dstack([200 * labels] * 3), labels, scores, np.float32(label_boundaries(labels)))
    for _ in range(12):
        inputs, mask = real_crop(example, 48, rng)
        assert ((inputs.channels[..., 0] > 0) == mask).all()
        # Each side of a straight outline gets half of its edge.
        across = np.diff(1 * mask, axis=0) != 0
        above, below = inputs.channels[:-1, :, 8][across], inputs.channels[1:, :, 8][across]
        assert np.median(above) == np.median(below) == 1


def test_spoiled_masks_are_probabilities_that_resemble_the_mask(rng, toy):
    mask = toy[1][:, 12:108]
    planes = [spoiled(mask, toy[0][:, 12:108], np.float32(label_boundaries(mask)), rng) for _ in range(60)]
    assert all(plane.dtype == np.float32 and 0 <= plane.min() <= plane.max() <= 1.0001 for plane in planes)
    assert abs(np.median([plane.mean() for plane in planes]) - mask.mean()) < 0.02 and len(set(map(len, planes))) > 10


def test_linear_heads_tell_separable_tokens_apart(rng):
    labels = [rng.integers(0, 3, (6, 8)).astype(np.uint8) for _ in range(3)]
    grids = [np.float32(4 * np.eye(5)[own]) for own in labels]
    assert (cross_fitted(grids, labels, 3)[0].argmax(axis=0) == labels[0]).all()
    assert (few_shot_scores(grids[0], labels[0], rng).argmax(axis=0) == labels[0]).all()


def test_a_mosaic_numbers_each_tiles_object(tiny_voc, rng):
    ((image, objects),) = ObjectsRecipe(voc=tiny_voc, grids=(2,)).pictures(None, rng)
    assert objects[[120, 120, 360, 360], [160, 480, 160, 480]].tolist() == [0, 1, 2, 3]
    assert iou(image[..., 1] < 140, objects >= 0) > 0.95


def test_a_simulated_click_is_in_the_middle_of_the_largest_error():
    truth, found, known = np.zeros((9, 20), bool), np.zeros((9, 20), bool), np.ones((9, 20), bool)
    truth[1:4, 1:4], found[2:7, 10:15] = True, True
    assert next_click(truth, found, known) == (12, 4, 0) and next_click(truth, found, ~found) == (2, 2, 1)
    assert next_click(truth, truth, known) is None and box_round(truth).tolist() == [1, 1, 4, 4]
