"""Try the hand-made stages' settings on VOC2007 train, with the edges of a detector that has not seen it.

python eval/tune_segmentation.py refine.level=0.2 refine.edge_discount=0,refine.level=0.05 pick.trust=2
"""

import argparse

import numpy as np
from bench import CACHE, RUNS, cached_edges, changed
from linear_head import cross_fitted
from segmentation import TRAIN, hint_scores, largest_objects

import crispflow as cf


def refinement(pipeline, edges, rough):
    labels = [pipeline(i.image(), edges=e, coarse=r).labels for i, e, r in zip(ITEMS, edges, rough, strict=True)]
    score = cf.eval.masks(labels, [item.labels() for item in ITEMS])
    return f"Jaccard {score.jaccard:.4f}, boundary IoU {score.boundary_iou:.4f}"


def picking(pipeline, edges, cases):
    scores = []
    for own, (image, *truth) in zip(edges, cases, strict=True):
        session = pipeline.prepare(image, edges=own)
        scores.append(hint_scores(lambda session=session, **hint: session(**hint).labels, *truth))
    return "one click {:.4f}, three {:.4f}, box {:.4f}".format(*np.mean(scores, axis=0)[:, 0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("changes", nargs="+")
    parser.add_argument("--preset", default="voting")
    options, ITEMS = parser.parse_args(), TRAIN[::3]
    detector = cf.load_detector(weights=RUNS / "ced-held-out/ced-held-out.safetensors")
    maps = [cached_edges(detector, item.image()) for item in ITEMS]
    base = cf.SegmentationPipeline.from_preset(options.preset, None, cache=CACHE)
    for stage, score, inputs in (
        ("refine", refinement, lambda: cross_fitted(TRAIN)[::3]),
        ("pick", picking, lambda: list(largest_objects(ITEMS))),
    ):
        if own := [changes for changes in options.changes if changes.startswith(stage)]:
            given = inputs()
            for changes in ["", *own]:
                print(score(changed(base, changes), maps, given), changes, flush=True)
