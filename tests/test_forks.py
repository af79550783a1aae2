import os
import subprocess
import sys

import pytest
import torch

import crispflow as cf
from crispflow.backbones.devices import Placement, place

SCRIPT = """
import multiprocessing, os, signal
from concurrent.futures import ProcessPoolExecutor
import cv2, numpy as np, torch

image = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8).repeat(20, 0).repeat(20, 1)
torch.set_num_threads(2)
cv2.setNumThreads(2)
torch.nn.Conv2d(8, 8, 3)(torch.ones(2, 8, 200, 200)).sum()
cv2.GaussianBlur(np.ones((1000, 1000), np.float32), (0, 0), 3)
fork = multiprocessing.get_context("fork")

def work(_=None):
    if os.getpid() != parent:
        signal.alarm(200)
    import crispflow as cf
    detector = cf.load_detector("ced-tiny", device="cpu", precision="fp32")
    return float(cf.SegmentationPipeline(detector)(image, regions=9).edges.strength.mean())

def own_module(_=None):
    signal.alarm(200)
    import crispflow as cf
    detector = cf.as_detector(torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1), torch.nn.Sigmoid()))
    return detector(image.repeat(4, 0)).shape

parent = os.getpid()
with ProcessPoolExecutor(1, fork) as pool:
    assert pool.submit(own_module).result() == (640, 160)
with ProcessPoolExecutor(1, fork) as pool:
    before_any_import = pool.submit(work).result()
expected = work()
assert abs(before_any_import - expected) < 1e-5
with fork.Pool(1) as pool:
    assert abs(pool.apply_async(work).get(220) - expected) < 1e-5
if (child := os.fork()) == 0:
    os._exit(abs(work() - expected) > 1e-5)
assert os.waitpid(child, 0)[1] == 0
assert torch.get_num_threads() == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_detectors_run_in_forks_of_a_process_that_has_used_threads():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=os.environ | {"NUMBA_NUM_THREADS": "2"})


def test_cuda_in_a_fork_names_spawn(monkeypatch, photo):
    detector = cf.load_detector("ced-tiny", device="cpu")
    detector.placement = Placement(torch.device("cuda"), "fp32")
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for use in (place, lambda: detector(photo), lambda: detector.batch(torch.zeros(1, 3, 8, 8))):
        with pytest.raises(cf.InputError, match="spawn"):
            use()
    assert place("cpu").device.type == "cpu"
