"""The edge detectors on BSDS500 test: accuracy, crispness, cost, and the CED paper's ablation.

The part ``ablation`` needs the runs of the recipes in edges/ablation.
"""

import numpy as np
import torch
from bench import (
    PICTURES,
    RUNS,
    cached_edges,
    data_folder,
    median_seconds,
    paired_crispness,
    run_parts,
    with_stored_tokens,
)

import crispflow as cf
from crispflow.backbones.devices import place
from crispflow.edges.nets import build_network
from crispflow.edges.registry import weights_file
from crispflow.io.weights import read_weights
from crispflow.viz import plots

DATA = data_folder()
TEST = cf.datasets.bsds(DATA / "BSDS500", "test")
TRUTHS = cf.eval.Lazy(lambda item: item.boundaries(), TEST)
SHIPPED = ("ced-large", "ced", "ced-tiny", "hed")


def scored(metric, detector):
    return metric(cf.eval.Lazy(lambda item: cached_edges(with_stored_tokens(detector), item.image()), TEST), TRUTHS)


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
            "precision": placement.precision,
            "million parameters": sum(int(np.prod(tensor.shape)) for tensor in tensors.values()) / 1e6,
            "481x321": round(1000 * small[name]),
            "1024x436": round(1000 * large[name]),
            "times faster than VGG16": large["CED on VGG16"] / large[name],
        }


if __name__ == "__main__":
    run_parts(__doc__, accuracy, multiscale, mirror, ablation, cost)
