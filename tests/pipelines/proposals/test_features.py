"""The ranker's features, on a rectangle whose values can be worked out by hand."""

import numpy as np
import pytest

import crispflow as cf
from crispflow.pipelines.proposals import Scene
from crispflow.pipelines.proposals.bitsets import sets_of
from crispflow.pipelines.proposals.features import Features

# Columns. The 23 of place and shape come first, and then the means along the outline.
LOG_AREA, LOG_ASPECT, LOG_MOMENT_RATIO, TOP, BOTTOM, OFF_CENTRE, BOX_FILL, OUTLINE_STRENGTH = 0, 1, 2, 7, 8, 9, 19, 23


def features(masks, strength=0.8, colour=(200, 0, 0), mirror=False):
    """Of unions of a 20x10 rectangle's halves (1 and 2) and its ground (0), in an image of 50x40."""
    labels = np.zeros((40, 50), np.int32)
    labels[10:20, 5:15], labels[10:20, 15:25] = 1, 2
    labels = np.ascontiguousarray(labels[:, ::-1] if mirror else labels)
    image = np.where(labels[..., None] > 0, colour, 100).astype(np.uint8)
    scene = Scene(image, np.full((40, 50), strength, np.float32), (cf.Hierarchy(labels, [[1, 2], [0, 3]], [0.1, 0.6]),))
    return Features(scene)(sets_of(cf.Proposals(labels, np.uint8(masks)[:, None], np.ones(len(masks)))))


def test_place_and_shape_are_those_of_the_rectangle():
    whole, half = features([0b110, 0b010])
    assert np.exp(whole[[LOG_AREA, LOG_ASPECT]]) == pytest.approx([200 / 2000, 2], rel=1e-4)
    assert np.exp(half[[LOG_AREA, LOG_ASPECT, LOG_MOMENT_RATIO]]) == pytest.approx([100 / 2000, 1, 1], rel=1e-3)
    assert whole[[TOP, BOTTOM, OFF_CENTRE, BOX_FILL]] == pytest.approx([10 / 40, 20 / 40, 10 / 50, 1], rel=1e-4)


def test_the_outline_has_the_strength_of_the_map_and_the_height_of_the_tree():
    whole, half = features([0b110, 0b010], strength=0.3)
    assert whole[OUTLINE_STRENGTH : OUTLINE_STRENGTH + 2] == pytest.approx([0.3, 0.6], abs=1e-3)
    # Three of the half's sides face the ground, and one the other half.
    assert half[OUTLINE_STRENGTH + 1] == pytest.approx((3 * 0.6 + 0.1) / 4, abs=1e-3)


def test_colour_contrast_is_zero_only_for_the_colour_of_the_ground():
    contrast_with_surroundings = -5
    assert features([0b110], colour=(100, 100, 100))[0, contrast_with_surroundings] == pytest.approx(0, abs=1e-3)
    assert features([0b110])[0, contrast_with_surroundings] > 0.5


def test_mirroring_changes_no_feature():
    masks = [0b110, 0b010, 0b001, 0b111]
    assert np.isfinite(features(masks)).all()
    np.testing.assert_allclose(features(masks, mirror=True), features(masks), atol=2e-3)
