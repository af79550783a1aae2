import numpy as np

import crispflow as cf


def test_the_colour_wheel():
    flow = np.array([[[2, 0], [1, 0], [0, 0], [-2, 0], [np.nan, 0]]])
    assert cf.viz.flow_colours(flow)[0].tolist() == [[255, 0, 0], [255, 128, 128], [255] * 3, [0, 209, 255], [0] * 3]


def test_true_false_and_missed_edges_are_green_red_and_blue():
    edges, truth = np.zeros((2, 1, 9))
    edges[0, [0, 4]] = truth[0, [0, 8]] = 1
    picture = cf.viz.boundary_picture(edges, truth, 0.5, nms=False)[0]
    assert picture[[0, 4, 8]].argmax(axis=1).tolist() == [1, 0, 2] and (picture[1] == 255).all()


def test_titles_stay_text_in_a_plot(tmp_path):
    score = cf.eval.proposals([[[0, 0, 1, 1]]], [[[1]]])
    figure = cf.viz.plots.plot_proposals({"_my $\\bad{ model$": score})
    cf.viz.plots.save_plot(tmp_path / "a.svg", figure)
    assert "_my $\\bad{ model$" in figure.axes[0].get_legend().get_texts()[0].get_text()
