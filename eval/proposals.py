"""Proposals on VOC2007 val and COCO_MVal, and hierarchies on BSDS500 test, with the bundled ced."""

import tempfile
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from bench import CACHE, PICTURES, command_cost, data_folder, median_seconds, run_parts

import crispflow as cf
from crispflow.pipelines.hierarchy.builder import mcg_builder
from crispflow.viz import plots

DATA = data_folder()
VAL = cf.datasets.voc(DATA / "VOC2007", "val")
TRUTHS = cf.eval.Lazy(lambda item: item.annotation(), VAL)
COCO_COLUMNS = ("ar_100", "ar_small", "ar_medium", "ar_large")


def proposals_of(items):
    """For each preset: its name, and the items' proposals as masks and for boxes."""
    ced = cf.load_detector("ced")
    for name in ("scg", "mcg", "accurate"):
        pipeline = cf.ProposalPipeline.from_preset(name, ced, cache=CACHE)
        yield name, *([own(item.image()).proposals for item in items] for own in (pipeline, pipeline.for_boxes(1000)))


def quality_row(name, masks, boxes, truths):
    score, box_score = cf.eval.proposals(masks, truths), cf.eval.proposals(boxes, truths, boxes=True)
    return {
        "preset": name,
        **{f"masks {count or 'all'}": score.at(count)["ji"] for count in (100, 1000, None)},
        **{f"under 2 % {count}": score.at(count, "under 2 %")["ji"] for count in (100, 1000)},
        **{f"--boxes {count}": box_score.at(count)["ji"] for count in (100, 1000)},
        **{key: value for key, value in cf.eval.coco_recall(masks, truths).summary.items() if key in COCO_COLUMNS},
    }


def quality():
    """Ji on VOC2007 val by the number of proposals, and COCO's average recall. The plot goes to docs/pictures"""
    scores = {}
    for name, masks, boxes in proposals_of(VAL):
        scores[name] = cf.eval.proposals(masks, TRUTHS)
        yield quality_row(name, masks, boxes, TRUTHS)
    plots.save_plot(PICTURES / "proposals.svg", plots.plot_proposals(scores))


def coco():
    """The same on COCO_MVal"""
    items = cf.datasets.coco_mval(DATA / "COCO_MVal")
    return [quality_row(*found, [item.annotation() for item in items]) for found in proposals_of(items)]


def crowds():
    """COCO's average recall of masks on val2017, over every object but crowds"""
    items, ced = cf.datasets.coco(DATA / "coco", "val2017"), cf.load_detector("ced")
    for name in ("mcg", "scg", "accurate"):
        pipeline = cf.ProposalPipeline.from_preset(name, ced, cache=CACHE)
        found = [pipeline(item.image()).proposals[:1000] for item in items]
        yield {"preset": name, **cf.eval.coco_recall(found, [item.objects for item in items]).summary}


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
        "with MCG's spectral stage": replace(default, build=mcg_builder(4096)),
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
    run_parts(__doc__, quality, coco, crowds, speed, regions, rescaling)
