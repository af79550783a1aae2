"""The edge detectors: accuracy, crispness and cost, on BSDS500 test and on pictures unlike it.

The part ``ablation`` needs the runs of the recipes in edges/ablation. On a CPU with bf16, set
ONEDNN_MAX_CPU_ISA=AVX2 for ``precisions``; ONNX Runtime ignores that.
"""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from bench import (
    PICTURES,
    RUNS,
    cached_edges,
    command_cost,
    data_folder,
    median_seconds,
    paired_crispness,
    run_parts,
    with_cached_tokens,
)

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.edges.export import export_onnx
from crispflow.edges.nets import build_network
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights
from crispflow.ops.thinning import thin
from crispflow.viz import plots

DATA = data_folder()
TEST = cf.datasets.bsds(DATA / "BSDS500", "test")
TRUTHS = cf.eval.Lazy(lambda item: item.boundaries(), TEST)
SHIPPED = ("ced-large", "ced", "ced-open", "ced-tiny", "hed")


def scored(metric, detector):
    return metric(cf.eval.Lazy(lambda item: cached_edges(with_cached_tokens(detector), item.image()), TEST), TRUTHS)


def accuracy():
    """One scale. The plots go to docs/pictures"""
    scores = {}
    for name in (*SHIPPED, "sobel"):
        scores[name] = scored(cf.eval.crispness, cf.load_detector(name))
        yield {"detector": name, **scores[name].summary}
    human = cf.eval.human_agreement(TRUTHS)
    curves = {name: score.by_tolerance[0.0075] for name, score in scores.items()}
    plots.save_plot(PICTURES / "precision-recall.svg", plots.plot_precision_recall(curves, human))
    plots.save_plot(PICTURES / "tolerance.svg", plots.plot_tolerance(scores, human))


def multiscale():
    """The scales 0.5, 1 and 2"""
    for name in SHIPPED:
        score = scored(cf.eval.boundaries, cf.load_detector(name, scales=(0.5, 1, 2)))
        yield {"detector": name, "ods": score.ods, "ois": score.ois, "ap": score.ap}


def mirror():
    """One scale, averaged with the mirror image's edges"""
    for name in ("ced-large", "ced", "ced-tiny"):
        yield {"detector": name, **scored(cf.eval.crispness, cf.load_detector(name, mirror=True)).summary}


def ablation():
    """One encoder, BSDS500 only, equal budgets; differences from HED with 95 % intervals over images"""
    names = ("plain-hed", "deconvolution-ced", "plain-ced", "crisp-ced")
    detectors = {name: cf.load_detector(weights=RUNS / f"{name}/{name}.safetensors") for name in names}
    scores = {name: scored(cf.eval.crispness, detector) for name, detector in detectors.items()}
    for name, baseline in [
        *((name, "plain-hed") for name in scores),
        ("plain-ced", "deconvolution-ced"),
        ("crisp-ced", "plain-ced"),
    ]:
        yield {"network": name, "against": baseline, **paired_crispness(scores[name], scores[baseline])}


def cost():
    """Parameters of our own, and milliseconds, warm, beside the paper's VGG16 CED (untrained)"""
    photo, frame = TEST[0].image(), cf.datasets.sintel(DATA / "sintel")[0].frames()[0]
    detectors, placement = {name: cf.load_detector(name) for name in SHIPPED}, place()
    paper = build_network("original-ced", "vgg16").eval().to(placement.device, memory_format=torch.channels_last)

    def vgg16(image):
        with torch.no_grad(), placement.autocast():
            return paper(detectors["ced"].pixels(image)).cpu()

    calls = detectors | {"CED on VGG16": vgg16}
    small, large = (
        median_seconds({n: lambda c=c, i=image: c(i) for n, c in calls.items()}, 3) for image in (photo, frame)
    )
    for name in calls:
        tensors = read_weights(weights_file(name)).tensors if name in SHIPPED else paper.state_dict()
        yield {
            "detector": name,
            "precision": getattr(calls[name], "precision", placement.precision),
            "million parameters": sum(int(np.prod(tensor.shape)) for tensor in tensors.values()) / 1e6,
            "481x321": round(1000 * small[name]),
            "1024x436": round(1000 * large[name]),
            "times faster than VGG16": large["CED on VGG16"] / large[name],
        }


def borders():
    """The strongest edge in flat images of eight colours, and in a black one that runs in tiles"""
    cases = list(product([(75, 101), (96, 64), (3, 5)], product((0, 255), repeat=3)))
    for name in (*SHIPPED, "casenet"):
        detector = cf.load_detector(name)
        flat = max(detector(np.full((*shape, 3), colour, np.uint8)).strength.max() for shape, colour in cases)
        detector.tile = 320
        yield {"detector": name, "flat": flat, "tiled": detector(np.zeros((375, 500, 3), np.uint8)).strength.max()}


def detail():
    """UDED, in which every edge is marked"""
    files = sorted((DATA / "UDED/imgs").iterdir())
    images = [cf.read_image(file) for file in files]
    truths = [[cf.read_edges(DATA / "UDED/gt" / file.name).strength > 0.5] for file in files]
    for name, dial in [("sobel", None), *product(["ced"], [0, None, 0.75, 1]), *product(["ced-tiny"], [None, 1])]:
        score = cf.eval.boundaries(list(map(cf.load_detector(name, detail=dial), images)), truths)
        yield {"detector": name, "detail": str(dial), "ods": score.ods, "ois": score.ois}


def enlarged():
    """BSDS500 test enlarged four times, with max_size=481; the maps are reduced again by their maximum"""
    detector, widths = cf.load_detector("ced", max_size=481), []

    def reduced(item):
        strength = detector(cv2.resize(item.image(), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)).strength
        peaks = cv2.dilate(strength, np.ones((5, 5), np.uint8))
        upper_half = (strength >= peaks / 2) & (peaks > 0.2)
        widths.append(upper_half.sum() / thin(upper_half).sum())
        return strength.reshape(len(strength) // 4, 4, -1, 4).max(axis=(1, 3))

    score = cf.eval.boundaries(cf.eval.Lazy(reduced, TEST), TRUTHS)
    plain = scored(cf.eval.boundaries, detector.detector)
    yield {"ods": score.ods, "plain ods": plain.ods, "px wide at half height": np.mean(widths)}


def large():
    """12 megapixels: warm seconds beside those of a reference, and the whole command's peak memory"""
    small = TEST[0].image()
    small, big = (cv2.resize(small, size, interpolation=cv2.INTER_CUBIC) for size in ((500, 375), (4000, 3000)))
    big = cv2.add(big, np.random.default_rng(0).integers(0, 8, big.shape, np.uint8))
    ced, bounded = cf.load_detector("ced"), cf.load_detector("ced", max_size=1024)
    segment, propose = cf.SegmentationPipeline(ced), cf.ProposalPipeline(ced)
    jobs = {
        "edges --max-size 1024": (lambda: bounded(big), "no max_size", lambda: ced(big)),
        "segment --regions 20": (lambda: segment(big, regions=20), "500x375", lambda: segment(small, regions=20)),
        "propose": (lambda: propose(big), "500x375", lambda: propose(small)),
    }
    with TemporaryDirectory() as folder:
        cf.write_image(file := Path(folder) / "big.jpg", big)
        for command, (call, name, reference) in jobs.items():
            own, other = median_seconds({"own": call, "reference": reference}, 2).values()
            _, megabytes = command_cost(*command.split(), file, "-o", Path(folder) / "out")
            yield {"job": command, "seconds": own, "reference": name, "ratio": own / other, "MB": megabytes}


def contours():
    """The scatter in pixels about rendered discs and straight edges, and the time of contours over ced's"""
    ced, rng = cf.load_detector("ced"), np.random.default_rng(0)

    def disc(x, y, radius):
        return np.hypot(x - 63.3, y - 61.8) - radius

    def line(x, y, angle):
        return (x - 63.3) * np.cos(angle) + (y - 61.8) * np.sin(angle)

    y, x = (np.indices((2048, 2048)) + 0.5) / 16 - 0.5
    for distance, settings in ((disc, np.linspace(10, 50, 8)), (line, np.linspace(0.1, 3, 8))):
        plain, snapped, counts = [], [], []
        for setting in settings:
            cover = (distance(x, y, setting) < 0).reshape(128, 16, 128, 16).mean(axis=(1, 3))[..., None]
            image = np.rint(rng.uniform(20, 90, 3) + cover * rng.uniform(60, 150, 3) + rng.normal(0, 1, (128, 128, 3)))
            image = image.astype(np.uint8)
            for scatters, guide in ((plain, None), (snapped, image)):
                found = cf.contours(ced(image), guide, tolerance=0)
                inner = found.points[((found.points > 4) & (found.points < 123)).all(axis=1)]
                scatters.append(distance(*inner.T, setting).std())
            counts.append(len(found) == 1 and found.closed[0] == (distance is disc))
        yield {"shape": distance.__name__, "map alone": max(plain), "with image": max(snapped), "one line": all(counts)}
    photo = TEST[0].image()
    edges = ced(photo)
    seconds = median_seconds({"contours": lambda: cf.contours(edges, photo), "ced": lambda: ced(photo)})
    print(f"contours with the image take {seconds['contours'] / seconds['ced']:.2f} of ced's time")


def precisions():
    """ced at 1024x436, beside the bare network in fp32 with no margin"""
    import onnxruntime
    from onnxruntime import quantization

    frame = cf.datasets.sintel(DATA / "sintel")[0].frames()[0]
    detectors = {name: cf.load_detector("ced", device="cpu", precision=name) for name in ("fp32", "int8")}
    layers, pixels = detectors["fp32"].layers, detectors["fp32"].pixels(frame)

    def bare():
        logits = layers.logits(pixels.contiguous(memory_format=torch.channels_last))
        return layers.sharpen(layers.presence(logits), logits)

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"image": pixels.numpy()}])

        def get_next(self):
            return next(self.batches, None)

    calls = {"bare fp32": bare, **{name: lambda d=detector: d(frame) for name, detector in detectors.items()}}
    with TemporaryDirectory() as folder:
        files = {name: Path(folder) / f"{name}.onnx" for name in detectors}
        export_onnx(weights_file("ced"), files["fp32"])
        options = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
        quantization.quantize_static(*files.values(), Calibration(), **options)
        for name, file in files.items():
            session = onnxruntime.InferenceSession(file)
            calls[f"ONNX Runtime, {name}"] = lambda s=session: s.run(None, {"image": pixels.numpy()})
    seconds = median_seconds(calls)
    for name, spent in seconds.items():
        ods = scored(cf.eval.boundaries, detectors[name]).ods if name in detectors else ""
        yield {"path": name, "ms": round(1000 * spent), "times as fast": seconds["bare fp32"] / spent, "ods": ods}


if __name__ == "__main__":
    run_parts(
        __doc__, accuracy, multiscale, mirror, ablation, cost, borders, detail, enlarged, large, contours, precisions
    )
