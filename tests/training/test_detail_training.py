import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights
from crispflow.training.engine.muon import Muon
from crispflow.training.examples.detail_targets import photograph_targets
from crispflow.training.rendering.rendered_scenes import render_scene
from crispflow.training.run import train


def recipe(folder, bsds, detector):
    (folder / "dial.toml").write_text(
        f'task = "detail"\ndetector = "{detector}"\nwidths = [4, 4, 4, 4]\n[data]\nbsds = "{bsds.as_posix()}"\n'
        '[augmentation]\ncrop = 64\n[optimiser]\nkind = "muon"\nsteps = 3\nbatch = 2\nwarm_up = 1\n'
    )
    return folder / "dial.toml"


def test_the_dial_is_added_and_the_detector_stays_as_it_was(tmp_path, tiny_bsds, photo):
    file = train(recipe(tmp_path, tiny_bsds, "ced-tiny"), tmp_path / "run", device="cpu")
    before, after = (read_weights(each).tensors for each in (weights_file("ced-tiny"), file))
    assert all(np.array_equal(after[name], before[name]) for name in before if not name.startswith("detail_"))
    assert after["detail_branch.head.weight"].shape == (2, 4, 3, 3)
    plain, fine = (cf.load_detector(weights=file, precision="fp32", detail=each)(photo).strength for each in (None, 1))
    assert np.array_equal(plain, cf.load_detector("ced-tiny", precision="fp32")(photo).strength)
    assert not np.array_equal(plain, fine)


def test_only_a_ced_takes_the_dial(tmp_path, tiny_bsds):
    with pytest.raises(cf.InputError, match="needs a crisp CED"):
        train(recipe(tmp_path, tiny_bsds, "hed"), tmp_path / "run")


def test_a_rendered_scenes_lines_lie_on_its_steps(rng):
    on, beside = [], []
    for _ in range(8):
        scene = render_scene(96, lambda: rng.integers(0, 256, (1, 1, 3), np.uint8).repeat(96, 0).repeat(96, 1), rng)
        step = np.abs(scene.image[1:, 1:] - scene.image[:-1, :-1]) + np.abs(scene.image[1:, :-1] - scene.image[:-1, 1:])
        clear = scene.lines & (scene.contrast > 0.2)
        on += list(step[clear[:-1, :-1]].sum(axis=1))
        beside.append([step[np.roll(clear, shift, (0, 1))[:-1, :-1]].sum() for shift in (-1, 0, 1)])
    assert np.median(on) > 0.4 and np.sum(beside, axis=0).argmax() == 1


def test_an_annotators_line_is_moved_onto_the_step():
    image, lines = np.zeros((32, 32, 3), np.uint8), np.zeros((1, 32, 32), bool)
    image[:, 16:], lines[0, :, 17] = 200, True
    outlines, fine = photograph_targets(image, lines)
    assert np.flatnonzero(outlines[16]).tolist() == [15, 16, 17, 18, 19]
    assert np.flatnonzero(fine[16]).tolist() == [15] and fine[16, 15] > 0.95


def test_muon_steps_equally_in_every_direction():
    weights = torch.nn.Parameter(torch.zeros(16, 16, 1, 1))
    weights.grad = torch.diag(torch.linspace(0.1, 1, 16))[..., None, None]
    Muon([{"params": [weights], "lr": 1.0, "weight_decay": 0.0}]).step()
    steps = -weights.detach()[..., 0, 0].diag()
    assert steps.min() > 0 and steps.max() / steps.min() < 2
