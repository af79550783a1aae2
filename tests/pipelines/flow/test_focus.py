import numpy as np

from crispflow.pipelines.flow import MotionFocus
from crispflow.pipelines.flow.cost import FLAT_COST


def test_an_edge_counts_by_the_jump_in_flow_across_it():
    cost, flow = np.full((4, 20), FLAT_COST, np.float32), np.zeros((4, 20, 2), np.float32)
    cost[:, [3, 10]] += 1
    flow[:, 10:] = 3, 4
    expected = np.full((4, 20), FLAT_COST)
    expected[:, [3, 10]] += 0.1, (0.1 + 2.1) / 2
    np.testing.assert_allclose(MotionFocus(jump=5, texture=0.1, boundary=2.1)(cost, flow), expected, rtol=1e-5)
