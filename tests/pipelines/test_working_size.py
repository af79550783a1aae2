import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.edge_scaling import shrink_edges
from crispflow.ops.label_scaling import enlarge_labels
from crispflow.pipelines.working_size import longer_side


@pytest.fixture(scope="module")
def scene():
    """A large disc and a tiny one, with their masks."""
    y, x = np.indices((600, 801))
    large, tiny = np.hypot(x - 450, y - 300) < 190, np.hypot(x - 90, y - 80) < 12
    colours = np.where((large | tiny)[..., None], [200, 40, 40], [120, 200, 150])
    return (colours + np.random.default_rng(0).integers(0, 12, colours.shape)).astype(np.uint8), large, tiny


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def test_the_automatic_bound_is_on_the_area():
    assert longer_side("auto", (3000, 4000)) == 775 and longer_side("auto", (1000, 8000)) == 1898
    assert longer_side("auto", (436, 1024)) >= 1024 and longer_side(None, (9000, 9000)) is None


def test_enlarged_labels_meet_on_the_maps_line():
    strength = np.zeros((12, 16), np.float32)
    strength[:, 9] = 0.5
    enlarged = enlarge_labels(np.tile(np.int16([7, 7, -3, -3]), (3, 1)), strength)
    assert enlarged.dtype == np.int16 and (enlarged == [7] * 10 + [-3] * 6).all()
    assert (enlarge_labels(np.tile([0, 0, 1, 1], (3, 1)), 0 * strength) == [0] * 8 + [1] * 8).all()


@pytest.mark.parametrize("shape", [(9, 13), (10, 14), (300, 533)])
def test_enlarging_loses_no_label_and_invents_none(rng, shape):
    labels = rng.permutation(9 * 13).reshape(9, 13) * 3
    assert np.array_equal(np.unique(enlarge_labels(labels, rng.random(shape, np.float32))), np.unique(labels))


def test_a_shrunken_map_keeps_a_lines_strength_and_place():
    strength = np.zeros((8, 40), np.float32)
    strength[:, 19] = 0.75
    assert shrink_edges(cf.EdgeMap(strength), (2, 10)).strength.tolist() == [[0] * 4 + [0.75] + [0] * 5] * 2


def test_regions_return_at_full_size_along_the_image(ced, scene):
    image, large, _ = scene
    seen = []
    segment = cf.SegmentationPipeline(lambda small: seen.append(small.shape) or ced(small), max_size=100, scales=(1,))
    found = segment(image, regions=2)
    assert seen == [(75, 100, 3)] and found.edges.shape == large.shape
    assert jaccard(found.labels == found.labels[300, 450], large) > 0.995
    assert np.array_equal(found.hierarchy.cut(regions=2), found.labels)


def test_proposals_return_at_full_size_from_a_given_map(scene):
    image, large, _ = scene
    edges = cf.load_detector("sobel")(image)
    found = cf.ProposalPipeline.from_preset("scg", None, max_size=100)(image, edges=edges)
    assert found.edges is edges and found.hierarchy.superpixels.shape == found.candidates.superpixels.shape
    assert jaccard(found.proposals.mask(0), large) > 0.9
    superpixels = found.candidates.superpixels.ravel()
    shared, areas = found.candidates.sums(
        np.column_stack([np.bincount(superpixels, large.ravel()), np.bincount(superpixels)])
    ).T
    assert (shared / (areas + large.sum() - shared)).max() > 0.995


def test_a_coarse_mask_is_refined_at_the_bound(ced, scene):
    image, large, _ = scene
    labels = cf.SegmentationPipeline(ced, max_size=160)(image, coarse=large[10::20, 10::20] * 9).labels
    assert jaccard(labels == 9, large) > 0.99


def test_hints_are_obeyed_to_the_pixel(ced, scene):
    image, large, _ = scene
    clicks = [(450, 300), (451, 300, 0)]
    mask = cf.SegmentationPipeline(ced, max_size=100)(image, clicks=clicks, box=(255, 105, 637, 495)).labels
    assert mask.dtype == np.uint8 and mask[300, 450:452].tolist() == [1, 0] and not mask[:, 637:].any()
    assert jaccard(mask == 1, large) > 0.98


def test_a_small_box_is_worked_on_at_its_own_size(ced, scene):
    image, _, tiny = scene
    found = cf.SegmentationPipeline(ced, max_size=100)(image, box=(77, 67, 104, 94))
    assert jaccard(found.labels == 1, tiny) > 0.9 and found.edges.shape == tiny.shape


@pytest.mark.parametrize("pipeline", [cf.SegmentationPipeline, cf.ProposalPipeline])
def test_a_bad_bound_is_named(pipeline, toy):
    with pytest.raises(cf.InputError, match="max_size of 32"):
        pipeline(None, max_size=5)(toy[0])
