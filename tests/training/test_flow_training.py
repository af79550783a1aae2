import numpy as np
import pytest
from skimage import data as samples

import crispflow as cf
from crispflow.io.weights import read_weights
from crispflow.pipelines.perceptron import Perceptron
from crispflow.training.fitting.perceptron_fitting import fit_perceptron
from crispflow.training.rendering import rendered_pairs
from crispflow.training.rendering.surface_textures import Photograph
from crispflow.training.run import train


@pytest.mark.parametrize("seed", range(3))
def test_a_rendered_pairs_flow_explains_its_frames(monkeypatch, seed):
    monkeypatch.setattr(rendered_pairs, "simulate_camera", lambda frames, nearness, rng: frames)
    first, second, flow = rendered_pairs.render_pair([Photograph(samples.chelsea())], np.random.default_rng(seed))
    true, *wrong = (
        np.median(np.abs(cf.warp(second, flow + shift) - first)) for shift in (0, (1, 0), (-1, 0), (0, 1), (0, -1))
    )
    assert np.isfinite(flow).all() and true < min(wrong)


def test_a_perceptron_learns_what_no_line_separates(rng):
    features = rng.uniform(-1, 1, (4000, 2)).astype(np.float32)
    targets = features.prod(axis=1) > 0
    tensors = fit_perceptron("a", np.column_stack([features, targets, np.ones(4000)]), (16, 8), 300, 0)
    assert np.mean((Perceptron.of(tensors, "a")(features) > 0) == targets) > 0.95


def test_a_recipe_gives_weights_that_the_pipeline_takes(tmp_path, shifted):
    cf.write_image(tmp_path / "images/cat.png", samples.chelsea())
    (tmp_path / "mine.toml").write_text(
        'task = "flow"\nimages = "images"\ndetectors = ["sobel"]\npairs = 2\nsteps = 60\n'
    )
    file = train(tmp_path / "mine.toml", tmp_path / "run")
    assert read_weights(file).card["recipe"]["pairs"] == 2
    bundled = cf.FlowPipeline(cf.load_detector("sobel"))
    own = bundled.with_weights(file)
    assert own.select.identity != bundled.select.identity and own.match.identity != bundled.match.identity
    assert np.abs(own(*shifted).flow - (5, -3)).mean() < 0.1
