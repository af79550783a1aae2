import numpy as np
import pytest

from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.spectral import SpectralGlobaliser


@pytest.fixture
def grid():
    """Eight by eight square regions, with a contour down the middle and one isolated arc of the same strength."""
    graph = RegionGraph.of(np.arange(64, dtype=np.int32).reshape(8, 8).repeat(4, 0).repeat(4, 1))
    columns = graph.pairs % 8
    contour, isolated = (np.sort(columns) == (3, 4)).all(axis=1), (np.sort(graph.pairs) == (41, 42)).all(axis=1)
    return graph, np.where(contour | isolated, 0.3, 0.02), contour, isolated


def test_a_contour_that_parts_the_image_outranks_an_isolated_arc(grid):
    graph, strengths, contour, isolated = grid
    globalised = SpectralGlobaliser()(graph, strengths)
    assert globalised[contour].min() > 1.25 * globalised[isolated].item()


def test_the_share_mixes_in_gradients_of_the_same_mean(grid):
    graph, strengths, _, _ = grid
    none, half, whole = (SpectralGlobaliser(share=share)(graph, strengths) for share in (0, 0.5, 1))
    np.testing.assert_allclose(none, strengths)
    np.testing.assert_allclose(half, (strengths + whole) / 2, atol=1e-9)
    assert whole @ graph.lengths == pytest.approx(strengths @ graph.lengths) and np.abs(whole - strengths).max() > 0.1


def test_the_builder_uses_it_by_default(rng):
    edges = rng.random((30, 30), np.float32)
    (default,), (local,) = (
        HierarchyBuilder(small=0.01, globalise=each)([edges]) for each in (SpectralGlobaliser(), None)
    )
    assert np.abs(default.heights - local.heights).max() > 0.02
