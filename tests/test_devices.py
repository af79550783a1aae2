"""What can be checked of GPUs on a machine that has none."""

import json
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import crispflow as cf
from crispflow.backbones import devices, dinov2
from crispflow.backbones.devices import Placement, place
from crispflow.cli import cluster
from crispflow.edges.learned import LearnedDetector
from crispflow.edges.nets import NETWORKS
from crispflow.edges.sources import open_source
from crispflow.pipelines.proposals import Dinov2Embedder
from crispflow.pipelines.segmentation import Sam2Picker
from crispflow.training.engine import processes
from crispflow.training.run import train

aten = torch.ops.aten


class OtherDevice(TorchDispatchMode):
    """Lets ``meta`` stand for a GPU. Mixing devices is an error, and whatever is read back from it is 0.5."""

    convolutions = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        if not any(tensor.is_meta for tensor in tensors):
            return operator(*args, **kwargs)
        if operator is aten._local_scalar_dense.default:
            return torch.tensor(0.5).to(args[0].dtype).item()
        if operator is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return torch.full(args[0].shape, 0.5).to(kwargs.get("dtype") or args[0].dtype)
        # As on CUDA, copies and single numbers may come from the CPU.
        if operator is not aten.copy_.default and any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{operator} got a tensor on the CPU")
        self.convolutions += operator is aten.convolution.default
        return operator(*args, **kwargs)


@pytest.fixture
def meta(monkeypatch):
    monkeypatch.setattr(devices, "_DEVICE_TYPES", ("cpu", "meta"))
    monkeypatch.setattr(devices, "_indexed", lambda device: device)
    # torch has no autocast for this device, and no fused optimiser.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    adamw = torch.optim.AdamW
    monkeypatch.setattr(torch.optim, "AdamW", lambda groups, fused: adamw(groups))
    with OtherDevice() as mode:
        yield mode
    assert mode.convolutions


def test_a_stray_cpu_tensor_fails(meta):
    images = torch.nn.Conv2d(3, 3, 1).to("meta")(torch.zeros(1, 3, 4, 4, device="meta"))
    with pytest.raises(RuntimeError, match="on the CPU"):
        torch.nn.Conv2d(3, 3, 1)(images)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ced", {"detail": 0.8}),
        ("ced-tiny+hed", {"scales": (0.5, 1), "mirror": True}),
        ("ced-large", {}),
        ("casenet:dog,cat", {}),
    ],
)
def test_detectors_run_on_another_device(request, photo, name, options):
    if name.startswith(("ced-large", "casenet")):
        request.getfixturevalue("dinov2")
    request.getfixturevalue("meta")
    detector = cf.load_detector(name, device="meta", **options)
    assert detector.batch_pixels and detector(photo[:33, :45]).shape == (33, 45)
    images = torch.zeros(2, 3, 33, 45, device="meta", requires_grad=True)
    edges = detector.batch(images, differentiable=True)
    edges.sum().backward()
    assert edges.is_meta and images.grad.is_meta


@pytest.mark.filterwarnings("ignore:few matches")
def test_tiles_warps_and_flow_on_another_device(meta):
    detector = cf.load_detector("ced-tiny", device="meta")
    images = torch.zeros(1, 3, 40, 300, device="meta")
    flows = cf.FlowPipeline.from_preset("fast", lambda image: detector(image), match=lambda *_: [[1, 1, 2, 2]])
    flow = flows.batch(images, images)
    assert flow.is_meta and cf.warp(images, flow, fill=0).is_meta and cf.warp(images.long(), flow).is_meta
    detector.tile = 100
    assert detector.batch(images).is_meta and detector.batch(torch.zeros(1, 3, 40, 300)).is_cpu


def test_the_embedder_runs_on_another_device(dinov2, meta, photo):
    superpixels = np.arange(4).reshape(2, 2).repeat(20, axis=0).repeat(20, axis=1)
    assert Dinov2Embedder("meta")(photo[:40, :40], superpixels).shape == (4, 24)


def test_the_rankers_and_the_pickers_encoder_runs_on_the_pipelines_device(meta, toy):
    image, sobel = toy[0], cf.load_detector("sobel")
    assert len(cf.ProposalPipeline(sobel, device="meta")(image).proposals) and (before := meta.convolutions)
    cf.SegmentationPipeline(sobel, device="meta").prepare(image)
    assert meta.convolutions > before


def test_the_refiner_and_sam2_run_on_the_pipelines_device(meta, toy):
    image, mask = toy
    segment = cf.SegmentationPipeline(cf.load_detector("sobel"), device="meta")
    assert segment(image, coarse=mask[::8, ::8]).labels.shape == mask.shape and meta.convolutions
    pytest.importorskip("transformers")
    before, segment = meta.convolutions, replace(segment, pick=Sam2Picker(refine=None))
    assert segment(image, clicks=[(5, 5)], box=(0, 0, 50, 50)).labels.shape == mask.shape and meta.convolutions > before


EDGES = 'data.bsds = "BSR"\nvalidation = { bsds = "BSR", splits = ["val"] }\nnetwork.pretrained = "none"\n'
CLASSES = 'task = "semantic-edges"\ndata.voc = "VOC"\n'
RECIPES = {
    "ced": EDGES + 'network.backbone = "tiny"\nteacher = { weights = "ced-tiny", scales = [1], mirror = false }',
    "original-ced": EDGES + 'network.kind = "original-ced"\nnetwork.backbone = "vgg16"\noptimiser.kind = "sgd"',
    "hed": EDGES + 'network.kind = "hed"\nnetwork.backbone = "tiny"\noptimiser.average = 0.5',
    "detail": 'task = "detail"\ndetector = "ced-tiny"\ndata.bsds = "BSR"',
    "refiner": 'task = "refiner"\ndata.bsds = "BSR"\ndetectors = ["sobel"]\nreal = 0\ncrop = 32',
    "casenet": CLASSES + 'network = { kind = "casenet", backbone = "tiny" }\nloss.balanced = true',
    "softmax": CLASSES + 'network = { kind = "casenet", backbone = "tiny", head = "softmax" }',
    "guided-casenet": CLASSES,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECIPES)
def test_a_training_step_on_another_device(request, tmp_path, tiny_bsds, tiny_voc, monkeypatch, name):
    assert set(NETWORKS) <= set(RECIPES)
    if name == "guided-casenet":
        request.getfixturevalue("dinov2")
        monkeypatch.setattr(dinov2.Dinov2Tokens, "checksum", "of no values")
    request.getfixturevalue("meta")
    monkeypatch.setattr("crispflow.training.engine.loop.save_plot", lambda *_: None)
    crop = "" if name == "refiner" else "augmentation.crop = 32"
    (tmp_path / "r.toml").write_text(f"{RECIPES[name]}\n{crop}\noptimiser.steps = 1\noptimiser.batch = 2")
    train(tmp_path / "r.toml", tmp_path / "run", device="meta")
    stored = torch.load(tmp_path / "run/checkpoint.pt", weights_only=True)
    assert len(stored["losses"]) == 1 and all(tensor.is_meta for tensor in stored["parts"]["network"].values())


@pytest.fixture
def two_gpus(monkeypatch):
    """torch's answers on a machine with two GPUs of the Ampere class, of which each thread starts on the first."""
    current = threading.local()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: getattr(current, "index", 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(current, "index", torch.device(device).index))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_cuda_means_the_gpu_that_was_current(two_gpus):
    torch.cuda.set_device("cuda:1")
    placement = place()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(lambda: placement.device).result() == torch.device("cuda:1")
    assert placement.precision == "bf16" and place(torch.device("cuda:0")).device.index == 0


@pytest.mark.parametrize("device", ["cuda:2", "mps"])
def test_an_absent_device_is_named_beside_those_present(two_gpus, device):
    with pytest.raises(cf.InputError, match=f"'{device}' was asked for.* cpu, cuda:0, cuda:1$"):
        place(device)


def test_mps_is_accepted(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert place("mps") == Placement(torch.device("mps:0"), "fp32")


@pytest.mark.parametrize(("variables", "index"), [({"LOCAL_RANK": "0"}, 0), ({}, 1)])
def test_each_rank_takes_a_gpu_with_or_without_local_rank(two_gpus, monkeypatch, variables, index):
    environment = {"WORLD_SIZE": "4", "RANK": "3", "MASTER_ADDR": "unused", "MASTER_PORT": "1"} | variables
    group = SimpleNamespace(get_rank=lambda: 3, get_world_size=lambda: 4)
    group.init_process_group = group.destroy_process_group = lambda *_, **__: None
    monkeypatch.setattr(processes, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(processes, "distributed", group)
    with processes.join(place()) as world:
        assert world.placement.device.index == torch.cuda.current_device() == index


RECENT = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.mark.parametrize(
    ("capabilities", "built", "expected"),
    [
        ([(6, 1), (7, 0)], RECENT, "cpu"),
        ([(6, 1), (8, 9)], RECENT, "cuda:1"),
        ([(12, 0), (10, 0)], "sm_50 sm_80 sm_90 sm_90a", "cpu"),
        ([(12, 0), (9, 0)], "sm_90 compute_90", "cuda:0"),
        ([(8, 0), (8, 6)], "sm_86 compute_86", "cuda:1"),
        ([(11, 0), (11, 0)], "gfx90a gfx1100", "cuda:0"),
    ],
)
def test_auto_takes_only_a_gpu_that_torch_has_kernels_for(two_gpus, monkeypatch, capabilities, built, expected):
    monkeypatch.setattr(
        torch.cuda, "get_device_capability", lambda device: capabilities[getattr(device, "index", device)]
    )
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "GeForce")
    assert str(place("auto").target) == expected
    if expected != "cuda:0":
        with pytest.raises(cf.InputError, match=f"no kernels for cuda:0, a GeForce .* only for {built.split()[0]}"):
            place("cuda")


@pytest.mark.parametrize("gradients", [torch.enable_grad, torch.inference_mode])
def test_fp32_convolutions_are_told_to_use_no_tf32_in_this_thread_alone(two_gpus, monkeypatch, gradients):
    network = torch.nn.Sequential(
        torch.nn.Conv2d(2, 4, 3, stride=(2, 1), padding=(1, 2), dilation=2, groups=2),
        torch.nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=(1, 0), dilation=3, bias=False),
    )
    images, allowed, convolution = torch.rand(1, 2, 9, 11), [], torch._convolution

    def recorded(*args, **options):
        allowed.append(options["allow_tf32"])
        return convolution(*args, **options)

    monkeypatch.setattr(torch, "_convolution", recorded)
    with place("cuda", "bf16").exact_fp32():
        expected = network(images)
    with place("cuda", "fp32").exact_fp32(), gradients(), ThreadPoolExecutor(1) as thread:
        thread.submit(network, images).result()
        assert allowed == []
        exact = network(images)
    assert allowed == [False, False] and torch.equal(exact, expected)
    assert exact.requires_grad == (gradients is torch.enable_grad)


def test_fp32_sets_none_of_torchs_switches(two_gpus, monkeypatch):
    changed = []
    for setter in ("_set_cudnn_allow_tf32", "_set_cublas_allow_tf32", "_set_fp32_precision_setter"):
        monkeypatch.setattr(torch._C, setter, lambda *values: changed.append(values), raising=False)
    before = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    with place("cuda", "fp32").exact_fp32():
        torch.nn.functional.conv2d(torch.rand(1, 1, 3, 3), torch.rand(1, 1, 3, 3), padding=1)
        # Reading these raises while the old and the new switches disagree.
        assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == before
    assert changed == []


def test_threads_take_turns_on_a_gpu(two_gpus):
    placement, entered = place("cuda:0", "fp32"), threading.Event()

    def forward():
        with placement.inference():
            entered.set()

    with ThreadPoolExecutor(1) as thread:
        with placement.inference():
            waiting = thread.submit(forward)
            assert not entered.wait(0.2)
        waiting.result()


def with_memory_for(pixels, error):
    """A detector whose forward pass fails on more pixels, and the shapes that it was given."""
    detector, shapes = cf.load_detector("ced-tiny", device="cpu", precision="fp32"), []

    def allocate(_, inputs):
        count, _, height, width = inputs[0].shape
        shapes.append((count, height, width))
        if count * height * width > pixels:
            raise error

    detector.network.register_forward_pre_hook(allocate)
    return detector, shapes


@pytest.mark.parametrize(
    "error", [torch.cuda.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")]
)
def test_a_lack_of_memory_halves_the_batch(error):
    detector, shapes = with_memory_for(2 * 20 * 20, error)
    images = torch.rand(5, 3, 20, 20)
    maps = detector.batch(images)
    assert [count for count, _, _ in shapes] == [5, 2, 2, 1]
    torch.testing.assert_close(maps[4:], detector.batch(images[4:]))


def test_a_lack_of_memory_halves_the_tile_and_at_last_gives_one_line(photo):
    image, error = np.hstack([photo[:128]] * 5), torch.cuda.OutOfMemoryError("CUDA")
    detector, shapes = with_memory_for(128 * 400, error)
    with pytest.warns(UserWarning, match="tiles of 256 px and not 1024"):
        tiled = detector(image).strength
    assert np.abs(tiled - with_memory_for(np.inf, error)[0](image).strength).mean() < 0.002
    assert shapes[0] == (1, 128, 1280) and detector.tile == 1024
    with pytest.raises(cf.InputError, match=r"^out of memory on cpu for 1280x128, .*$"):
        with_memory_for(0, error)[0](image)
    with pytest.raises(RuntimeError, match="another fault"):
        with_memory_for(0, RuntimeError("another fault"))[0](image)


def test_a_retry_finds_the_failed_attempt_freed_even_while_its_error_is_kept():
    detector, errors, failed, held = cf.load_detector("ced-tiny", device="cpu", precision="fp32"), [], [], []

    def allocate(_, inputs):
        held.append(sum(tensor() is not None for tensor in failed))
        if len(inputs[0]) > 1:
            failed.append(weakref.ref(inputs[0]))
            errors.append(torch.cuda.OutOfMemoryError("CUDA"))
            raise errors[-1]

    detector.layers.top.register_forward_pre_hook(allocate)
    detector.batch(torch.rand(4, 3, 8, 8))
    assert len(failed) == 2 and held == [0] * 6


def test_attention_in_bf16_on_the_cpu_survives_keys_with_a_common_offset():
    generator = torch.Generator().manual_seed(0)
    query, key, value = torch.randn(3, 1, 2, 30, 64, generator=generator).bfloat16()
    expected = torch.nn.functional.scaled_dot_product_attention(query.float(), (key + 30).float(), value.float())
    attended, _ = dinov2._attend(None, query, key + 30, value)
    assert (attended.transpose(1, 2) - expected).abs().max() < 0.02


def test_the_cpu_running_out_of_memory_gives_one_line():
    with pytest.raises(cf.InputError, match="out of memory on cpu"), place("cpu").inference():
        torch.empty(2**60, dtype=torch.uint8)


def test_a_transformers_that_has_turned_torch_off_is_named(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("transformers"), "is_torch_available", lambda: False)
    monkeypatch.setenv(dinov2.FOLDER_VARIABLE, "not loaded before")
    with pytest.raises(cf.InputError, match=r"does not support torch .*: upgrade torch"):
        cf.load_detector("ced-large")


def test_a_worker_resolves_the_device_and_records_what_ran(tmp_path, photo, run, monkeypatch):
    def on_a_worker(function, jobs, *_):
        """Its GPU is the CPU in bf16, which the client would not have chosen."""
        asked.clear()
        monkeypatch.setattr(devices, "_indexed", lambda device: asked.append(str(device)) or torch.device("cpu"))
        monkeypatch.setattr(devices, "_has_bf16", lambda device: True)
        return [pickle.loads(cloudpickle.dumps(function))(job) for job in jobs]

    asked = []
    monkeypatch.setattr(cluster, "connected", lambda address: nullcontext(address))
    monkeypatch.setattr("crispflow.runs.images.spread", on_a_worker)
    cf.write_image(tmp_path / "a.png", photo[:20, :20])
    command = ["edges", tmp_path / "a.png", "-o", tmp_path / "e.png", "-d", "ced-tiny", "--device"]
    assert "'cuda:7' was asked for" in run(*command, "cuda:7").err
    assert "unknown device" in run(*command, "cdua", "--scheduler", "cluster").err
    assert run(*command, "cuda:7", "--scheduler", "cluster").code == 0 and asked == ["cuda:7"]
    with Image.open(tmp_path / "e.png") as written:
        assert json.loads(written.text["crispflow"])["detector"]["precision"] == "bf16"


def test_a_users_module_moves_to_the_device_that_is_named(meta, tmp_path, monkeypatch, photo):
    (tmp_path / "own_network.py").write_text("import torch\nnetwork = torch.nn.Conv2d(3, 1, 1)")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_source("own_network:network", device="auto").network.weight.is_cpu
    detector = open_source("own_network:network", device="meta")
    assert detector.network.weight.is_meta and detector(photo).shape == photo.shape[:2]


@pytest.fixture
def batch_sizes(monkeypatch):
    """Calling it makes detectors ask for batches, as on a GPU. The list that it returns gets their sizes."""
    sizes, detect_all = [], LearnedDetector.detect_all

    def counted(self, images):
        sizes.append(len(images))
        if any(image.shape[0] == 13 for image in images):
            raise cf.InputError("too large")
        return detect_all(self, images)

    def start(pixels):
        monkeypatch.setattr(LearnedDetector, "batch_pixels", pixels)
        monkeypatch.setattr(LearnedDetector, "detect_all", counted)
        return sizes

    return start


def test_a_folder_in_batches_gives_the_same_files_and_names_each_bad_one(tmp_path, photo, run, batch_sizes):
    for number, height in enumerate([20, 20, 20, 20, 30, 0, 13, 13, 20]):
        cf.write_image(tmp_path / f"in/{number}.png", photo[9 * number :][: height or 1, :40])
    (tmp_path / "in/5.png").write_text("no picture")
    command = ["edges", tmp_path / "in", "-d", "ced-tiny", "--format", "npy", "--precision", "fp32", "-o"]
    run(*command, tmp_path / "single")
    sizes = batch_sizes(3 * 20 * 40)
    result = run(*command, tmp_path / "batched")
    assert result.code == 2 and [line.split(".png")[0][-1] for line in result.err.splitlines()] == ["5", "6", "7"]
    assert sorted(sizes) == [1, 1, 1, 1, 1, 2, 3]
    for number in (0, 1, 2, 3, 4, 8):
        single, batched = (np.load(tmp_path / f"{kind}/{number}.npy") for kind in ("single", "batched"))
        np.testing.assert_allclose(batched, single, atol=1e-4)


@pytest.mark.parametrize("command", [["edges"], ["flow", "--preset", "fast", "--backward", "back"]])
def test_a_clip_in_batches_gives_the_same_results_up_to_its_damage(
    tmp_path, photo, run, batch_sizes, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    for number in range(5):
        cf.write_image(f"in/{number}.png", photo[40:104, 60 + 3 * number :][:, :80])
    (tmp_path / "in/5.png").write_text("no picture")
    options = ["in", "--frames", ":", "-d", "ced-tiny", "--precision", "fp32", "-o"]
    expected = run(*command, *options, "single")
    sizes = batch_sizes(3 * 64 * 80)
    result = run(*command, *options, "batched")
    assert sizes == [3, 2] and result.code == 2 and result.err == expected.err
    names = sorted(path.name for path in (tmp_path / "batched").glob("[!.]*"))
    assert len(names) == (5 if command == ["edges"] else 4)
    for name in names:
        read = cf.read_edges if command == ["edges"] else cf.read_flow
        np.testing.assert_allclose(read(f"batched/{name}"), read(f"single/{name}"), atol=0.005)
