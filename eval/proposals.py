"""Proposals on VOC2007 val and hierarchies on BSDS500 test, with the bundled ced."""

import tempfile
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from bench import CACHE, PICTURES, command_cost, data_folder, median_seconds, run_parts

import crispflow as cf
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.proposals import BoxDiversifier, LearnedRanker
from crispflow.viz import plots

DATA = data_folder()
VAL = cf.datasets.voc(DATA / "VOC2007", "val")
TRUTHS = cf.eval.Lazy(lambda item: item.annotation(), VAL)


def quality():
    """Ji by the number of proposals. The plot goes to docs/pictures"""
    ced, scores = cf.load_detector("ced"), {}
    pipelines = {name: cf.ProposalPipeline.from_preset(name, ced, cache=CACHE) for name in ("scg", "mcg", "accurate")}
    pipelines["mcg with no search"] = replace(pipelines["mcg"], rank=LearnedRanker(rounds=0))
    for name, pipeline in pipelines.items():
        results = (pipeline(item.image()) for item in VAL)
        found, by_box = zip(*((each.proposals, BoxDiversifier(1000)(each.candidates)) for each in results), strict=True)
        reordered = cf.eval.proposals(by_box, TRUTHS, boxes=True)
        scores[name], boxes = cf.eval.proposals(found, TRUTHS), cf.eval.proposals(found, TRUTHS, boxes=True)
        yield {
            "preset": name,
            **{f"masks {count or 'all'}": scores[name].at(count)["ji"] for count in (100, 1000, None)},
            **{key: scores[name].at()[key] for key in ("mean_count", "jc", "average_recall")},
            **{f"boxes {count}": boxes.at(count)["ji"] for count in (100, 1000)},
            **{f"--boxes {count}": reordered.at(count)["ji"] for count in (100, 1000)},
        }
    plots.save_plot(PICTURES / "proposals.svg", plots.plot_proposals(scores))


def selective_search(image):
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    search.switchToSelectiveSearchFast()
    return search.process()


def speed():
    """Seconds an image over the first five, edges included, warm, beside OpenCV's fast Selective Search"""
    ced, images = cf.load_detector("ced"), [item.image() for item in VAL[:5]]
    methods = {name: cf.ProposalPipeline.from_preset(name, ced) for name in ("scg", "mcg", "accurate")}
    methods["scg with ced-tiny"] = cf.ProposalPipeline.from_preset("scg", cf.load_detector("ced-tiny"))
    calls = {name: lambda m=m: list(map(m, images)) for name, m in (methods | {"peer": selective_search}).items()}
    seconds = median_seconds(calls, 2)
    for name, method in methods.items():
        with tempfile.TemporaryDirectory() as folder:
            options = ("--preset", name.split()[0], "-d", method.detector.card["name"])
            peak = command_cost("propose", VAL[0].image_path, "-o", folder, *options)[1]
        stages = method(images[0]).timings
        yield {
            "preset": name,
            "seconds": seconds[name] / len(images),
            "Selective Search": seconds["peer"] / len(images),
            "ratio": seconds[name] / seconds["peer"],
            "share in the detector": stages["edges"] / sum(stages.values()),
            "MB": peak,
        }


def regions():
    """Hierarchies on BSDS500 test, and what the scales and the spectral stage gain"""
    items = cf.datasets.bsds(DATA / "BSDS500", "test")
    default = cf.SegmentationPipeline(cf.load_detector("ced"), cache=CACHE)
    variants = {
        "one scale, local contours": replace(default, scales=(1,), build=HierarchyBuilder(globalise=None)),
        "one scale (fast)": replace(default, scales=(1,)),
        "three scales (default)": default,
    }

    def tree(pipeline, item):
        return pipeline(item.image()).hierarchy

    for name, pipeline in variants.items():
        trees, truths = cf.eval.Lazy(partial(tree, pipeline), items), cf.eval.Lazy(lambda i: i.segmentations(), items)
        summary = cf.eval.regions(trees, truths).summary
        yield {
            "hierarchy": name,
            **{key: summary[key] for key in ("covering_ods", "covering_ois", "pri_ods", "vi_ods")},
        }


def rescaling():
    """Ji of scg on the first 40 images when ced's maps are rescaled or thickened"""
    ced, pipeline = cf.load_detector("ced"), cf.ProposalPipeline.from_preset("scg", None)
    changes = {
        "as they are": lambda edges: edges,
        "times 0.05": lambda edges: 0.05 * edges,
        "cubed": lambda edges: edges**3,
        "square root": np.sqrt,
        "blurred by 1.5 px": lambda edges: cv2.GaussianBlur(edges, (0, 0), 1.5),
        "thinned by NMS": cf.nms,
    }
    images = [item.image() for item in VAL[:40]]
    maps = [ced(image).strength for image in images]
    for name, change in changes.items():
        found = [pipeline(image, edges=change(edges)).proposals for image, edges in zip(images, maps, strict=True)]
        score = cf.eval.proposals(found, TRUTHS[: len(images)])
        yield {"maps": name, "at 100": score.at(100)["ji"], "all": score.ji}


if __name__ == "__main__":
    run_parts(__doc__, quality, speed, regions, rescaling)
