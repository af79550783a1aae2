"""Tensors in and out: batches, gradients and collation."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.data import DataLoader

import crispflow as cf
from crispflow.pipelines.flow import pipeline as flow_module


def as_batch(*images):
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


@pytest.fixture(scope="module")
def tiny():
    return cf.load_detector("ced-tiny", device="cpu", precision="fp32")


@pytest.fixture(scope="module")
def fast():
    return cf.FlowPipeline.from_preset("fast", cf.load_detector("sobel"))


def test_a_batch_of_flows_equals_single_calls(fast, shifted, monkeypatch):
    # Two pairs then run side by side, and the third alone.
    monkeypatch.setattr(flow_module, "thread_count", lambda: 2)
    a, b = shifted
    flows = fast.batch(as_batch(a, b, a), as_batch(b, a, a))
    assert flows.shape == (3, 2, 120, 160) and flows.dtype == torch.float32
    np.testing.assert_allclose(flows.flatten(2).median(dim=2).values, [[5, -3], [-5, 3], [0, 0]], atol=0.1)
    for flow, pair in zip(flows, [(a, b), (b, a), (a, a)], strict=True):
        np.testing.assert_array_equal(flow.permute(1, 2, 0), fast(*pair).flow)
    as_bytes = (torch.from_numpy(frame).permute(2, 0, 1)[None] for frame in shifted)
    assert torch.equal(fast.batch(*as_bytes), flows[:1])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (torch.zeros(3, 3, 8, 9), r"first batch is \(2, 3, 8, 9\) but the second is \(3, 3, 8, 9\)"),
        (torch.zeros(2, 3, 9, 8), r"first batch is \(2, 3, 8, 9\) but the second is \(2, 3, 9, 8\)"),
        (torch.zeros(2, 3, 8, 9, device="meta"), "first batch is on cpu but the second is on meta"),
        (torch.zeros(2, 8, 9, 3), r"second batch of shape \(N, 3, H, W\)"),
        (-torch.ones(2, 3, 8, 9), r"second batch in \[0, 1\]"),
        (torch.full((2, 3, 8, 9), torch.nan), "NaN"),
        (np.zeros((2, 3, 8, 9)), "got ndarray"),
    ],
)
def test_batches_that_do_not_fit_are_named(fast, second, message):
    with pytest.raises(cf.InputError, match=message):
        fast.batch(torch.zeros(2, 3, 8, 9), second)


def test_what_bicubic_resizing_leaves_is_clipped(tiny):
    board = torch.from_numpy(np.indices((12, 12)) // 2).sum(dim=0).remainder(2).float().expand(1, 3, -1, -1)
    resized = functional.interpolate(board, scale_factor=3, mode="bicubic")
    clipped = resized.clamp(0, 1)
    assert resized.min() < -0.3 and resized.max() > 1.3
    assert torch.equal(tiny.batch(resized), tiny.batch(clipped))
    np.testing.assert_array_equal(cf.as_image(resized), cf.as_image(clipped))
    np.testing.assert_array_equal(cf.EdgeMap(resized[0, 0]), clipped[0, 0])
    for normalised in (2 * clipped - 1, clipped - 0.5):
        with pytest.raises(cf.InputError, match=r"in \[0, 1\]"):
            cf.as_image(normalised)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64, bool])
@pytest.mark.parametrize("fill", [None, 1])
def test_tensors_warp_as_arrays_do(rng, dtype, fill):
    values = rng.integers(0, 2 if dtype is bool else 200, (2, 6, 7, 3)).astype(dtype)
    # OpenCV samples to a 32nd of a pixel. Odd multiples avoid ties between two nearest pixels.
    flows = (2 * rng.integers(-50, 50, (2, 6, 7, 2)) + 1).astype(np.float32) / 32
    flows[0, 1, 2] = np.nan
    expected = np.stack([cf.warp(*pair, fill=fill) for pair in zip(values, flows, strict=True)])
    batch, fields = (torch.from_numpy(array).permute(0, 3, 1, 2) for array in (values, flows))
    layouts = [
        (cf.warp(batch, fields, fill=fill).permute(0, 2, 3, 1), expected),
        (cf.warp(batch, flows, fill=fill).permute(0, 2, 3, 1), expected),
        (cf.warp(batch[:, 0], fields, fill=fill), expected[..., 0]),
        (cf.warp(batch[0], fields[0], fill=fill).permute(1, 2, 0), expected[0]),
        (cf.warp(torch.from_numpy(values[0]), flows[0], fill=fill), expected[0]),
        (cf.warp(batch[0, 0], fields[:1], fill=fill), expected[0, ..., 0]),
    ]
    for warped, wanted in layouts:
        assert warped.dtype == batch.dtype
        np.testing.assert_allclose(warped.float(), wanted, atol={np.uint8: 1}.get(dtype, 1e-3))


def test_the_gradient_of_warp(rng):
    values, flows = (torch.tensor(rng.normal(size=(2, 2, 4, 5)), requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(cf.warp, (values, flows))
    # A flow network starts at zero, where the frame's border must not look like a step down to black.
    still = torch.zeros(1, 2, 4, 5, requires_grad=True)
    cf.warp(torch.ones(1, 1, 4, 5), still).sum().backward()
    assert not still.grad.any()


def test_half_precision_keeps_the_pixels_of_a_wide_frame_apart():
    stripes = (torch.arange(3000) % 2).bfloat16().expand(1, 1, 1, -1)
    warped = cf.warp(stripes, torch.ones(1, 2, 1, 3000, dtype=torch.bfloat16))
    torch.testing.assert_close(warped[..., :-1], stripes[..., 1:], atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        (torch.zeros(2, 2, 5, 4), "is 5x4 but the flow is 4x5"),
        (torch.zeros(3, 2, 4, 5), "has 2 items but the flow has 3"),
        (torch.zeros(2, 2, 4, 5, device="meta"), "on cpu but the flow is on meta"),
        (torch.zeros(2, 3, 4, 5), "expected a flow of shape"),
    ],
)
def test_flows_that_do_not_fit_their_tensor_are_named(flow, message):
    with pytest.raises(cf.InputError, match=message):
        cf.warp(torch.zeros(2, 3, 4, 5), flow)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ced", {}),
        ("ced-tiny", {"detail": 0.8, "max_size": 64}),
        ("ced-tiny+hed", {"scales": (0.5, 1), "mirror": True}),
        ("ced-large", {}),
        ("casenet:person", {}),
    ],
)
def test_the_gradient_of_edges_is_the_numerical_one(request, photo, name, options):
    if name in ("ced-large", "casenet:person"):
        request.getfixturevalue("dinov2")
    detector = cf.load_detector(name, device="cpu", precision="fp32", **options)
    images = (0.1 + 0.8 * as_batch(photo[30:70, 90:130])).requires_grad_()
    edges = detector.batch(images, differentiable=True)
    torch.testing.assert_close(edges, detector.batch(images, differentiable=False))
    (gradient,) = torch.autograd.grad(edges.sum(), images)
    # A step along the gradient changes the sum far more than float32 rounds it.
    step = 1e-3 * gradient / gradient.norm()
    ahead, behind = (detector.batch(images.detach() + sign * step).double().sum() for sign in (1, -1))
    assert gradient.norm() > 0.01 and float(ahead - behind) / 2e-3 == pytest.approx(float(gradient.norm()), rel=0.05)


def test_gradients_are_not_dropped_in_silence(fast, shifted):
    images, usual = as_batch(shifted[0]).requires_grad_(), cf.load_detector("ced-tiny", device="cpu")
    with pytest.warns(UserWarning, match="differentiable=True"):
        assert not usual.batch(images).requires_grad
    with pytest.warns(UserWarning, match="no gradient"):
        fast.batch(images, images)
    with warnings.catch_warnings(action="error"), torch.no_grad():
        usual.batch(images)
    # The usual precision may be int8, which has no gradient of its own.
    for detector in (usual, cf.as_detector(torch.nn.Conv2d(3, 1, 1))):
        assert torch.autograd.grad(detector.batch(images, differentiable=True).sum(), images)[0].any()
    for detector, cause in ((fast.detector, "'Sobel' is not"), (cf.load_detector("hed", max_size=64), "max_size=64")):
        with pytest.raises(cf.InputError, match=cause):
            detector.batch(images, differentiable=True)


def test_results_collate(fast, shifted):
    results = [fast(*shifted), fast(*shifted[::-1])]
    batch = next(iter(DataLoader([{"result": result, "id": 7} for result in results], batch_size=2)))["result"]
    np.testing.assert_array_equal(batch.flow, [result.flow for result in results])
    assert batch["edges"].strength.shape == (2, 120, 160) and batch.frames[1].shape == (2, 120, 160, 3)
    assert batch.matches == [result.matches for result in results] and batch.backward is None

    maps = [cf.EdgeMap(np.zeros(shape)) for shape in ((4, 5), (5, 4))]
    with pytest.raises(cf.InputError, match=r"EdgeMap.strength is \(4, 5\) in item 0 but \(5, 4\) in item 1"):
        next(iter(DataLoader(maps, batch_size=2)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_results_collate_in_a_worker_when_torch_is_imported_last():
    script = """
from crispflow import EdgeMap
import torch
class Maps(list):
    def __getitem__(self, index):
        return EdgeMap([[index / 2, 1]])
(batch,) = torch.utils.data.DataLoader(Maps([0, 0]), 2, num_workers=1, multiprocessing_context="fork")
assert batch.strength.tolist() == [[[0, 1]], [[0.5, 1]]]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
