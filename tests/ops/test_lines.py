import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import thin as reference_thin

import crispflow as cf
from crispflow.ops.outlines import label_bands, label_boundaries
from crispflow.ops.partitions import ucm_partitions
from crispflow.ops.thinning import threshold_sequence


@pytest.mark.parametrize("thinned", [True, False])
def test_each_threshold_equals_thinning_afresh(rng, thinned):
    thresholds = np.linspace(0.1, 0.9, 9)
    for _ in range(15):
        values = ndimage.gaussian_filter(rng.random(rng.integers(1, 30, 2)), rng.uniform(0, 1.5))
        masks, on = threshold_sequence(values, thresholds, thinned=thinned), np.zeros(values.shape, bool)
        for step, threshold in enumerate(thresholds[::-1]):
            on.flat[masks.pixels[masks.changes[masks.starts[step] : masks.starts[step + 1]]]] ^= True
            expected = reference_thin(values >= threshold) if thinned else values >= threshold
            np.testing.assert_array_equal(on, expected)
            assert masks.sizes[step] == expected.sum()


@pytest.mark.parametrize("slope", [0, 1, -1])
def test_nms_keeps_the_crest_and_fades_the_border(slope):
    y, x = np.mgrid[-20:21, -20:21]
    ridge = np.exp(-((x - slope * y) ** 2) / 8) * (1 - y**2 / 4000)
    kept = cf.nms(ridge)
    offsets = np.abs(x - slope * y)[8:-8, 8:-8]
    assert (kept[8:-8, 8:-8][offsets == 0] > 0.75).all() and not kept[8:-8, 8:-8][(offsets > 1) & (offsets < 6)].any()
    assert not kept[0].any() and isinstance(cf.nms(cf.EdgeMap(ridge)), cf.EdgeMap)


def test_nms_smooths_a_thin_line_to_half():
    line = np.zeros((21, 21))
    line[:, 10] = 1
    assert cf.nms(line)[10, 9:12].tolist() == [0, 0.5, 0] and cf.nms(line)[2, 10] == pytest.approx(0.5 * 2 / 5)
    assert cf.nms(np.ones((1, 1))).shape == (1, 1)


def test_boundaries_mark_the_pixel_before_and_bands_both_sides():
    labels = np.array([[1, 1, 1, 2, 2, 2]] * 3)
    assert label_boundaries(labels)[1].tolist() == [0, 0, 1, 0, 0, 0]
    assert label_bands(labels, 2)[1].tolist() == [0, 1, 1, 1, 1, 0]
    assert not label_bands(labels, 2, void=labels == 2).any() and not label_boundaries(labels, labels == 2).any()


def test_sbd_boundaries_follow_from_its_masks(data):
    for item in cf.datasets.sbd(data / "sbd"):
        truth = item.annotation()
        np.testing.assert_array_equal(label_boundaries(truth.classes == 15), truth.class_lines[14])


def test_ucm_partitions_are_its_connected_components(rng):
    ucm2 = rng.random((15, 19)) ** 0.2
    ucm2[1::2, 1::2] = 0
    thresholds = np.linspace(0.3, 0.95, 8)
    finest, groups = ucm_partitions(ucm2, thresholds)
    for threshold, group in zip(thresholds, groups, strict=True):
        expected, ours = ndimage.label(ucm2 <= threshold, np.ones((3, 3)))[0][1::2, 1::2].ravel(), group[finest].ravel()
        np.testing.assert_array_equal(ours[:, None] == ours, expected[:, None] == expected)


def test_suppression_keeps_the_class_scores():
    plane = np.full((1, 8, 8), 0.5)
    assert (cf.nms(cf.EdgeMap(plane[0], plane, ("cat",), plane.repeat(2, axis=0))).class_scores == 0.5).all()
