"""What the benchmarks share: the data folder, their command line, timing and peak memory."""

import argparse
import os
import platform
import subprocess
import sys
import time
from ast import literal_eval
from dataclasses import replace
from pathlib import Path

import numpy as np

from crispflow.comparison.statistics import Sample
from crispflow.comparison.tasks import Boundaries
from crispflow.eval.scores import table
from crispflow.ops.kernels import thread_count
from crispflow.pipelines.runner import StageRunner

ROOT = Path(__file__).resolve().parent.parent
RUNS, PICTURES = ROOT / "runs", ROOT / "docs/pictures"
# Keyed by contents, so the benchmarks and the recipes can share it.
CACHE = RUNS / "cache"


def data_folder():
    if "CRISPFLOW_DATA" not in os.environ:
        sys.exit("set CRISPFLOW_DATA to the folder that holds the benchmark data (see docs/benchmarks.md)")
    return Path(os.environ["CRISPFLOW_DATA"]).resolve()


def run_parts(description, *parts):
    """Run the functions named on the command line, or all of them. Each returns or yields table rows."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    chosen = parser.parse_args().parts or list(by_name)
    if unknown := set(chosen) - set(by_name):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.machine()}, {thread_count()} cores")
    for name in chosen:
        print(f"\n## {by_name[name].__doc__}", flush=True)
        print(table(list(by_name[name]())), flush=True)


def median_seconds(calls, repeats=5):
    """Each call's warm median. The calls take turns, so that a busy moment slows them alike."""
    seconds = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: float(np.median(times[1:])) for name, times in seconds.items()}


def command_cost(*arguments, **environment):
    """Wall seconds and peak resident megabytes of a ``crispflow`` command in a process of its own."""
    # A child's peak starts at its parent's size, so a small interpreter stands between.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run([sys.executable, '-m', 'crispflow', *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    command = [sys.executable, "-c", launcher, *map(str, arguments)]
    peak = int(subprocess.check_output(command, env=os.environ | environment))
    return time.perf_counter() - start, round(peak / (2**20 if sys.platform == "darwin" else 2**10))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def cached_edges(detector, image):
    return StageRunner(CACHE).edges(detector, image)


def paired(metric, sums, baseline):
    """A figure as text, with its difference from the baseline's and the 95 % interval over items."""
    own, other = (Sample(metric, each, range(len(sums))) for each in (sums, baseline))
    found = own.against(other)
    difference = f" ({found['difference']:+.4f}: {found['low']:+.4f} to {found['high']:+.4f})"
    return f"{own.value:.4f}{difference * (sums is not baseline)}"


def paired_crispness(score, baseline):
    """``paired`` ODS at d, at d/4 and with no NMS, for two results of ``cf.eval.crispness`` on the same images."""

    def sums(result):
        parts = {"ods": result.by_tolerance[0.0075], "d/4": result.by_tolerance[0.0075 / 4], "no NMS": result.raw}
        return {key: part.curve.counts.reshape(len(part.curve.counts), 1, -1) for key, part in parts.items()}

    own = sums(score)
    other = own if score is baseline else sums(baseline)
    return {key: paired(Boundaries.metrics["ods"], own[key], other[key]) for key in own}


def with_cached_tokens(detector):
    """The detector, taking DINOv2's tokens from the cache: they are most of its time, and the same for all."""
    from crispflow.training.engine.feature_cache import cached_tokens
    from crispflow.training.examples.batches import channels_first
    from crispflow.types import as_image

    def forward(images):
        tokens = cached_tokens(CACHE, as_image(images[0]), detector.tokens.stride, detector.placement)
        return channels_first([tokens], images.device)

    if getattr(detector, "tokens", None):
        detector.tokens.forward = forward
    return detector


def with_setting(settings, name, value):
    first, _, rest = name.partition(".")
    return replace(settings, **{first: with_setting(getattr(settings, first), rest, value) if rest else value})


def changed(pipeline, changes):
    """The pipeline after changes such as ``match.cell=3,edge_scale=2``."""
    for change in filter(None, changes.split(",")):
        name, value = change.split("=")
        pipeline = with_setting(pipeline, name, literal_eval(value))
    return pipeline
