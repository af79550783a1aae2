import numpy as np

import crispflow as cf
from crispflow.pipelines.flow import MotionFocus
from crispflow.pipelines.flow.cost import FLAT_COST


def test_an_edge_counts_by_the_jump_in_flow_across_it():
    cost, flow = np.full((4, 20), FLAT_COST, np.float32), np.zeros((4, 20, 2), np.float32)
    cost[:, [3, 10]] += 1
    flow[:, 10:] = 3, 4
    expected = np.full((4, 20), FLAT_COST)
    expected[:, [3, 10]] += 0.1, (0.1 + 2.1) / 2
    np.testing.assert_allclose(MotionFocus(jump=5, texture=0.1, boundary=2.1)(cost, flow), expected, rtol=1e-5)


def test_a_power_favours_strong_edges_and_keeps_the_mean():
    edges, still = np.float32([[1, 0, 3, 0]]), np.zeros((1, 4, 2), np.float32)
    focused = MotionFocus(texture=1, power=2)(edges + FLAT_COST, still) - FLAT_COST
    np.testing.assert_allclose(focused, [[0.4, 0, 3.6, 0]], atol=1e-5)


def test_the_pipeline_keeps_a_motion_boundary_and_drops_a_texture_edge(sliding):
    edges, costs = np.zeros((120, 160), np.float32), []
    edges[29:80, [39, 89]] = edges[[29, 79], 39:90] = edges[:, 135] = 1

    def refine(first, second, flow, cost):
        costs.append(cost)
        return flow

    for focus in (MotionFocus(texture=0.05, power=1), None):
        cf.FlowPipeline(None, focus=focus, refine=refine)(*sliding[:2], edges=edges)
    focused, plain = (cost[40:70] - FLAT_COST for cost in costs)
    assert focused[:, 39].mean() > 1.5 * plain[:, 39].mean() and focused[:, 135].mean() < 0.1 * plain[:, 135].mean()
