"""Our detectors compared, what each task needs from edges, the CED paper's claims, and what a comparison costs."""

import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

from bench import PICTURES, RUNS, command_cost, data_folder, run_parts, with_cached_tokens

import crispflow as cf
from crispflow.comparison import Dataset, Item
from crispflow.comparison.sensitivity_plots import plot_sensitivity
from crispflow.comparison.tables import marked
from crispflow.comparison.tasks import TASKS
from crispflow.ops.kernels import thread_count
from crispflow.viz.plots import save_plot

DATA = data_folder()
SETS = {
    "bsds": DATA / "BSDS500",
    "sintel": [DATA / "sintel/training/final", DATA / "sintel/training/clean"],
    "middlebury": DATA / "middlebury",
    "kitti": DATA / "kitti2015",
    "voc": DATA / "VOC2007",
}
HEADLINES = ("ods", "ods_quarter", "width", "gaps", "clutter", "aee_geometric", "ji_100", "boundary_iou", "j_and_f")
LIMIT, CLIP_FRAMES = 30, 5


def report_of(names, **options):
    """All studies share one cache, so that `ced` is scored once."""
    sets = {"bsds": SETS["bsds"], "voc": SETS["voc"], "limit": LIMIT}
    return cf.compare(names, output=RUNS / "study", **sets | options)


def short_clips():
    """The first frames of the DAVIS clips. Tracking a whole one costs as much as dozens of images."""
    items = [
        Item(
            clip.name,
            clip.frame_paths[:CLIP_FRAMES],
            {"tracks": list(map(cf.read_labels, clip.truth_paths[:CLIP_FRAMES]))},
        )
        for clip in cf.datasets.davis(DATA / "DAVIS")
    ]
    return Dataset("davis", items)


def headline_rows(report):
    for name in report.detectors:
        row = {"detector": name}
        for metric in HEADLINES:
            try:
                row[metric] = marked(report.figure(name, metric))
            except cf.InputError:
                row[metric] = None
        yield row


@cache
def main_report():
    detectors = {name: name for name in ("ced", "ced-tiny", "hed", "sobel")} | {"gPb": DATA / "reference/gpb/ucm2"}
    tasks = [task for task in TASKS if task not in ("video-flow", "semantic", "regions")]
    report = report_of(detectors, **SETS, datasets=[short_clips()], tasks=tasks, sensitivity=True)
    report.write(RUNS / "study/main")
    return report


def study():
    """The bundled detectors that need no download; (+) and (-) are verdicts against ced"""
    return headline_rows(main_report())


def sensitivity():
    """Each task's headline figure as ced's maps are spoiled. The plot goes to docs/pictures"""
    report = main_report()
    curves = [curve for curve in report.sensitivity if curve["task"] not in ("boundaries", "crispness")]
    save_plot(PICTURES / "sensitivity.png", plot_sensitivity(curves, report.sections, report.protocol["tasks"]))
    for fault, levels in curves[0]["faults"].items():
        for step, level in enumerate(levels):
            figures = {curve["task"]: marked(curve["faults"][fault][step]) for curve in report.sensitivity}
            yield {"maps": level["level"], "measured": level["measured"], **figures}


def picture():
    """The top of the study's report, into docs/pictures. It needs Playwright and Chromium"""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.goto((RUNS / "study/main/report.html").as_uri())
        below = sum(page.locator("ul").first.bounding_box()[key] for key in ("y", "height")) + 8
        page.screenshot(
            path=PICTURES / "report.png", clip={"x": 0, "y": 0, "width": 1200, "height": below}, full_page=True
        )
    yield {"written": "report.png"}


def large():
    """The detectors on DINOv2, on the still images alone"""
    detectors = {name: with_cached_tokens(cf.load_detector(name)) for name in ("ced", "ced-large", "casenet")}
    return headline_rows(
        report_of(detectors, tasks=["boundaries", "crispness", "diagnosis", "proposals", "refinement"])
    )


def claims():
    """CED against HED: one encoder, BSDS500 only, one loss, plain sigmoid outputs (edges/ablation)"""
    detectors = {name: RUNS / f"{name}/{name}.safetensors" for name in ("plain-hed", "plain-ced")}
    report = report_of(detectors, **SETS, tasks=["boundaries", "crispness", "flow", "proposals"])
    for metric in ("ods", "ods_quarter", "aee_geometric", "aee_boundary", "ji_100"):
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
    run_parts(__doc__, study, sensitivity, picture, large, claims, cost)
