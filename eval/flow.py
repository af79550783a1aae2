"""Flow on the real pairs: fidelity to the original EpicFlow, accuracy against it, time and memory."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from bench import CACHE, command_cost, data_folder, geometric_mean, median_seconds, run_parts

import crispflow as cf
from crispflow.cli import main

DATA = data_folder()
SINTEL = cf.datasets.sintel(DATA / "sintel", "final")
PAIRS = [
    *SINTEL,
    *cf.datasets.sintel(DATA / "sintel", "clean"),
    *cf.datasets.middlebury(DATA / "middlebury"),
    *cf.datasets.kitti(DATA / "kitti2015"),
]
PRESETS = {"fast": "ced-tiny", "default": "ced", "accurate": "ced", "epicflow": "ced"}


def fidelity():
    """`crispflow epicflow` on the original's own inputs"""
    for name, flag in (("Venus", "-middlebury"), ("market_5/frame_0002", "-sintel")):
        item = next(item for item in PAIRS if item.name == name)
        stored = DATA / "reference/epicflow" / name.replace("/", "_")
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.flo"
            files = (
                item.first_path,
                item.second_path,
                stored / "edges_sobel.f32",
                stored / "matches.txt",
                output,
            )
            with suppress(SystemExit):
                main(["epicflow", *map(str, files), flag])
            ours = cf.read_flow(output)
        theirs = cf.read_flow(stored / "epicflow.flo")
        aee, original = (cf.eval.flow(flow, item.flow()).aee for flow in (ours, theirs))
        apart = np.median(np.linalg.norm(ours - theirs, axis=2))
        yield {
            "pair": name,
            "AEE": aee,
            "original": original,
            "ratio": aee / original,
            "median px apart": apart,
        }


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


def deep_flow(first, second):
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    return cv2.optflow.createOptFlow_DeepFlow().calc(*greys, None)


def speed():
    """Seconds for a Sintel pair, edges included, warm, beside OpenCV's DeepFlow; megabytes of the command"""
    item = next(item for item in SINTEL if item.name.startswith("market_5"))
    frames = item.frames()
    for preset, detector in PRESETS.items():
        pipeline, timings = cf.FlowPipeline.from_preset(preset, cf.load_detector(detector)), []
        calls = {"total": lambda run=pipeline, log=timings: log.append(run(*frames).timings)}
        seconds = median_seconds(calls | {"DeepFlow": lambda: deep_flow(*frames)}, 3)
        stages = {stage: float(np.median([run[stage] for run in timings[1:]])) for stage in timings[0]}
        with tempfile.TemporaryDirectory() as folder:
            _, peak = command_cost("flow", item.first_path, item.second_path, "-o", folder, "--preset", preset)
        yield {"preset": preset, **stages, **seconds, "ratio": seconds["total"] / seconds["DeepFlow"], "MB": peak}


if __name__ == "__main__":
    run_parts(__doc__, fidelity, accuracy, speed)
