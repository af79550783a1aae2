import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.filters import blur
from crispflow.ops.outlines import label_boundaries


@pytest.fixture(scope="module")
def segment(ced):
    return cf.SegmentationPipeline(ced)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_regions_by_count_and_by_level(segment, toy):
    assert len(np.unique(segment(toy[0], regions=3).labels)) == 3
    assert segment(toy[0], level=1).labels.max() == 0


@pytest.mark.parametrize("preset", ["default", "propagation", "voting"])
def test_blocky_labels_snap_to_the_edges_and_keep_their_values(toy, preset):
    image, mask = toy
    coarse, edges = np.where(mask, 255, 7).astype(np.uint8)[6::12, 6::12], blur(np.float32(label_boundaries(mask)), 0.6)
    labels = cf.SegmentationPipeline.from_preset(preset, None)(image, edges=edges, coarse=coarse).labels
    assert set(np.unique(labels)) == {7, 255}
    assert iou(labels == 255, mask) > 0.97 > iou(np.kron(coarse == 255, np.ones((12, 12), bool)), mask)


def test_probabilities_logits_and_a_single_channel_agree(segment, toy):
    image, mask = toy
    inside = 0.1 + 0.8 * mask[4::8, 4::8]
    both = np.stack([1 - inside, inside])
    first, *others = (segment(image, coarse=scores).labels for scores in (both, np.log(both), both[1:]))
    assert iou(first == 1, mask) > 0.9 and all((first != other).mean() < 1e-3 for other in others)


@pytest.mark.parametrize("hint", [{"box": (28, 18, 95, 80)}, {"clicks": [(45, 48), (75, 48), (10, 10, 0)]}])
def test_hints_cut_out_the_object(segment, toy, hint):
    assert iou(segment(toy[0], **hint).labels == 1, toy[1]) > 0.9


def test_a_background_scribble_removes_a_part(segment, toy):
    scribbles = np.zeros(toy[1].shape, np.uint8)
    scribbles[40:56, 45], scribbles[40:56, 75] = 1, 2
    assert iou(segment(toy[0], scribbles=scribbles).labels == 1, toy[1] & (np.arange(120) < 60)) > 0.85


def test_class_scores_become_labels_unless_regions_are_asked_for(toy):
    image, mask = toy
    lines = np.float32(label_boundaries(mask))
    edges = cf.EdgeMap(lines, np.stack([0 * lines, lines]), ("a", "b"), np.stack([~mask, 0 * mask, mask]))
    assert iou(cf.SegmentationPipeline(None)(image, edges=edges).labels == 2, mask) > 0.97
    assert cf.SegmentationPipeline(None)(image, edges=edges, regions=2).hierarchy is not None
    default, voting = (cf.SegmentationPipeline.from_preset(name, None) for name in ("default", "voting"))
    assert np.array_equal(default(image, edges=edges).scores, voting(image, edges=edges).scores)


@pytest.mark.parametrize("hint", [{}, {"regions": 99}, {"coarse": [[3]]}, {"clicks": [(0, 0)]}, {"box": (0, 0, 1, 1)}])
@pytest.mark.parametrize("shape", [(1, 1), (12, 15)])
def test_flat_and_tiny_images_work(shape, hint):
    labels = cf.SegmentationPipeline(cf.load_detector("sobel"))(np.zeros(shape, np.uint8), **hint).labels
    assert labels.shape == shape and len(np.unique(labels)) <= 2


@pytest.mark.parametrize(
    ("hint", "message"),
    [
        ({"clicks": [(120, 5)]}, "x=120, y=5 is outside the 120x96"),
        ({"scribbles": np.ones((5, 5), int)}, "scribbles is 5x5"),
        ({"coarse": np.zeros((96, 120, 3))}, "move the classes to the front"),
        ({"coarse": np.zeros((120, 96), int)}, "turned"),
        ({"box": (50, 50, 40, 60)}, "expected a box"),
        ({"regions": 0}, "1 or more"),
        ({"regions": 2, "level": 0.5}, "only one of"),
    ],
)
def test_bad_hints_are_named(segment, toy, hint, message):
    with pytest.raises(cf.InputError, match=message):
        segment(toy[0], **hint)


@pytest.mark.parametrize("preset", ["default", "propagation", "voting"])
def test_a_mask_survives_where_the_map_has_no_edge(toy, preset):
    image, mask = toy
    labels = cf.SegmentationPipeline.from_preset(preset, None)(image, edges=0.0 * mask, coarse=1 * mask).labels
    assert iou(labels == 1, mask) > 0.9
