"""Try flow settings on rendered pairs and on the 30 real tuning pairs, one change at a time.

python eval/tune_flow.py match.cell=3 refine.sigma=0.5,refine.iterations=3 edge_scale=2

With no changes named, it tries a dozen, and tells how alike the two kinds of pairs rank them.
"""

import argparse
import tempfile

import numpy as np
from bench import changed, geometric_mean
from flow_pairs import DATA, TUNING
from scipy.stats import spearmanr

import crispflow as cf
from crispflow.ops.kernels import parallel_map
from crispflow.training.flow_training import photographs
from crispflow.training.rendering.rendered_pairs import render_pair

CHANGES = (
    "match.weights=None,match.tolerance=1.5,match.island=5,match.levels=1",
    "match.levels=1",
    "prune.score=0.1",
    "interpolate.outlier=None",
    "interpolate.neighbours=15",
    "edge_scale=0",
    "focus=None",
    "select=None",
    "select.steps=[4]",
    "refine.iterations=0",
    "refine.slant=0",
    "refine.smoothness=3",
)


def error(pipeline, pairs):
    def of_pair(pair):
        first, second, truth, edges = pair
        return cf.eval.flow(pipeline(first, second, edges=edges).flow, truth).aee

    return geometric_mean(parallel_map(of_pair, pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("changes", nargs="*", default=CHANGES)
    parser.add_argument("--pairs", type=int, default=24, help="How many are rendered.")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--detector", default="ced")
    options = parser.parse_args()
    textures, detector = photographs(DATA / "BSDS500", DATA / "VOC2007"), cf.load_detector(options.detector)
    # The bundled weights learned from the seed 1.
    rendered = [render_pair(textures, np.random.default_rng([0, number])) for number in range(options.pairs)]
    real = [(*item.frames(), item.flow()) for item in TUNING]
    sets = [[(*pair, detector(pair[0])) for pair in pairs] for pairs in (rendered, real)]
    with tempfile.TemporaryDirectory() as cache:
        base = cf.FlowPipeline.from_preset(options.preset, None, cache=cache)
        unchanged, ratios = np.array([error(base, pairs) for pairs in sets]), []
        print("rendered   real")
        for changes in options.changes:
            ratios.append([error(changed(base, changes), pairs) for pairs in sets] / unchanged)
            print(f"{ratios[-1][0]:8.3f} {ratios[-1][1]:6.3f}  {changes}", flush=True)
    if len(ratios) > 2:
        print(f"Spearman's rank correlation: {spearmanr(ratios).statistic:.2f}")
