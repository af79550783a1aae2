"""Our networks on a device: agreement with the CPU, speed, video flow, and a run that is killed and resumed.

It needs no data. `--device` is cuda unless you name another. The exit status is 1 if a check fails.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from bench import median_seconds, run_parts
from skimage import data as samples

import crispflow as cf
from crispflow import cli
from crispflow.backbones.devices import place
from crispflow.backbones.dinov2 import Dinov2Tokens
from crispflow.backbones.sam2 import Sam2
from crispflow.io.videos import video_writer
from crispflow.io.weights import read_weights
from crispflow.ops.outlines import label_boundaries

NETWORKS = ("ced", "ced-tiny", "hed", "ced-large", "casenet")
TOLERANCES = {"fp32": 0.001, "bf16": 0.05, "fp16": 0.05}
SINTEL, BSDS = (1024, 436), (481, 321)
RECIPE = """
checkpoint_every = 4
data = { images = "images", edges = "edges" }
network.start = "ced-tiny"
augmentation.crop = 64
optimiser = { steps = 40, batch = 4, warm_up = 2 }
"""

parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--device", default="cuda")
options, sys.argv[1:] = parser.parse_known_args()
failures = []


def check(passed, what):
    if not passed:
        failures.append(what)
    return "ok" if passed else "FAILED"


def on_cpu():
    return place(options.device).device.type == "cpu"


def panning(count, size):
    """Frames of a camera that moves so that the flow is (-2, -1)."""
    width, height = size
    scene = cv2.resize(samples.rocket(), (width + 2 * count, height + count), interpolation=cv2.INTER_CUBIC)
    scene = cv2.addWeighted(scene, 0.5, cv2.resize(samples.astronaut(), scene.shape[1::-1]), 0.5, 0)
    return [scene[step : step + height, 2 * step : 2 * step + width].copy() for step in range(count)]


def as_batch(images, device):
    return torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2) / 255


def command(*arguments):
    """The seconds of a `crispflow` command in this process, so without the imports."""
    start = time.perf_counter()
    try:
        with redirect_stdout(None):
            cli.main([*map(str, arguments), "--device", options.device])
    except SystemExit as stop:
        if stop.code:
            raise
    return time.perf_counter() - start


def agreement():
    """Each network beside fp32 on the CPU: the largest and the mean difference"""
    # Most CPUs only emulate half precision, very slowly.
    image = cv2.resize(samples.astronaut(), (96, 96) if on_cpu() else (512, 512), interpolation=cv2.INTER_AREA)

    def edges(name, device, precision):
        return cf.load_detector(name, device=device, precision=precision).batch(as_batch([image], device)).cpu()

    def tokens(device, precision):
        """As unit vectors, which is how proposals use them."""
        features = Dinov2Tokens(place(device, precision), 10).of_image(image)
        return torch.nn.functional.normalize(torch.from_numpy(features).float(), dim=2)

    def refined(device, precision):
        coarse = cv2.resize(image[..., 0], None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA) / 255
        segment = cf.SegmentationPipeline(cf.load_detector("sobel"), device=device)
        return torch.from_numpy(segment(image, coarse=coarse).scores)

    def sam_mask(device, precision):
        model = Sam2(place(device, precision))
        return torch.from_numpy(model.decode(model.encode(image), [], [], np.array([0.05, 0.03, 0.7, 1]))[0]).sigmoid()

    # The refiner always runs in fp32. SAM 2's steep logits make its largest difference meaningless in half precision.
    fp32_only = {"refiner": refined, "SAM 2": sam_mask}
    for name, run in ({name: partial(edges, name) for name in NETWORKS} | {"DINOv2": tokens} | fp32_only).items():
        expected = run("cpu", "fp32")
        for precision, tolerance in TOLERANCES.items():
            if name in fp32_only and precision != "fp32":
                continue
            difference = (run(options.device, precision) - expected).abs()
            row = {"network": name, "precision": precision, "largest": difference.max().item()}
            verdict = check(row["largest"] <= tolerance, f"{name} in {precision}")
            yield row | {"mean": difference.mean().item(), "allowed": tolerance, "check": verdict}


def gradients():
    """The gradient of an edge loss through a warp, beside that on the CPU"""
    found = []
    for device in ("cpu", options.device):
        detector = cf.load_detector("ced", device=device, precision="fp32")
        flow = torch.full((2, 2, 64, 96), 0.3, device=device, requires_grad=True)
        warped = cf.warp(as_batch(panning(2, (96, 64)), device), flow)
        with detector.placement.exact_fp32():
            detector.batch(warped, differentiable=True).sum().backward()
        found.append(flow.grad.cpu())
    error = ((found[1] - found[0]).norm() / found[0].norm()).item()
    yield {"relative difference": error, "check": check(error < 0.01, "the gradient")}


def speed():
    """Frames a second at 1024x436 by batch size, for tensors that are on the device"""
    sizes = (1, 2) if on_cpu() else (1, 2, 4, 8, 16, 32)
    images = as_batch(panning(max(sizes), SINTEL), options.device)

    def forward(detector, size):
        # Reading a value back waits for the device.
        detector.batch(images[:size])[0, 0, 0, 0].item()

    for name in NETWORKS[:3] if on_cpu() else NETWORKS:
        detector = cf.load_detector(name, device=options.device)
        seconds = median_seconds({size: partial(forward, detector, size) for size in sizes}, 2 if on_cpu() else 10)
        rates = {f"batch {size}": size / seconds[size] for size in sizes}
        yield {"network": name, "precision": detector.precision, **rates}


def folder():
    """`crispflow edges` on 200 JPEGs of 481x321, start-up aside, beside the network alone on the same images"""
    detector = cf.load_detector("ced", device=options.device)
    with tempfile.TemporaryDirectory() as name:
        images, output = Path(name) / "images", Path(name) / "edges"
        for number, frame in enumerate(panning(200, BSDS)):
            cf.write_image(images / f"{number}.jpg", frame)
        decoded = [cf.read_image(path) for path in images.iterdir()]

        def network_seconds(some):
            start = time.perf_counter()
            for image in some:
                detector(image)
            return time.perf_counter() - start

        network_seconds(decoded[:3])
        start_up = min(command("edges", images / "0.jpg", "-o", output) for _ in range(2))
        # Half before and half after, so that a change in the machine's load falls on both sides.
        network = network_seconds(decoded[:100])
        whole = (command("edges", images, "-o", output) - start_up) * 200 / 199
        network += network_seconds(decoded[100:])
    yield {"network s": network, "command s": whole, "ratio": whole / network}


def pairs():
    """`FlowPipeline.batch` on 8 pairs of 512x218, beside 8 calls"""
    frames = as_batch(panning(9, (512, 218)), options.device)
    pipeline = cf.FlowPipeline(cf.load_detector("ced", device=options.device))
    calls = {
        "8 calls s": lambda: list(map(pipeline, frames[:-1], frames[1:])),
        "batch s": lambda: pipeline.batch(frames[:-1], frames[1:]),
    }
    seconds = median_seconds(calls, 2)
    yield seconds | {"ratio": seconds["batch s"] / seconds["8 calls s"]}


def video():
    """`crispflow flow` from a 1024x436 video to .flo files"""
    count = 5 if on_cpu() else 100
    with tempfile.TemporaryDirectory() as name:
        clip, output = Path(name) / "clip.mp4", Path(name) / "flow"
        with video_writer(clip, fps=25) as append:
            for frame in panning(count, SINTEL):
                append(frame)
        for preset in ("fast", "default"):
            arguments = ("flow", clip, "-o", output, "--preset", preset)
            command(*arguments, "--frames", "0:2")
            rate = (count - 1) / command(*arguments)
            errors = [np.linalg.norm(cf.read_flow(path) - (-2, -1), axis=2).mean() for path in output.iterdir()]
            verdict = check(len(errors) == count - 1 and max(errors) < 0.5, f"video flow with {preset}")
            yield {"preset": preset, "pairs a second": rate, "worst AEE": float(max(errors)), "check": verdict}


def training():
    """A run that is killed after its first checkpoint and resumed, beside one that is not"""
    with tempfile.TemporaryDirectory() as name:
        root, image = Path(name), samples.astronaut()
        cf.write_image(root / "images/a.png", image)
        cf.write_edges(root / "edges/a.png", label_boundaries(cv2.blur(image[..., 0], (5, 5)) // 128))
        (root / "run.toml").write_text(RECIPE)
        for precision in ("fp32",) if on_cpu() else TOLERANCES:
            whole, killed = root / f"whole-{precision}", root / f"killed-{precision}"
            arguments = ["train", root / "run.toml", "--precision", precision, "-o"]
            command(*arguments, whole)
            child = [sys.executable, "-m", "crispflow", *arguments, killed, "--device", options.device]
            with subprocess.Popen(child) as process:
                while process.poll() is None and not (killed / "checkpoint.pt").exists():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.01)
                process.kill()
            stopped = len(torch.load(killed / "checkpoint.pt", "cpu", weights_only=True)["losses"])
            command(*arguments, killed)
            first, second = (read_weights(run / "run.safetensors").tensors for run in (whole, killed))
            weights = [key for key in first if key.endswith("weight")]
            difference = max(float(np.abs(first[key] - second[key]).max()) for key in weights)
            # cuDNN's backward pass is not deterministic, so only the CPU repeats a run exactly.
            passed = stopped < 40 and difference <= (0 if on_cpu() else 0.02)
            row = {"precision": precision, "resumed from step": stopped, "largest weight difference": difference}
            yield row | {"check": check(passed, f"resuming in {precision}")}


if __name__ == "__main__":
    try:
        device = place(options.device).device
    except cf.InputError as error:
        sys.exit(str(error))
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name(device) if device.type == 'cuda' else device}")
    run_parts(__doc__, agreement, gradients, speed, folder, pairs, video, training)
    if failures:
        sys.exit(f"\nfailed: {', '.join(failures)}")
