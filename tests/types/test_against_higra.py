"""Our hierarchy algorithms beside higra's, on random inputs."""

import numpy as np
import pytest

import crispflow as cf
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.ward import ward_linkage

higra = pytest.importorskip("higra")
SHAPES = [(1, 2), (7, 1), (2, 2), (9, 14), (25, 20)]


def random_ucm2(shape, rng):
    """Few levels, so that many contours tie; some are not closed."""
    grid = rng.integers(1, 5, (2 * shape[0] + 1, 2 * shape[1] + 1)) / 10
    return np.float32(grid * (rng.random(grid.shape) < 0.7))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_ucm2_gives_the_canonical_binary_partition_tree(shape, rng):
    grid, pixels = random_ucm2(shape, rng), higra.get_4_adjacency_graph(shape)
    first, second = pixels.edge_list()
    weights = grid[tuple(np.add(np.divmod(first, shape[1]), np.divmod(second, shape[1])) + 1)]
    labels = higra.graph_cut_2_labelisation(pixels, weights > 0).ravel()
    labels = np.unique(labels, return_inverse=True)[1]
    between, regions = labels[first] != labels[second], higra.UndirectedGraph(int(labels.max()) + 1)
    regions.add_edges(labels[first][between], labels[second][between])
    expected, heights = higra.bpt_canonical(regions, weights[between])

    tree = cf.Hierarchy.from_ucm2(grid)
    np.testing.assert_array_equal(tree.superpixels.ravel(), labels)
    np.testing.assert_array_equal(tree.parents, expected.parents())
    np.testing.assert_array_equal(tree.heights, heights[tree.leaves :])


@pytest.mark.parametrize("shape", SHAPES)
def test_two_superpixels_merge_at_their_lowest_common_ancestor(shape, rng):
    tree = cf.Hierarchy.from_ucm2(random_ucm2(shape, rng))
    tree = cf.Hierarchy(tree.superpixels, tree.merges, np.sort(rng.random(tree.leaves - 1)))
    first, second = np.indices((tree.leaves, tree.leaves)).reshape(2, -1)
    ancestors = higra.Tree(tree.parents).lowest_common_ancestor(first, second)
    expected = np.append(np.zeros(tree.leaves), tree.heights)[ancestors]
    np.testing.assert_array_equal(tree.merge_heights(first, second), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("depth", [1, 24])
def test_ward_linkage(shape, depth, rng):
    count = shape[0] * shape[1]
    graph = RegionGraph.of(np.arange(count, dtype=np.int32).reshape(shape))
    features, masses = rng.normal(size=(count, depth)), rng.uniform(0.1, 2, count)
    expected, expected_costs = higra.binary_partition_tree_ward_linkage(
        higra.get_4_adjacency_graph(shape), features, masses, "none"
    )
    merges, costs = ward_linkage(graph, features, masses)
    np.testing.assert_array_equal(cf.Hierarchy(graph.superpixels, merges, 0 * costs).parents, expected.parents())
    np.testing.assert_allclose(costs, expected_costs[count:])
