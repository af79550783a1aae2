"""The scorers against the official results, and their speed beside pyEdgeEval.

The part ``speed`` needs ``PYEDGEEVAL_PYTHON``: the interpreter of an environment that has pyEdgeEval.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from bench import command_cost, data_folder, run_parts

import crispflow as cf
from crispflow.eval.boundary_counts import benchmark_nms

DATA = data_folder()
TEST = cf.datasets.bsds(DATA / "BSDS500", "test")
GPB = DATA / "reference/gpb"
TRUTHS = cf.eval.Lazy(lambda item: item.boundaries(), TEST)
UCMS = cf.eval.Lazy(lambda item: cf.read_edges(GPB / f"ucm2/{item.name}.png").strength, TEST)

PEER = """
import sys, time, numpy
from pyEdgeEval.common.binary_label import evaluate_boundaries_threshold_multiple_gts as score
stored = numpy.load(sys.argv[1])
start = time.process_time()
score(thresholds=numpy.arange(1, 100) / 100, pred=stored["edges"], gts=stored["truths"], max_dist=0.0075,
      apply_thinning=True, apply_nms=False)
print(time.process_time() - start)
"""


def gpb():
    """gPb's 200 maps: ours beside the official benchmark"""
    edges = cf.eval.boundaries(UCMS, TRUTHS, nms=False)
    regions = cf.eval.regions(UCMS, cf.eval.Lazy(lambda item: item.segmentations(), TEST))
    official, covering, pri_vi = (np.loadtxt(GPB / f"scores/eval_{name}.txt") for name in ("bdry", "cover", "RI_VOI"))
    figures = {
        "ODS": (edges.ods, official[3]),
        "OIS": (edges.ois, official[6]),
        "AP": (edges.ap, official[7]),
        "covering": (regions.covering, covering[1]),
        "PRI": (regions.pri, pri_vi[1]),
        "VI": (regions.vi, pri_vi[4]),
    }
    ours, theirs = np.array([row["f"] for row in edges.per_image]), np.loadtxt(GPB / "scores/eval_bdry_img.txt")[:, 4]
    worst = np.abs(ours - theirs).argmax()
    figures["F of the image that differs most"] = (ours[worst], theirs[worst])
    for name, (own, other) in figures.items():
        yield {"figure": name, "ours": own, "official": other, "difference": own - other}


def humans():
    """Each annotator of BSDS500 test against the others"""
    return cf.eval.human_agreement(TRUTHS).tables["per_tolerance"]


def speed():
    """CPU seconds an image at 99 thresholds, on the first two test images"""
    if "PYEDGEEVAL_PYTHON" not in os.environ:
        sys.exit(__doc__)
    ced, count = cf.load_detector("ced"), 2
    sets = {
        "gPb": [ucm[2::2, 2::2].copy() for ucm in UCMS[:count]],
        "CED after NMS": [benchmark_nms(ced(item.image()).strength) for item in TEST[:count]],
    }
    truths = list(TRUTHS[:count])
    for name, maps in sets.items():
        cf.eval.boundaries(maps, truths, nms=False)
        start = time.process_time()
        cf.eval.boundaries(maps, truths, nms=False)
        ours, theirs = time.process_time() - start, 0.0
        for edges, lines in zip(maps, truths, strict=True):
            with tempfile.TemporaryDirectory() as folder:
                np.savez(Path(folder) / "item.npz", edges=edges.astype(float), truths=lines)
                command = [os.environ["PYEDGEEVAL_PYTHON"], "-c", PEER, Path(folder) / "item.npz"]
                theirs += float(subprocess.check_output(command).split()[-1])
        yield {"maps": name, "ours": ours / count, "pyEdgeEval": theirs / count, "ratio": theirs / ours}


def cores():
    """`crispflow eval boundaries` on CED's 200 test maps, start-up included"""
    with tempfile.TemporaryDirectory() as folder:
        command_cost("edges", DATA / "BSDS500/data/images/test", "-o", folder)
        for threads in (1, 2):
            seconds, peak = command_cost("eval", "boundaries", folder, DATA / "BSDS500", NUMBA_NUM_THREADS=str(threads))
            yield {"cores": threads, "seconds": seconds, "MB": peak}


if __name__ == "__main__":
    run_parts(__doc__, gpb, humans, speed, cores)
