"""Try segmentation settings on VOC2007 train, with the edges of a detector that has not seen it.

python eval/tune_segmentation.py refine.level=0.2 refine.doubt=0,refine.level=0.05 pick.trust=2
"""

import argparse
from functools import partial

from bench import CACHE, RUNS, cached_edges, changed
from linear_head import cross_fitted
from segmentation import TRAIN, cut_out, hint_scores, largest_objects

import crispflow as cf


def refinement(pipeline, edges, rough):
    labels = [pipeline(i.image(), edges=e, coarse=r).labels for i, e, r in zip(ITEMS, edges, rough, strict=True)]
    score = cf.eval.masks(labels, [item.labels() for item in ITEMS])
    return f"Jaccard {score.jaccard:.4f}, boundary IoU {score.boundary_iou:.4f}"


def picking(pipeline, edges, cases):
    means = hint_scores(
        [partial(cut_out, pipeline, case[0], edges=own) for own, case in zip(edges, cases, strict=True)], cases
    )
    return ", ".join(f"{kind} {mean:.4f}" for kind, mean in means.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("changes", nargs="+")
    parser.add_argument("--preset", default="default")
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
