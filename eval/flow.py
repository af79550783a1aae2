"""Flow on the real pairs: fidelity to the original EpicFlow, accuracy against it, time and memory."""

import csv
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from bench import (
    CACHE,
    PICTURES,
    cached_edges,
    changed,
    command_cost,
    data_folder,
    geometric_mean,
    median_seconds,
    run_parts,
)
from opencv_flow import PEERS, deep_flow

import crispflow as cf
from crispflow.cli import main
from crispflow.eval.flow_scores import motion_boundaries
from crispflow.pipelines.flow import TwoRoundMatcher
from crispflow.pipelines.flow.cost import automatic_edge_scale
from crispflow.pipelines.flow.reliability import hidden_by_collision, residual
from crispflow.viz import plots

DATA = data_folder()
SINTEL = cf.datasets.sintel(DATA / "sintel", "final")
PAIRS = [
    *SINTEL,
    *cf.datasets.sintel(DATA / "sintel", "clean"),
    *cf.datasets.middlebury(DATA / "middlebury"),
    *cf.datasets.kitti(DATA / "kitti2015"),
]
TIMED = next(item for item in SINTEL if item.name.startswith("market_5"))
STAGES = ("edges", "match", "prune", "interpolate", "draft", "refine")
PRESETS = {"fast": "ced-tiny", "default": "ced", "accurate": "ced", "epicflow": "ced"}


def fidelity():
    """`crispflow epicflow` on the original's own inputs"""
    for name, flag in (("Venus", "-middlebury"), ("market_5/frame_0002", "-sintel")):
        item = next(item for item in PAIRS if item.name == name)
        stored = DATA / "reference/epicflow" / name.replace("/", "_")
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.flo"
            files = (item.first_path, item.second_path, stored / "edges_sobel.f32", stored / "matches.txt", output)
            with suppress(SystemExit):
                main(["epicflow", *map(str, files), flag])
            ours = cf.read_flow(output)
        theirs = cf.read_flow(stored / "epicflow.flo")
        aee, original = (cf.eval.flow(flow, item.flow()).aee for flow in (ours, theirs))
        apart = np.median(np.linalg.norm(ours - theirs, axis=2))
        yield {"pair": name, "AEE": aee, "original": original, "ratio": aee / original, "median px apart": apart}


def peer_errors():
    with (DATA / "flow_peers.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["method"] == "epicflow-cpm-pidinet"]
    peer = {(row["dataset"], row["pair"]): float(row["aee"]) for row in rows}
    return np.array([peer[item.dataset, item.name.removesuffix("_10")] for item in PAIRS])


def ratios(method):
    """A method's AEE over the peer's, as geometric means; and its AEE near motion boundaries, likewise."""
    flows = cf.eval.Lazy(lambda item: method(*item.frames()), PAIRS)
    rows = cf.eval.flow(flows, cf.eval.Lazy(lambda item: item.flow(), PAIRS)).per_image
    each, datasets = [row["aee"] for row in rows] / peer_errors(), np.array([item.dataset for item in PAIRS])
    by_dataset = {name: geometric_mean(each[datasets == name]) for name in dict.fromkeys(datasets.tolist())}
    near = [row["aee_boundary"] for row in rows if row["aee_boundary"] > 0]
    return {"all": geometric_mean(each), **by_dataset, "px near boundaries": geometric_mean(near)}


def ours(preset, detector, **changes):
    pipeline = cf.FlowPipeline.from_preset(preset, cf.load_detector(detector), **changes)
    return lambda first, second: pipeline(first, second).flow


def accuracy():
    """AEE over that of the original EpicFlow with CPM and PiDiNet: geometric means over pairs"""
    for preset, detector in (*PRESETS.items(), ("default", "sobel"), ("default", "none")):
        yield {"preset": preset, "edges": detector, **ratios(ours(preset, detector, cache=CACHE))}


def classes():
    """The default preset on edges by category, alone and with ced's"""
    for detector in ("casenet", "ced+casenet"):
        yield {"edges": detector, **ratios(ours("default", detector, cache=CACHE))}


def scales():
    """The default preset near motion boundaries, at multiples of each map's automatic edge scale"""
    for name, factor in product(("ced", "sobel"), (0.25, 0.5, 1, 2, 4)):

        def flow(first, second, detector=cf.load_detector(name), factor=factor):
            edges = cached_edges(detector, first)
            scale = factor * automatic_edge_scale(edges)
            return cf.FlowPipeline(None, edge_scale=scale, cache=CACHE)(first, second, edges=edges).flow

        yield {"edges": name, "factor": factor, **ratios(flow)}


def ideas():
    """The default preset with one idea taken out or put in"""
    default = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE)
    variants = {
        "the default": "",
        "no focus": "focus=None",
        "no colour in descriptors": "match.colour=0,match.chroma=0",
        "islands of matches kept": "match.island=1",
        "the original's pruning": "prune.decay=0.8,prune.tolerance=5",
        "smoothness blind to edges": "refine.edge_relief=0",
        "hidden pixels in the data term": "refine.occlusions=False",
        "outliers discounted": "interpolate.outlier=1",
    }
    pipelines = {name: changed(default, changes) for name, changes in variants.items()}
    pipelines["a second round of matching"] = replace(default, match=TwoRoundMatcher())
    for name, pipeline in pipelines.items():
        yield {"variant": name, **ratios(lambda *frames, run=pipeline: run(*frames).flow)}


def causes():
    """On Sintel, the geometric mean AEE when the truth stands in for a stage"""
    pipeline, errors = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE), defaultdict(list)
    for item in SINTEL:
        frames, truth = item.frames(), item.flow()
        own = pipeline(*frames)
        hidden = hidden_by_collision(truth, residual(*frames, truth))
        y, x = 4 * np.argwhere(~hidden[::4, ::4]).T
        true_matches = cf.Matches(np.c_[x, y], np.c_[x, y] + truth[y, x])
        flows = {
            "ours": own.flow,
            "true matches of the visible pixels": pipeline(*frames, matches=true_matches).flow,
            "true motion boundaries": pipeline(*frames, edges=motion_boundaries(truth)).flow,
            "ours, with no error in hidden pixels": np.where(hidden[..., None], truth, own.flow),
        }
        for name, flow in flows.items():
            errors[name].append(cf.eval.flow(flow, truth).aee)
    return ({"flow": name, "AEE": geometric_mean(each)} for name, each in errors.items())


def peers():
    """Accuracy against the seconds for a Sintel pair, beside OpenCV. The plot goes to docs/pictures"""
    methods = {preset: ours(preset, detector) for preset, detector in PRESETS.items()} | PEERS
    frames = TIMED.frames()
    seconds = median_seconds({name: partial(method, *frames) for name, method in methods.items()}, 3)
    figure, axes = plots.new_axes("seconds for a Sintel pair", "AEE over the original EpicFlow's")
    for name, method in methods.items():
        point = seconds[name], ratios(ours(name, PRESETS[name], cache=CACHE) if name in PRESETS else method)["all"]
        axes.plot(*point, "o", color="C0" if name in PRESETS else "0.5")
        axes.annotate(name, point, (4, 3), textcoords="offset points", fontsize=8)
        yield {"method": name, "seconds": point[0], "ratio": point[1]}
    axes.set(xscale="log", xmargin=0.2)
    plots.save_plot(PICTURES / "flow.svg", figure)


def speed():
    """Seconds for a Sintel pair, edges included, warm, beside OpenCV's DeepFlow; megabytes of the command"""
    frames = TIMED.frames()
    for preset, detector in PRESETS.items():
        pipeline, timings = cf.FlowPipeline.from_preset(preset, cf.load_detector(detector)), []
        calls = {"total": lambda run=pipeline, log=timings: log.append(run(*frames).timings)}
        seconds = median_seconds(calls | {"DeepFlow": lambda: deep_flow(*frames)}, 3)
        stages = {stage: float(np.median([run.get(stage, 0) for run in timings[1:]])) for stage in STAGES}
        with tempfile.TemporaryDirectory() as folder:
            _, peak = command_cost("flow", TIMED.first_path, TIMED.second_path, "-o", folder, "--preset", preset)
        yield {"preset": preset, **stages, **seconds, "ratio": seconds["total"] / seconds["DeepFlow"], "MB": peak}


if __name__ == "__main__":
    run_parts(__doc__, fidelity, accuracy, classes, scales, ideas, causes, peers, speed)
