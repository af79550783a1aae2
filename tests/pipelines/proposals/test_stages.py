from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.filters import blur
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.proposals import BoxDiversifier, CoverageDiversifier, Diversifier, Scene
from crispflow.pipelines.proposals.bitsets import as_proposals, sets_of
from crispflow.pipelines.proposals.classification import with_classes
from crispflow.pipelines.proposals.edits import filled
from crispflow.pipelines.proposals.tuples import distinct_tuples
from crispflow.training.fitting.list_lengths import STEPS, pareto_lengths


def scene_of(rng, superpixels):
    strength = blur(rng.random((60, 70), np.float32), 1)
    return Scene(np.zeros((60, 70, 3), np.uint8), strength, HierarchyBuilder(superpixels)([strength]))


def as_sets(scene, words):
    members = as_proposals(scene.superpixels, words).membership(slice(None))
    return [frozenset(np.flatnonzero(row).tolist()) for row in members]


@pytest.mark.parametrize("parts", [1, 2, 3, 4])
def test_tuples_are_the_connected_unions_of_so_many_regions(rng, parts):
    scene = scene_of(rng, 9)
    graph, regions = scene.trees[0].to_networkx(), as_sets(scene, scene.regions[0][0])
    unions = (frozenset().union(*chosen) for count in range(1, parts + 1) for chosen in combinations(regions, count))
    expected = {union for union in unions if nx.is_connected(graph.subgraph(union))}
    found = as_sets(scene, distinct_tuples(scene, np.array([[4096] * parts + [0] * (4 - parts)])))
    assert len(found) == len(set(found)) and set(found) | {regions[0]} == expected


def test_diversifying_equals_the_plain_greedy_rule(rng):
    scene = scene_of(rng, 150)
    sets = distinct_tuples(scene, np.array([[100, 100, 50, 0]]))
    candidates = as_proposals(scene.superpixels, sets, rng.random(len(sets)))
    masks = np.array([candidates.mask(i).ravel() for i in range(len(sets))], float)
    shared = masks @ masks.T
    ious, overlap, order = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared), np.zeros(len(sets)), []
    for _ in range(30):
        order.append(np.where(overlap < 0.95, candidates.scores * (1 - overlap) ** 2.5, -1).argmax())
        overlap = np.maximum(overlap, ious[order[-1]])
    np.testing.assert_array_equal(Diversifier(30)(candidates).members, candidates.members[order])


def test_coverage_equals_the_plain_greedy_rule(rng):
    scene = scene_of(rng, 150)
    sets = distinct_tuples(scene, np.array([[100, 100, 50, 0]]))
    candidates = as_proposals(scene.superpixels, sets, rng.random(len(sets)))
    shortlist = Diversifier(overlap_power=2)(candidates)
    scores = [candidates.scores[(candidates.members == row).all(axis=1)][0] for row in shortlist.members]
    masks = np.array([shortlist.mask(i).ravel() for i in range(len(shortlist))], float)
    shared = masks @ masks.T
    ious = shared / (shared.diagonal() + shared.diagonal()[:, None] - shared)
    chances, best, order = np.power(scores, 0.7) / (ious**7).sum(axis=1), np.zeros(len(ious)), []
    for _ in range(20):
        order.append((np.maximum(ious, best) @ chances).argmax())
        best = np.maximum(best, ious[order[-1]])
    chosen = CoverageDiversifier()(candidates)
    np.testing.assert_array_equal(chosen.members[:20], shortlist.members[order])
    np.testing.assert_array_equal(CoverageDiversifier(20)(candidates).members, chosen.members[:20])
    assert order != sorted(order) and len(np.unique(chosen.members, axis=0)) == len(shortlist)


def test_the_leaves_follow_the_detail(rng):
    busy = blur(rng.random((120, 140), np.float32), 1)
    plain, build = busy * np.where(np.arange(140) < 70, 1, 1e-3), HierarchyBuilder(1200, finest_level=0.01)
    assert 300 <= build([plain])[0].leaves < 0.7 * build([busy])[0].leaves


def test_a_small_hole_is_filled():
    labels = np.zeros((40, 40), np.int32)
    labels[5:35, 5:35], labels[19:21, 19:21] = 1, 2
    tree = cf.Hierarchy(labels, [[1, 2], [0, 3]], [0.1, 0.5])
    scene = Scene(np.zeros((40, 40, 3), np.uint8), np.zeros((40, 40), np.float32), (tree,))
    ring = cf.Proposals(labels, np.array([[0b010]], np.uint8), [1])
    assert {1, 2} in as_sets(scene, filled(scene, sets_of(ring)))


def test_the_budget_goes_to_the_list_that_pays():
    useful, useless = np.linspace(0, 1, len(STEPS)), np.zeros(len(STEPS))
    assert pareto_lengths(np.array([[useless], [useful]]), 4096).tolist() == [0, 4096]


def test_a_proposal_takes_the_class_along_its_outline():
    labels, classes = np.tile(np.repeat([0, 1, 2], 4), (6, 1)), np.zeros((2, 6, 12))
    classes[0, :, 3], classes[1, :, 7] = 0.8, 0.6
    proposals = cf.Proposals(labels, np.array([[1], [2], [4], [7]], np.uint8), [4, 3, 2, 1])
    found = with_classes(proposals, cf.EdgeMap(classes.max(axis=0), classes, ("cat", "dog")))
    assert found.classes[:3].tolist() == [0, 0, 1] and found[2].class_names == ("cat", "dog")
    np.testing.assert_allclose(found.confidences, [0.8, 0.4, 0.6, 0], atol=1e-6)


def test_masks_that_share_a_box_count_as_one_box():
    corner = np.pad(np.ones((2, 2)), (0, 2))
    candidates = cf.Proposals.from_masks([np.eye(4), np.tri(4), corner, 0 * corner], [0.8, 0.9, 0.4, 1])
    chosen = BoxDiversifier(overlap_power=1)(candidates)
    assert chosen.boxes.tolist() == [[0, 0, 4, 4], [0, 0, 2, 2]]
    np.testing.assert_allclose(chosen.scores, [0.9, 0.4 * (1 - 4 / 16)], rtol=1e-6)
