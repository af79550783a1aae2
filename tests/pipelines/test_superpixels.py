import json

import numpy as np
import pytest
from skimage.measure import label
from skimage.segmentation import slic

import crispflow as cf
from crispflow.eval.superpixel_scores import superpixels as score
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.hierarchy.superpixels import superpixels


def pieces(labels):
    return label(labels, background=-1, connectivity=1).max()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (37, 2), (45, 61)])
@pytest.mark.parametrize("count", [1, 2, 7, 60, 2000])
def test_noise_gives_so_many_connected_regions(shape, count, rng):
    labels = superpixels(rng.integers(0, 256, (*shape, 3), np.uint8), rng.random(shape) ** 4, count)
    expected = min(count, labels.size)
    assert labels.dtype == np.int32 and labels.shape == shape
    assert np.unique(labels).tolist() == list(range(expected)) and pieces(labels) == expected


@pytest.mark.parametrize("count", [3, 50, 500])
def test_a_flat_image_is_divided_evenly(count):
    labels = superpixels(np.zeros((90, 130, 3), np.uint8), np.zeros((90, 130)), count)
    areas = np.bincount(labels.ravel()) * count / labels.size
    assert areas.min() > 1 / 3 and areas.max() < 2
    assert score(labels, labels).summary["compactness"] > 0.6


def test_either_edges_or_colours_alone_place_the_outlines(toy):
    image, mask = toy
    by_colour = superpixels(image, np.zeros(mask.shape), 20)
    by_edges = superpixels(np.zeros_like(image), label_boundaries(mask).astype(np.float32), 20)
    for labels in (by_colour, by_edges):
        found = score(labels, mask)
        assert found.boundary_recall == 1 and found.undersegmentation_error < 0.015


def test_a_shrunken_image_keeps_its_count(photo):
    result = cf.SegmentationPipeline(cf.load_detector("sobel"), max_size=100)(photo, superpixels=80)
    assert result.labels.shape == photo.shape[:2] and pieces(result.labels) == result.labels.max() + 1 == 80


@pytest.mark.parametrize("options", [{"superpixels": 0}, {"superpixels": 2.5}, {"superpixels": 9, "regions": 3}])
def test_bad_counts_are_refused(options, toy):
    with pytest.raises(cf.InputError, match="superpixels"):
        cf.SegmentationPipeline(None)(toy[0], **options)


def test_the_command_writes_more_than_256(tmp_path, toy, run, refused):
    cf.write_image(tmp_path / "a.png", toy[0])
    command = ("segment", tmp_path / "a.png", "-d", "sobel", "--superpixels", 300)
    assert run(*command, "-o", tmp_path / "labels.png", "--picture", tmp_path / "picture.png").code == 0
    assert len(np.unique(cf.read_labels(tmp_path / "labels.png"))) == 300
    cf.write_labels(tmp_path / "truth.png", toy[1])
    found = json.loads(
        run("eval", "regions", tmp_path / "labels.png", tmp_path / "truth.png", "--superpixels", "--json").out
    )
    assert found["count"] == 300 and found["boundary_recall"] == 1
    assert "ending in" in refused(*command, "-o", tmp_path / "tree.mat")


def test_scores_by_hand():
    # Two 4x6 superpixels, and a true boundary two pixels to the right of theirs.
    columns = np.indices((4, 12))[1]
    found = score(columns // 6, [columns // 8, columns // 6]).summary
    assert found["count"] == 2 and found["boundary_recall"] == 1
    assert found["undersegmentation_error"] == pytest.approx((8 + 8) / 48 / 2)
    assert found["achievable_accuracy"] == pytest.approx((40 / 48 + 1) / 2)
    assert found["compactness"] == pytest.approx(4 * np.pi * 24 / 20**2)
    assert score(columns // 6, columns // 8, tolerance=1).boundary_recall == 0
    assert score(columns * 0, columns // 8, tolerance=20).boundary_recall == 0


def test_real_outlines_are_followed_better_than_by_slic(data, ced):
    items, pipeline = cf.datasets.bsds(data / "BSDS500", "test")[:2], cf.SegmentationPipeline(ced)
    theirs = [slic(item.image(), 230, 20, start_label=0) for item in items]
    ours = [pipeline(item.image(), superpixels=each.max() + 1).labels for item, each in zip(items, theirs, strict=True)]
    ours, theirs = (score(labels, [item.segmentations() for item in items]) for labels in (ours, theirs))
    assert ours.boundary_recall > theirs.boundary_recall
    assert ours.undersegmentation_error < theirs.undersegmentation_error
