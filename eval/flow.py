"""Flow on the real pairs: fidelity to the original EpicFlow, accuracy against it, time and memory."""

import csv
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from bench import command_cost, data_folder, geometric_mean, median_seconds, run_parts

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


def accuracy():
    """AEE over that of the original EpicFlow with CPM and PiDiNet: geometric means over pairs"""
    with (DATA / "flow_peers.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["method"] == "epicflow-cpm-pidinet"]
    peer = {(row["dataset"], row["pair"]): float(row["aee"]) for row in rows}
    baseline = np.array([peer[item.dataset, item.name.removesuffix("_10")] for item in PAIRS])
    datasets = np.array([item.dataset for item in PAIRS])
    with tempfile.TemporaryDirectory() as cache:
        for preset, detector in (
            ("default", "ced"),
            ("default", "sobel"),
            ("default", "none"),
            ("fast", "ced"),
        ):
            pipeline = replace(cf.FlowPipeline.from_preset(preset, cf.load_detector(detector)), cache=cache)
            score = cf.eval.flow([pipeline(*item.frames()).flow for item in PAIRS], [item.flow() for item in PAIRS])
            ratios = np.array([row["aee"] for row in score.per_image]) / baseline
            by_dataset = {name: geometric_mean(ratios[datasets == name]) for name in dict.fromkeys(datasets)}
            yield {"preset": preset, "edges": detector, "all": geometric_mean(ratios), **by_dataset}


def speed():
    """Seconds for a Sintel pair, edges included, warm, beside OpenCV's DeepFlow; megabytes of the command"""
    item = next(item for item in SINTEL if item.name.startswith("market_5"))
    frames = item.frames()
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    deepflow = cv2.optflow.createOptFlow_DeepFlow()
    for preset in ("default", "fast"):
        pipeline, timings = cf.FlowPipeline.from_preset(preset, cf.load_detector("ced")), []
        seconds = median_seconds(
            {
                "total": lambda run=pipeline, log=timings: log.append(run(*frames).timings),
                "DeepFlow": lambda: deepflow.calc(*greys, None),
            }
        )
        stages = {stage: float(np.median([run[stage] for run in timings[1:]])) for stage in timings[0]}
        with tempfile.TemporaryDirectory() as folder:
            _, peak = command_cost("flow", item.first_path, item.second_path, "-o", folder, "--preset", preset)
        yield {
            "preset": preset,
            **stages,
            **seconds,
            "ratio": seconds["total"] / seconds["DeepFlow"],
            "MB": peak,
        }


if __name__ == "__main__":
    run_parts(__doc__, fidelity, accuracy, speed)
