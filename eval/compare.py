"""The comparison of all detectors, the CED paper's claims, and what a comparison costs. Reports go to runs/."""

import json
import tempfile
from pathlib import Path

from bench import RUNS, command_cost, data_folder, run_parts

import crispflow as cf
from crispflow.comparison.tables import number
from crispflow.ops.kernels import thread_count

DATA = data_folder()
SETS = {
    "bsds": DATA / "BSDS500",
    "sintel": [DATA / "sintel/training/final", DATA / "sintel/training/clean"],
    "middlebury": DATA / "middlebury",
    "kitti": DATA / "kitti2015",
    "voc": DATA / "VOC2007",
}
HEADLINES = ("ods", "ods_quarter", "covering", "aee_geometric", "aee_boundary", "ji_100", "ji_regions", "boundary_iou")


def study():
    """Every detector; (+) and (-) are verdicts against ced"""
    names = ("ced", "ced-large", "ced-tiny", "hed", "casenet", "sobel", "canny")
    detectors = {name: name for name in names} | {"gPb": DATA / "reference/gpb/ucm2"}
    report = cf.compare(detectors, output=RUNS / "study", **SETS)
    for name in report.detectors:
        row = {"detector": name}
        for metric in HEADLINES:
            try:
                figure = report.figure(name, metric)
                row[metric] = number(figure["value"]) + {"better": " (+)", "worse": " (-)"}.get(
                    figure.get("verdict"), ""
                )
            except cf.InputError:
                row[metric] = None
        yield row


def claims():
    """CED against HED: one encoder, BSDS500 only, one loss, plain sigmoid outputs (edges/ablation)"""
    detectors = {name: RUNS / f"{name}/{name}.safetensors" for name in ("plain-hed", "plain-ced")}
    report = cf.compare(detectors, output=RUNS / "claims", **SETS)
    for metric in (*HEADLINES, "ods_raw", "ji"):
        yield {"metric": metric, **report.figure("plain-ced", metric)}


def cost():
    """Three detectors, all tasks: the command's seconds beside the work that it reports, and again from the cache"""
    sets = ("--bsds", SETS["bsds"], "--sintel", DATA / "sintel", "--voc", SETS["voc"])
    for limit in (2, 20):
        with tempfile.TemporaryDirectory() as folder:
            command = ("compare", "-d", "ced", "-d", "hed", "-d", "sobel", *sets, "--limit", limit, "-o", folder)
            seconds, peak = command_cost(*command)
            work = json.loads((Path(folder) / "report.json").read_text())["timings"]["work"] / thread_count()
            again = command_cost(*command)[0]
        yield {"items a set": limit, "seconds": seconds, "work a core": work, "MB": peak, "again": again}


if __name__ == "__main__":
    run_parts(__doc__, study, claims, cost)
