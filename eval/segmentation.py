"""Refining a network's output, and objects from clicks or a box, on VOC2007 val beside OpenCV."""

from functools import partial
from itertools import product

import cv2
import numpy as np
from bench import CACHE, cached_edges, data_folder, median_seconds, run_parts
from linear_head import cross_fitted, fitted
from skimage.measure import label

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


def largest_objects(items):
    """From each item: its image, its largest object's mask, and the pixels that count."""
    for item in items:
        objects = true_objects(item.annotation())[0]
        yield item.image(), objects == np.bincount(objects[objects >= 0]).argmax(), objects != -2


def clicked(method, mask, known):
    """The result after three clicks, each at the innermost point of the largest region that is still wrong."""
    clicks, found = [], np.zeros_like(mask)
    for _ in range(3):
        wrong = label(((found != mask) & known) * (1 + mask))
        if wrong.any():
            region = wrong == np.bincount(wrong[wrong > 0]).argmax()
            y, x = np.unravel_index(distance_to(~np.pad(region, 1))[1:-1, 1:-1].argmax(), mask.shape)
            clicks.append((x, y, int(mask[y, x])))
            found = method(clicks=clicks) > 0
    return found


def hint_scores(methods, cases):
    """The mean Jaccard by kind of hint, given a ``hints -> mask`` function for each case."""
    by_kind = {"clicks": [], "box": []}
    for method, (_, mask, known) in zip(methods, cases, strict=True):
        results = clicked(method, mask, known), method(box=label_boxes(mask - 1, 1)[0]) > 0
        for overlaps, found in zip(by_kind.values(), results, strict=True):
            overlaps.append((found & mask).sum() / ((found | mask) & known).sum())
    return {kind: float(np.mean(overlaps)) for kind, overlaps in by_kind.items()}


def grab_cut(image, clicks=None, box=None):
    """Five iterations. Round a click, a disc of 60 px, or out to a background click, starts as the object."""
    states = np.full(image.shape[:2], cv2.GC_BGD if clicks is None else cv2.GC_PR_BGD, np.uint8)
    if clicks is None:
        states[box[1] : box[3], box[0] : box[2]] = cv2.GC_PR_FGD
        # GrabCut needs some background, even if the box is the whole image.
        states[[0, 0, -1, -1], [0, -1, 0, -1]] = states[:2, :4] = cv2.GC_BGD
    for x, y, _ in [click for click in clicks or () if click[2]]:
        reach = min([60, *(np.hypot(x - other[0], y - other[1]) for other in clicks if not other[2])])
        cv2.circle(states, (int(x), int(y)), int(reach), cv2.GC_PR_FGD, -1)
    for x, y, is_on in clicks or ():
        cv2.circle(states, (int(x), int(y)), 5, cv2.GC_FGD if is_on else cv2.GC_BGD, -1)
    cv2.setRNGSeed(0)
    return cv2.grabCut(image, states, None, None, None, 5, cv2.GC_INIT_WITH_MASK)[0] & 1


def hints():
    """The largest object of every third image: mean Jaccard"""
    pipeline, cases = cf.SegmentationPipeline(cf.load_detector("ced"), cache=CACHE), list(largest_objects(VAL[::3]))
    for name, method in (("ours", partial(cut_out, pipeline)), ("GrabCut", grab_cut)):
        yield {"method": name, **hint_scores([partial(method, image) for image, *_ in cases], cases)}


def cut_out(pipeline, image, **hint):
    return pipeline(image, **hint).labels


def hint_speed():
    """Seconds for one call, edges included, warm: the mean over five images"""
    pipeline, cases = cf.SegmentationPipeline(cf.load_detector("ced")), list(largest_objects(VAL[:5]))
    for name, method in (("ours", partial(cut_out, pipeline)), ("GrabCut", grab_cut)):
        calls = {
            "click": lambda run=method: [
                run(image, clicks=[(*np.argwhere(m)[m.sum() // 2, ::-1], 1)]) for image, m, _ in cases
            ],
            "box": lambda run=method: [run(image, box=label_boxes(mask - 1, 1)[0]) for image, mask, _ in cases],
        }
        yield {"method": name, **{kind: seconds / len(cases) for kind, seconds in median_seconds(calls, 1).items()}}


def speed():
    """Seconds to refine 21 classes' scores beyond the edges, warm: the mean over ten images"""
    head, ced = fitted(TRAIN), cf.load_detector("ced")
    cases = [(item.image(), head(item), ced(item.image())) for item in VAL[:10]]
    for preset in ("default", "propagation"):
        pipeline = cf.SegmentationPipeline.from_preset(preset, None)
        call = {preset: lambda run=pipeline: [run(image, coarse=scores, edges=edges) for image, scores, edges in cases]}
        yield {"preset": preset, "seconds": median_seconds(call, 3)[preset] / len(cases)}


if __name__ == "__main__":
    run_parts(__doc__, refinement, hints, hint_speed, speed)
