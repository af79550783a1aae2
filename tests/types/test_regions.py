import numpy as np
import pytest

import crispflow as cf


@pytest.fixture
def tree():
    return cf.Hierarchy(np.array([[0, 1, 2], [0, 1, 2]]), [[1, 2], [0, 3]], [0.25, 0.75])


def test_cuts_by_level_and_by_count(tree):
    assert tree.cut(level=0.2)[0].tolist() == tree.cut(regions=99)[0].tolist() == [0, 1, 2]
    assert tree.cut(level=0.25)[0].tolist() == tree.cut(regions=2)[0].tolist() == [0, 1, 1]
    assert not tree.cut(regions=1).any()
    for arguments in ({}, {"level": 0.1, "regions": 2}, {"regions": 0}, {"level": 50}):
        with pytest.raises(cf.InputError):
            tree.cut(**arguments)


def test_contours_lie_on_the_corner_after_their_pixel(tree):
    assert tree.ucm().tolist() == [[0.75, 0.25, 0]] * 2
    assert tree.ucm2().tolist() == [[0, 0, 0.75, 0, 0.25, 0, 0]] * 5
    np.testing.assert_array_equal(cf.Hierarchy.from_ucm2(tree.ucm2()).ucm2(), tree.ucm2())


def test_region_graph(tree):
    graph = tree.to_networkx()
    assert dict(graph.edges) == {(0, 1): {"weight": 0.75, "length": 2}, (1, 2): {"weight": 0.25, "length": 2}}
    assert tree.to_networkx(regions=2).nodes[1] == {"area": 4, "centroid": (1.5, 0.5)}


@pytest.mark.parametrize(
    ("merges", "heights"), [([[0, 1], [0, 3]], [0, 1]), ([[0, 3], [1, 2]], [0, 1]), ([[1, 2], [0, 3]], [1, 0])]
)
def test_a_broken_tree_is_refused(merges, heights):
    with pytest.raises(cf.InputError):
        cf.Hierarchy(np.array([[0, 1, 2]]), merges, heights)


def test_proposals_give_back_their_masks_and_tight_boxes(rng):
    masks = rng.random((40, 9, 11)) < rng.random((40, 1, 1)) ** 3
    proposals = cf.Proposals.from_masks(masks)
    for index, mask in enumerate(masks):
        y, x = np.nonzero(mask)
        np.testing.assert_array_equal(proposals.mask(index), mask)
        assert proposals.boxes[index].tolist() == ([x.min(), y.min(), x.max() + 1, y.max() + 1] if x.size else [0] * 4)
    assert isinstance(proposals[5:8], cf.Proposals) and len(proposals[5:8]) == 3 and len(proposals[:0].boxes) == 0
    np.testing.assert_array_equal(proposals[5:8].mask(0), masks[5])
