import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.edges.sources import open_source
from crispflow.io.cache import key_digest
from crispflow.ops.filters import blur
from crispflow.types.stages import declares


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


@dataclass
class Channel:
    """A user's detector that declares all it can."""

    index: int = 0

    cacheable = thread_safe = True
    batch_pixels = 3 * 40 * 40

    def __post_init__(self):
        self.batches = []

    def __call__(self, image):
        return image[..., self.index] / 1000

    def detect_all(self, images):
        self.batches.append(len(images))
        return list(map(self, images))


class Subclass(Channel):
    pass


WRAPPERS = {
    "alone": cf.as_detector,
    "mean": lambda own: cf.as_detector(own, cf.load_detector("sobel")),
    "bounded": lambda own: cf.as_detector(own, max_size=32),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_what_a_users_detector_declares_is_kept(wrap, photo):
    detector, images = wrap(own := Channel()), [photo[:40, 9 * shift :][:, :40].copy() for shift in range(5)]
    assert declares(detector, "thread_safe") and detector.batch_pixels == own.batch_pixels
    maps = detector.batch(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
    np.testing.assert_allclose(maps[:, 0], [detector(image).strength for image in images], atol=1e-6)
    assert own.batches == [3, 2]
    assert None is not key_digest(detector) == key_digest(wrap(Channel())) != key_digest(wrap(Channel(1)))
    for undeclared in (Subclass(), lambda image: own(image)):
        assert key_digest(wrap(undeclared)) is None and not declares(wrap(undeclared), "thread_safe")


def test_a_module_that_asks_for_batches_gets_them(photo):
    module, sizes = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1), torch.nn.Hardtanh(0, 0.4)), []
    module.thread_safe, module.batch_pixels = True, 10**6
    module.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    detector = cf.as_detector(module)
    second = detector.detect_all([photo[:9], photo[9:18]])[1]
    assert declares(detector, "thread_safe") and detector.batch_pixels == 10**6 and sizes == [2]
    np.testing.assert_allclose(second.strength, detector(photo[9:18]).strength, atol=1e-6)


def test_a_users_detector_joins_a_mean_by_its_name(tmp_path, monkeypatch, photo):
    (tmp_path / "own_edges.py").write_text("def red(image):\n    return image[..., 0] / 1000\nred.thread_safe = True")
    monkeypatch.syspath_prepend(tmp_path)
    detector = open_source("none+own_edges:red", max_size=300)
    assert declares(detector, "thread_safe") and not declares(detector, "cacheable")
    np.testing.assert_allclose(detector(photo).strength, photo[..., 0] / 2000, atol=1e-6)


def test_a_detect_all_that_loses_an_image_is_refused(photo):
    own = Channel()
    own.detect_all = lambda images: [own(images[0])]
    with pytest.raises(cf.InputError, match="give 2 edge maps, got 1"):
        cf.as_detector(own).detect_all([photo, photo])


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
