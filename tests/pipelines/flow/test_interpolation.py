import networkx as nx
import numpy as np
import pytest

import crispflow as cf
from crispflow.pipelines.flow import GeodesicInterpolator, MatchPruner
from crispflow.pipelines.flow.interpolate.geodesics import CellGraph, voronoi


def scatter(rng, shape, count):
    return np.column_stack(np.divmod(rng.choice(shape[0] * shape[1], count, replace=False), shape[1])[::-1])


def grid_distances(points, cost):
    graph = nx.grid_2d_graph(*cost.shape).to_directed()
    for x, y in points:
        graph.add_edge("start", (y, x))
    lengths = nx.single_source_dijkstra_path_length(graph, "start", weight=lambda _, pixel, __: cost[pixel])
    return np.array([lengths[pixel] for pixel in np.ndindex(cost.shape)]).reshape(cost.shape)


def test_distances_along_a_corridor_equal_networkx(rng):
    cost = np.full((9, 12), 1e4, np.float32)
    cost[::2], cost[1::4, -1], cost[3::4, 0] = rng.uniform(0.5, 2, (5, 12)), 1, 1
    points = np.array([[0, 0], [5, 8]])
    corridor = cost < 10
    np.testing.assert_allclose(voronoi(points, cost, 0)[1][corridor], grid_distances(points, cost)[corridor], rtol=1e-5)


def test_distances_in_the_open_lie_between_the_grid_path_and_its_diagonal_shortcut(rng):
    for _ in range(10):
        cost = rng.uniform(0.1, 3, (11, 14)).astype(np.float32)
        points = scatter(rng, cost.shape, 4)
        distances, expected = voronoi(points, cost, 0)[1], grid_distances(points, cost)
        assert (distances <= expected + 1e-4).all() and (distances >= expected / np.sqrt(2) - 1e-4).all()


def test_neighbours_equal_networkx(rng):
    for _ in range(10):
        cost = rng.uniform(0.1, 3, (15, 18)).astype(np.float32)
        points = scatter(rng, cost.shape, 25)
        cells, distances = voronoi(points, cost)
        graph = nx.MultiGraph()
        for here, there in nx.grid_2d_graph(*cost.shape).edges:
            graph.add_edge(cells[here], cells[there], weight=distances[here] + distances[there])
        for origin, (indices, found) in enumerate(zip(*CellGraph.build(points, cost).nearest(0, 25, 8), strict=True)):
            lengths = nx.single_source_dijkstra_path_length(graph, origin)
            own = cost[points[origin, 1], points[origin, 0]]
            np.testing.assert_allclose(found - own, sorted(lengths.values())[:8], atol=1e-4)
            np.testing.assert_allclose(found - own, [lengths[index] for index in indices], atol=1e-4)


def test_an_affine_motion_is_recovered_exactly(rng):
    def motion(points):
        return points @ np.array([[0.05, -0.2], [0.1, 0.03]]) + (3, -7)

    points = rng.uniform(0, (79, 59), (300, 2))
    flow = cf.interpolate(cf.Matches(points, points + motion(points)), rng.random((60, 80)))
    np.testing.assert_allclose(flow, motion(np.indices((60, 80))[::-1].transpose(1, 2, 0)), atol=1e-3)


@pytest.mark.parametrize("affine", [True, False])
def test_a_motion_boundary_is_sharp_on_an_edge_and_smeared_without(affine):
    points = np.mgrid[2:80:5, 2:40:5].reshape(2, -1).T
    matches = cf.Matches(points, points + np.where(points[:, :1] < 40, (10, 0), (0, 0)))
    truth = np.where(np.arange(80) < 40, 10, 0)
    cost = np.full((40, 80), 0.005)
    smeared = GeodesicInterpolator(affine=affine)(matches, cost)
    cost[:, 39:41] = 10
    sharp = GeodesicInterpolator(affine=affine)(matches, cost)
    assert np.abs(sharp[..., 0] - truth).max() < 0.01 and np.abs(smeared[..., 0] - truth)[:, 35:45].min() > 1


@pytest.mark.parametrize(
    "points",
    [[[5, 5]], [[5, 5], [30, 9]], [[7, 7]] * 50, [[x, x] for x in range(20)], np.mgrid[:500, :400].reshape(2, -1).T],
    ids=["one", "two", "duplicates", "collinear", "200,000"],
)
def test_degenerate_and_huge_match_sets(points):
    flow = cf.interpolate(cf.Matches(points, np.add(points, (2, -1))), np.zeros((400, 500)))
    np.testing.assert_allclose(flow, np.broadcast_to((2, -1), (400, 500, 2)), atol=1e-4)


@pytest.mark.parametrize(("rows", "message"), [(np.empty((0, 4)), "got none"), ([[900, 5, 0, 0]], "outside")])
def test_unusable_matches_are_refused(rows, message):
    with pytest.raises(cf.InputError, match=message):
        cf.interpolate(cf.Matches.from_rows(rows), np.zeros((9, 9)))


def test_pruning_drops_an_outlier_and_matches_on_flat_ground(rng):
    image = rng.integers(0, 256, (40, 80, 3), np.uint8)
    image[:, 50:] = 128
    points = np.mgrid[2:80:5, 2:40:5].reshape(2, -1).T
    targets = points + 1.0
    targets[20] += 9
    kept = MatchPruner()(cf.Matches(points, targets), image, np.full((40, 80), 0.01))
    assert (kept.displacement == 1).all() and kept.source[:, 0].max() < 56 and len(kept) >= 79
