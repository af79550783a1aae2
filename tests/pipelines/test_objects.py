from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data as samples

import crispflow as cf
from crispflow.io.weights import write_weights
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.flow.cost import automatic_edge_scale
from crispflow.pipelines.normalisation import StrengthNormaliser
from crispflow.pipelines.segmentation.objects import cells
from crispflow.types import as_edges

SEGMENT = cf.SegmentationPipeline(None)


def discs(circles, shape=(100, 160)):
    labels = np.zeros(shape, np.int32)
    for number, (x, y, radius) in enumerate(circles, 1):
        cv2.circle(labels, (x, y), radius, number, -1)
    return labels


def crowd(side, radius=6):
    places = range(10, 20 * side, 20)
    return discs([(x, y, radius) for y in places for x in places], (20 * side,) * 2)


def picture(labels):
    return np.where(labels > 0, 200, 40).astype(np.uint8)


def outlines(labels):
    return ndimage.gaussian_filter(label_boundaries(labels).astype(np.float32), 0.6)


def objects(labels, **options):
    return SEGMENT.objects(picture(labels), edges=outlines(labels), **options)


def least_iou(found, truth):
    """Over the true objects, each with the one found at its centre."""
    values = np.unique(truth)[1:]
    centres = np.rint(ndimage.center_of_mass(truth > 0, truth, values)).astype(int)
    pairs = ((found == found[y, x], truth == value) for value, (y, x) in zip(values, centres, strict=True))
    return min((own & true).sum() / (own | true).sum() for own, true in pairs)


@pytest.mark.parametrize("side", [1, 4, 16])
@pytest.mark.parametrize("height", [1, 0.1])
def test_each_closed_outline_makes_a_region_and_an_object_however_many_and_however_scaled(side, height):
    truth = crowd(side)
    regions = SEGMENT(picture(truth), edges=height * outlines(truth)).labels
    found = SEGMENT.objects(picture(truth), edges=height * outlines(truth))
    assert len(np.unique(regions)) == side**2 + 1 and least_iou(regions, truth) > 0.7
    assert len(found) == len(found.scores) == side**2 and least_iou(found.labels, truth) > 0.7


def test_a_line_is_as_strong_in_a_denser_crowd():
    maps = [as_edges(np.tile(np.float32([0] * gap + [0.6]), (120, 120 // (gap + 1)))) for gap in (59, 11, 3)]
    assert [StrengthNormaliser.by_height(each)(np.float32(0.6)) for each in maps] == pytest.approx([0.99] * 3)
    assert automatic_edge_scale(maps[2]) == pytest.approx(automatic_edge_scale(maps[1]), rel=0.05)
    assert automatic_edge_scale(maps[2], "mean") == pytest.approx(0.12 / 0.15)


def test_stored_stages_that_name_no_scaling_keep_their_ranks(tmp_path):
    def stored(stage):
        architecture = {key: value for key, value in stage.model.architecture.items() if key != "scaling"}
        write_weights(file := tmp_path / type(stage).__name__, replace(stage.model, architecture=architecture))
        return type(stage)(file)

    proposals = cf.ProposalPipeline(None)
    assert proposals.scaling == SEGMENT.pick.scaling == "height"
    assert replace(proposals, rank=stored(proposals.rank)).scaling == stored(SEGMENT.pick).scaling == "rank"


def test_the_coins_are_counted(ced):
    segment, image = cf.SegmentationPipeline(ced), samples.coins()
    areas = cf.measure(segment.objects(image))["area"]
    assert len(areas) == 24 and 1000 < areas.min() < areas.max() < 3500
    assert 25 <= len(np.unique(segment(image).labels)) <= 32


def test_things_that_fill_the_picture_are_not_one_object(ced):
    assert len(cf.SegmentationPipeline(ced.finest()).objects(samples.gravel()[:256, :256])) > 50


def test_ripples_in_a_broad_line_are_no_objects(rng):
    truth = discs([(40, 50, 20), (110, 50, 20)])
    beyond = ndimage.distance_transform_edt(truth == 0)
    halo = ((beyond > 0) & (beyond < 12)) * (0.45 + 0.7 * ndimage.gaussian_filter(rng.normal(size=truth.shape), 1.5))
    found = SEGMENT.objects(picture(beyond < 12), edges=np.maximum(outlines(truth), halo.clip(0, 1)))
    assert len(found) == 2


def test_tiny_objects_are_not_taken_for_a_texture(ced):
    assert len(cf.SegmentationPipeline(ced).objects(picture(crowd(10, radius=4)))) == 100


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (90, 120)])
@pytest.mark.parametrize("noise", [0, 6])
def test_an_empty_picture_has_no_objects(ced, rng, shape, noise):
    found = cf.SegmentationPipeline(ced).objects(rng.normal(120, noise, shape).astype(np.uint8))
    assert len(found) == 0 and found.labels.shape == shape and len(cf.measure(found)["area"]) == 0


def test_touching_objects_are_parted_with_no_line_between_them():
    truth = discs([(60, 50, 20), (96, 50, 20)])
    found = objects((truth > 0).astype(np.int32))
    assert len(found) == 2 and least_iou(found.labels, truth) > 0.85


@pytest.mark.parametrize("slope", [0, 0.03, 0.08, 0.3])
def test_a_bar_has_no_neck(slope):
    y, x = np.indices((100, 160))
    assert len(objects(((abs(y - 50 - slope * (x - 80)) < 8) & (abs(x - 80) < 65)).astype(np.int32))) == 1


def test_markings_do_not_part_an_object_and_a_gap_is_closed():
    truth = discs([(40, 50, 25), (110, 50, 25)])
    marked = truth + 2 * discs([(40, 50, 8)])
    marked[50:, 80:] *= 2
    edges = outlines(marked)
    edges[20:30, 38:42] = 0
    found = SEGMENT.objects(picture(truth), edges=edges)
    assert len(found) == 2 and least_iou(found.labels, truth) > 0.9


def test_objects_are_chosen_by_size_by_the_frame_and_by_example():
    truth = discs([(30, 20, 6), (80, 40, 20), (130, 60, 18), (3, 70, 14)])

    def kept(found):
        return [value for value in range(1, 5) if (found.labels[truth == value] > 0).mean() > 0.5]

    assert kept(objects(truth, min_area=200)) == [2, 3, 4] and kept(objects(truth, max_area=200)) == [1]
    assert kept(objects(truth, drop_cut=True)) == [1, 2, 3]
    assert kept(objects(truth, examples=[(80, 40)])) == [2, 3]
    colours = np.uint8([[40, 40, 40], [200, 40, 40], [200, 40, 40], [40, 200, 40], [200, 40, 40]])
    assert kept(SEGMENT.objects(colours[truth], edges=outlines(truth), examples=[(80, 40), (30, 20)])) == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_area": 9, "max_area": 3}, "min_area <= max_area"),
        ({"min_area": float("nan")}, "min_area"),
        ({"examples": [(500, 5)]}, "within the 160x100 image"),
        ({"examples": [(5, 5)]}, "no object was found at the example 5, 5"),
    ],
)
def test_bad_choices_say_why(options, cause):
    with pytest.raises(cf.InputError, match=cause):
        objects(discs([(80, 40, 20)]), **options)


def test_seams_cut_no_object_and_count_none_twice(monkeypatch):
    truth = crowd(10)
    truth[25:135, 25:135] = discs([(55, 55, 50)], (110, 110)) * 200
    truth[np.isin(truth, np.flatnonzero(np.bincount(truth.ravel()) < 100))] = 0
    whole = objects(truth).labels
    monkeypatch.setattr(cells, "_TILE", 50)
    monkeypatch.setattr(cells, "_MARGIN", 16)
    tiled = objects(truth).labels
    assert tiled.max() == whole.max() == len(np.unique(truth)) - 1 and least_iou(tiled, whole) > 0.9


def test_two_touching_objects_of_a_class_are_parted_along_its_edges():
    truth = np.zeros((90, 150), np.int32)
    truth[20:70, 10:45], truth[20:70, 45:80], truth[30:60, 100:140] = 1, 2, 3
    kinds = np.array([0, 1, 1, 3])[truth]
    lines = np.float32([label_boundaries(truth * (kinds == kind)) for kind in (1, 2, 3)])
    scores = np.float32([kinds == kind for kind in range(4)])
    edges = cf.EdgeMap(lines.max(axis=0), lines, ("person", "cat", "dog"), scores)
    found = SEGMENT.objects(np.uint8(60 * truth), edges=edges)
    assert found.classes == ("person", "person", "dog") and (found.labels == truth).mean() > 0.99
    assert list(cf.measure(found)["class"]) == list(found.classes)
    nothing = cf.EdgeMap(0 * lines[0], 0 * lines, edges.class_names, np.float32([kinds >= 0, *0 * scores[1:]]))
    assert len(SEGMENT.objects(np.uint8(60 * truth), edges=nothing)) == 0
