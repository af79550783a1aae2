import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.edges.sources import open_source
from crispflow.ops.filters import blur


@pytest.mark.parametrize("name", ["ced", "ced-tiny", "hed"])
def test_onnx_equals_torch_at_any_size(tmp_path, photo, run, name):
    pytest.importorskip("onnxruntime")
    assert run("export", "-d", name, "-o", tmp_path / "model.onnx").code == 0
    exported, own = open_source(str(tmp_path / "model.onnx")), cf.load_detector(name, device="cpu", precision="fp32")
    for image in (photo[:1, :1], photo[:64, :96], photo[:131, :77]):
        np.testing.assert_allclose(exported(image).strength, own(image).strength, atol=1e-3)


def test_a_module_runs_in_eval_mode_and_is_left_as_it_was(photo):
    module = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Conv2d(3, 1, 1), torch.nn.Sigmoid())
    first, second = (cf.as_detector(module)(photo).strength for _ in range(2))
    assert (first == second).all() and module.training


def test_a_module_stays_in_eval_mode_while_another_thread_finishes(photo):
    entered, left, modes = threading.Event(), threading.Event(), []

    class Slow(torch.nn.Module):
        def forward(self, images):
            if entered.is_set():
                left.wait(5)
            else:
                entered.set()
                left.wait(0.3)
            modes.append(self.training)
            return images[:, 0]

    detector = cf.as_detector(module := Slow())
    with ThreadPoolExecutor(2) as threads:
        threads.submit(detector, photo).add_done_callback(lambda _: left.set())
        entered.wait(5)
        threads.submit(detector, photo).result()
    assert modes == [False, False] and module.training


def test_a_model_file_reaches_a_worker_and_is_loaded_once(tmp_path, photo, run):
    pytest.importorskip("onnxruntime")
    run("export", "-d", "ced-tiny", "-o", tmp_path / "model.onnx")
    sent = pickle.dumps(detector := open_source(str(tmp_path / "model.onnx")))
    assert pickle.loads(sent) is pickle.loads(sent)
    np.testing.assert_array_equal(pickle.loads(sent)(photo[:40]), detector(photo[:40]))


def test_a_function_is_checked(photo):
    with pytest.raises(cf.InputError, match="sizes differ"):
        cf.as_detector(lambda image: np.zeros((3, 3)))(photo)


def test_a_file_that_is_no_forest_is_refused(tmp_path):
    (tmp_path / "model.yml").write_text("%YAML:1.0\nsomething: 1\n")
    with pytest.raises(cf.InputError, match="Structured Edges"):
        open_source(str(tmp_path / "model.yml"))


def test_a_combination_is_the_mean(photo):
    both, sobel = (cf.load_detector(name)(photo).strength for name in ("sobel+none", "sobel"))
    np.testing.assert_allclose(both, sobel / 2)


def test_several_scales_and_a_mirror_keep_a_step_in_place(rng):
    image = rng.integers(40, 50, (64, 70, 3), np.uint8)
    image[:, 31:] += np.uint8([170, 140, 60])
    assert cf.load_detector("ced", scales=(0.5, 1, 2), mirror=True)(image).strength.mean(axis=0).argmax() == 30


def test_edge_points_lie_on_a_circle_and_face_its_centre():
    y, x = np.indices((80, 80)) + 0.5
    points = cf.edge_points(blur(np.exp(-((np.hypot(x - 40, y - 40) - 25.3) ** 2)).astype(np.float32), 0.3))
    dx, dy = (points.positions - 40).T
    assert len(points) > 130 and np.abs(np.hypot(dx, dy) - 25.3).max() < 0.15
    assert np.abs(np.sin(points.normals - np.arctan2(dy, dx))).max() < 0.05
