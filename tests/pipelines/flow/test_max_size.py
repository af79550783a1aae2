import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

import crispflow as cf


@pytest.fixture(scope="module")
def sliding_disc():
    """A textured red disc that moves by (16, 8) over a still ground of 483x361; its mask, and the true flow."""
    rng, (y, x) = np.random.default_rng(0), np.indices((361, 483))
    ground, skin = (cv2.resize(rng.uniform(0, 70, (46, 61)), (483, 361))[..., None] for _ in range(2))
    ground, skin, mask = np.add(ground, (40, 120, 60)), np.add(skin, (180, 30, 40)), np.hypot(x - 220, y - 170) < 110
    first = np.where(mask[..., None], skin, ground)
    second = np.where(np.roll(mask, (8, 16), (0, 1))[..., None], np.roll(skin, (8, 16), (0, 1)), ground)
    return first.astype(np.uint8), second.astype(np.uint8), mask, mask[..., None] * np.float32([16, 8])


def test_flow_returns_at_full_size_with_its_boundary_on_the_full_size_edge(ced, sliding_disc):
    first, second, mask, truth = sliding_disc
    result = cf.FlowPipeline(ced, max_size=120)(first, second, backward=True)
    assert result.flow.shape == result.backward.shape == truth.shape
    assert result.occlusion.shape == result.confidence.shape == result.edges.shape == mask.shape
    errors, rim = np.linalg.norm(result.flow - truth, axis=2), mask & ~binary_erosion(mask, iterations=3)
    # A working pixel is 4 px wide, so a plain enlargement would be far off all along the rim.
    assert np.median(errors) < 0.5 and (errors[rim] < 3).mean() > 0.9


def test_a_bound_above_the_frames_changes_nothing(ced, shifted):
    assert np.array_equal(cf.FlowPipeline(ced, max_size=160)(*shifted).flow, cf.FlowPipeline(ced)(*shifted).flow)


def test_given_matches_are_in_full_size_pixels(ced, shifted):
    source = np.mgrid[10:150:20, 10:110:20].reshape(2, -1).T
    result = cf.FlowPipeline(ced, max_size=80)(*shifted, matches=cf.Matches(source, source + np.array([5, -3])))
    np.testing.assert_allclose(np.median(result.flow, axis=(0, 1)), (5, -3), atol=0.2)
    np.testing.assert_allclose(result.matches.source, source, atol=1e-3)
