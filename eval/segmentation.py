"""Refining a network's output, and objects from clicks or a box, on VOC2007 val beside OpenCV."""

import time
from functools import partial
from itertools import product

import cv2
import numpy as np
from bench import cached_edges, data_folder, median_seconds, run_parts
from linear_head import cross_fitted, fitted

import crispflow as cf
from crispflow.eval.proposal_scores import true_objects
from crispflow.ops.outlines import distance_to
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.types.proposals import label_boxes

DATA = data_folder()
TRAIN, VAL = (cf.datasets.voc(DATA / "VOC2007", split) for split in ("train", "val"))

# Each makes a filter of one plane from the image and two settings, which are tuned over these grids.
PEERS = {
    "guided filter": (cv2.ximgproc.createGuidedFilter, (5, 10, 20), (10, 100, 1000)),
    "domain transform": (partial(cv2.ximgproc.createDTFilter, mode=cv2.ximgproc.DTF_RF), (20, 60, 180), (50, 150, 450)),
    "fast global smoother": (cv2.ximgproc.createFastGlobalSmootherFilter, (100, 1000, 10000), (3, 8, 20)),
}


def filtered(make, settings, image, scores):
    smooth = make(image, *settings).filter
    return Coarse.of(scores, image.shape).labels(image.shape, lambda planes: np.stack(list(map(smooth, planes))))


def score_of(method, items, scores):
    labels = cf.eval.Lazy(lambda pair: method(pair[0].image(), pair[1]), list(zip(items, scores, strict=True)))
    return cf.eval.masks(labels, cf.eval.Lazy(lambda item: item.labels(), items))


def refinement():
    """A linear head on DINOv2, refined. The peers' settings are tuned on every third image of VOC2007 train"""
    rough, head, ced = cross_fitted(TRAIN)[::3], fitted(TRAIN), cf.load_detector("ced")
    methods = {
        "enlarged bilinearly": lambda image, scores: Coarse.of(scores, image.shape).labels(image.shape, np.asarray)
    }
    for name, (make, *grids) in PEERS.items():
        tried = {each: score_of(partial(filtered, make, each), TRAIN[::3], rough) for each in product(*grids)}
        best = max(tried, key=lambda each: tried[each].jaccard + tried[each].boundary_iou)
        methods[f"{name} {best}"] = partial(filtered, make, best)
    for preset in ("propagation", "default"):
        pipeline = cf.SegmentationPipeline.from_preset(preset, partial(cached_edges, ced))
        methods[f"ours, {preset}"] = lambda image, scores, run=pipeline: run(image, coarse=scores).labels
    scores = [head(item) for item in VAL]
    for name, method in methods.items():
        score = score_of(method, VAL, scores)
        yield {"method": name, "Jaccard": score.jaccard, "boundary IoU": score.boundary_iou}


def hinted_objects(items):
    """From each image the largest object: its mask, the pixels that count, its box, and three clicks.

    Two clicks lie deep in the object and far apart. The third lies 20 px outside it, as near to them as that allows.
    """
    for item in items:
        objects = true_objects(item.annotation())[0]
        mask = objects == np.bincount(objects[objects >= 0]).argmax()
        depth, (y, x) = distance_to(~np.pad(mask, 1))[1:-1, 1:-1], np.indices(mask.shape)
        first = np.unravel_index(depth.argmax(), mask.shape)
        apart = np.hypot(y - first[0], x - first[1])
        second = np.unravel_index((depth * apart).argmax(), mask.shape)
        outside = distance_to(mask)
        third = np.unravel_index(np.where(outside >= min(20, outside.max()), apart, np.inf).argmin(), mask.shape)
        clicks = [(*first[::-1], 1), (*second[::-1], 1), (*third[::-1], 0)]
        yield item.image(), mask, objects != -2, {"clicks": clicks, "box": label_boxes(mask - 1, 1)[0]}


def grab_cut(image, clicks=None, box=None):
    """Five iterations. Round the clicks, a disc out to the nearest background click starts as the object."""
    states = np.full(image.shape[:2], cv2.GC_BGD if clicks is None else cv2.GC_PR_BGD, np.uint8)
    if clicks is None:
        states[box[1] : box[3], box[0] : box[2]] = cv2.GC_PR_FGD
        # GrabCut needs some background, even if the box is the whole image.
        states[[0, 0, -1, -1], [0, -1, 0, -1]] = states[:2, :4] = cv2.GC_BGD
    for x, y, _ in [click for click in clicks or () if click[2]]:
        reach = min(np.hypot(x - other[0], y - other[1]) for other in clicks if not other[2])
        cv2.circle(states, (int(x), int(y)), int(reach), cv2.GC_PR_FGD, -1)
    for x, y, is_on in clicks or ():
        cv2.circle(states, (int(x), int(y)), 5, cv2.GC_FGD if is_on else cv2.GC_BGD, -1)
    cv2.setRNGSeed(0)
    return cv2.grabCut(image, states, None, None, None, 5, cv2.GC_INIT_WITH_MASK)[0] & 1


def jaccard(labels, mask, known):
    return ((labels > 0) & mask).sum() / (((labels > 0) | mask) & known).sum()


def hints():
    """The largest object of every third image: mean Jaccard, and seconds with the edges included"""
    pipeline, cases = cf.SegmentationPipeline(cf.load_detector("ced")), list(hinted_objects(VAL[::3]))
    pipeline(cases[0][0], box=cases[0][3]["box"])
    methods = {"ours": lambda image, **hint: pipeline(image, **hint).labels, "GrabCut": grab_cut}
    for kind, (name, method) in product(("clicks", "box"), methods.items()):
        start = time.perf_counter()
        found = [method(image, **{kind: given[kind]}) for image, *_, given in cases]
        seconds = (time.perf_counter() - start) / len(cases)
        overlaps = [jaccard(own, *case[1:3]) for own, case in zip(found, cases, strict=True)]
        yield {"hint": kind, "method": name, "Jaccard": np.mean(overlaps), "seconds": seconds}


def speed():
    """Seconds to refine 21 classes' scores beyond the edges, warm: the mean over ten images"""
    head, ced = fitted(TRAIN), cf.load_detector("ced")
    cases = [(item.image(), head(item), ced(item.image())) for item in VAL[:10]]
    for preset in ("default", "propagation"):
        pipeline = cf.SegmentationPipeline.from_preset(preset, None)
        call = {preset: lambda run=pipeline: [run(image, coarse=scores, edges=edges) for image, scores, edges in cases]}
        yield {"preset": preset, "seconds": median_seconds(call, 3)[preset] / len(cases)}


if __name__ == "__main__":
    run_parts(__doc__, refinement, hints, speed)
