"""Try flow settings on synthetic pairs, one change at a time. The real pairs play no part.

python eval/tune_flow.py match.cell=3 refine.sigma=0.5,refine.iterations=3 edge_scale=2
"""

import argparse
import tempfile

from bench import changed, data_folder, geometric_mean
from synthetic_pairs import synthetic_set

import crispflow as cf
from crispflow.ops.kernels import parallel_map


def errors(pipeline, pairs, edges):
    def error(index):
        first, second, truth = pairs[index]
        return cf.eval.flow(pipeline(first, second, edges=edges[index]).flow, truth).aee

    return parallel_map(error, range(len(pairs)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("changes", nargs="*")
    parser.add_argument("--pairs", type=int, default=24)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--detector", default="ced")
    options = parser.parse_args()
    pairs = synthetic_set(data_folder(), options.pairs)
    detector = cf.load_detector(options.detector)
    edges = [detector(first) for first, _, _ in pairs]
    with tempfile.TemporaryDirectory() as cache:
        base = cf.FlowPipeline.from_preset(options.preset, None, cache=cache)
        for changes in ["", *options.changes]:
            print(f"{geometric_mean(errors(changed(base, changes), pairs, edges)):.4f}  {changes}", flush=True)
