import networkx as nx
import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.filters import blur
from crispflow.ops.outlines import label_boundaries
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.hierarchy.graph import RegionGraph
from crispflow.pipelines.hierarchy.merging import merge_regions


@pytest.fixture
def rooms():
    """Three rooms, with a strong wall after column 19 and a weak one after column 39."""
    edges = np.zeros((30, 60), np.float32)
    edges[:, 19], edges[:, 39] = 0.9, 0.3
    return edges, np.tile(np.repeat([0, 1, 2], 20), (30, 1))


def same_partition(first, second):
    return (
        len(np.unique(np.stack([first, second]).reshape(2, -1), axis=1).T)
        == len(np.unique(first))
        == len(np.unique(second))
    )


@pytest.mark.parametrize("change", [np.asarray, np.sqrt, lambda e: e / 100, lambda e: e**3, lambda e: blur(e, 2)])
def test_walls_fall_in_the_order_of_their_strength_however_it_is_scaled(rooms, change):
    edges, labels = rooms
    tree = cf.build_hierarchy(change(edges))
    assert same_partition(tree.cut(regions=3), labels) and same_partition(tree.cut(regions=2), labels > 0)


def test_merging_averages_borders_by_their_length():
    graph = RegionGraph.of(np.array([[0, 1], [2, 1], [2, 1], [2, 1]], np.int32))
    strengths = [{(0, 1): 0.8, (0, 2): 0.1, (1, 2): 0.4}[tuple(pair)] for pair in graph.pairs.tolist()]
    np.testing.assert_allclose(merge_regions(graph, np.array(strengths), 0).heights, [0.1, (0.8 + 3 * 0.4) / 4])


@pytest.mark.parametrize("scales", [1, 3])
def test_every_region_is_connected_and_every_cut_nests(rng, scales):
    maps = [blur(rng.random((40, 50), np.float32), 1.5) for _ in range(scales)]
    for tree in HierarchyBuilder()(maps):
        graph, groups = tree.to_networkx(), tree.groups(regions=6)
        assert all(nx.is_connected(graph.subgraph(np.flatnonzero(groups == group))) for group in range(6))
        assert len(set(zip(groups, tree.groups(regions=3), strict=True))) == 6


def test_a_gap_in_a_contour_is_closed():
    labels = np.zeros((60, 60), int)
    labels[15:45, 15:45] = 1
    edges = label_boundaries(labels).astype(np.float32)
    edges[28:32, 14] = 0
    found = cf.build_hierarchy(blur(edges, 0.7)).cut(regions=2)
    assert ((found == found[30, 30]) != labels).sum() < 20


@pytest.mark.parametrize("edges", [np.zeros((1, 1)), np.zeros((9, 7)), np.ones((9, 7)), np.eye(1, 30, 9)])
def test_empty_and_tiny_maps_give_a_small_tree(edges):
    labels = cf.build_hierarchy(edges).cut(regions=1000)
    assert labels.shape == edges.shape and labels.max() <= 1
