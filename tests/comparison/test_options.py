"""What a paper needs: tolerances, a network's masks, further data sets, Holm's correction, times and LaTeX."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import crispflow as cf
from crispflow.comparison import Dataset, Item, Metric, Task
from crispflow.comparison.datasets import ReadOptions, open_datasets
from crispflow.comparison.statistics import holm

SOBEL = cf.load_detector("sobel")


class Corner(Task):
    """Scores the value at the map's corner."""

    name = "corner"

    def __init__(self, higher_is_better=True):
        self.metrics = {"value": Metric("value", higher_is_better)}

    def run(self, item, edges):
        return {"value": edges.strength[0, 0]}


def scripted(task, **scores):
    """A report in which each detector gets the scores listed for it."""
    count = len(next(iter(scores.values())))
    items = [Item(str(number), np.full((4, 4), number, np.uint8), {}) for number in range(count)]
    detectors = {name: lambda image, own=own: np.diag([own[image[0, 0, 0]], 0, 0, 0]) for name, own in scores.items()}
    return cf.compare(detectors, datasets=[Dataset("set", items)], tasks=[task])


def test_holm_by_hand():
    adjusted = holm([0.04, 0.01, np.nan, 0.03, 0.6])
    np.testing.assert_allclose(adjusted, [0.09, 0.04, np.nan, 0.09, 0.6])
    assert holm([0.6, 0.7]).tolist() == [1, 1] and holm([]).size == 0


def test_a_marginal_gain_is_significant_alone_but_not_among_several():
    base, noise = np.full(10, 0.5), np.tile([0.1, -0.1], 5)
    gain = base + noise + 0.085
    alone = scripted(Corner(), base=base, gain=gain).figure("gain", "value")
    assert alone["p"] == alone["p_holm"] == pytest.approx(stats.ttest_rel(gain, base).pvalue, rel=0.2)
    report = scripted(Corner(), base=base, gain=gain, tie=base + noise, other_tie=base - noise)
    among = report.figure("gain", "value")
    assert among["p_holm"] == pytest.approx(3 * alone["p"]) and among["low"] == alone["low"] > 0
    assert (alone["verdict"], among["verdict"]) == ("better", "not distinguishable on this data")
    assert "Holm" in report.protocol["correction"] and "Holm" in report.to_html()


def test_latex_has_intervals_times_and_the_best_detector_in_bold(tmp_path):
    report = scripted(Corner(higher_is_better=False), a=[0.5, 0.7], **{"[b] $_&": [0.25, 0.45]})
    report.write(tmp_path)
    table = (tmp_path / "tables.tex").read_text()
    # The control is lower still, but is no detector.
    assert re.findall(r"\\textbf\{(.*?)\}", table) == ["0.350"] and "$[-0.250, -0.250]$" in table
    assert re.search(r"\na & 0.600 & [\d.]+ ", table)
    if shutil.which("pdflatex"):
        document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
        subprocess.run(["pdflatex", "-halt-on-error", document], cwd=tmp_path, check=True, input=b"", timeout=60)


def test_the_tolerance_is_that_of_eval_and_part_of_the_cache_key(tmp_path, tiny_bsds):
    items, found = cf.datasets.bsds(tiny_bsds), []
    maps, truths = [SOBEL(item.image()) for item in items], [item.boundaries() for item in items]
    for tolerance in (0.0075, 0.03):
        report = cf.compare(["sobel"], bsds=tiny_bsds, tasks=["boundaries"], tolerance=tolerance, output=tmp_path / "o")
        found.append(report.figure("sobel", "ods")["value"])
        assert found[-1] == pytest.approx(cf.eval.boundaries(maps, truths, tolerance=tolerance).ods)
    assert found[0] < found[1]
    with pytest.raises(cf.InputError, match="share of the diagonal"):
        cf.compare(["sobel"], bsds=tiny_bsds, tolerance=2)


def test_refinement_takes_a_networks_masks_and_otherwise_says_what_it_refines(tmp_path, own, toy):
    def report(mask=None):
        if mask is not None:
            cf.write_image(tmp_path / "coarse/0.png", np.uint8(255 * mask[2::4, 2::4]))
        coarse = None if mask is None else tmp_path / "coarse"
        return cf.compare(["sobel"], own=own, tasks=["refinement"], limit=1, coarse=coarse, output=tmp_path / "out")

    assert "Jaccard, from ground truth shrunk 16x" in repr(report())
    good, empty = report(toy[1]), report(0 * toy[1])
    assert good.figure("sobel", "jaccard")["value"] > 0.95 and "shrunk" not in repr(good)
    # The background's Jaccard is its share of the image, and the disc's is 0.
    assert empty.figure("sobel", "jaccard")["value"] == pytest.approx((1 - toy[1].mean()) / 2)


def test_objects_without_classes_are_not_pooled_with_another_sets_first_class(toy):
    image, disc = toy
    speck = np.zeros_like(disc)
    speck[2:7, 2:7] = 1
    with_classes = Dataset("classes", [Item("disc", image, {"objects": disc, "classes": disc})])
    without = Dataset("objects", [Item("speck", image, {"objects": speck})])
    report = cf.compare(["sobel"], datasets=[with_classes, without], tasks=["proposals", "refinement"])

    def value(metric, dataset=None):
        return report.figure("sobel", metric, dataset)["value"]

    assert value("jc", "objects") < value("jc", "classes") - 0.2
    assert value("jc") == pytest.approx((value("jc", "objects") + value("jc", "classes")) / 2)
    # The speck vanishes when it is shrunk. As a class of its own, it scores 0 beside the disc and the background.
    assert 0.6 < value("jaccard") <= 2 / 3


def test_display_names_and_warnings_on_maps_reach_the_report_also_from_the_cache(tmp_path, own, run):
    for number in range(3):
        cf.write_edges(tmp_path / f"lr=0.1/{number}.png", np.full((96, 120), 0.9 * (number > 0)))
    detectors = ("-d", "Sobel (1968)=sobel", "-d", tmp_path / "lr=0.1", "--baseline", "Sobel (1968)")
    for _ in range(2):
        result = run("compare", *detectors, "--dataset", f"own={own}", "--task", "boundaries", "-o", tmp_path / "out")
        report = json.loads((tmp_path / "out/report.json").read_text())
        assert list(report["detectors"])[:2] == ["Sobel (1968)", str(tmp_path / "lr=0.1")]
        assert "on 1 of own-regions and 1 more: the map looks inverted" in report["cautions"][-1]
        assert "looks inverted" in result.out and "looks inverted" in (tmp_path / "out/report.html").read_text()
    assert report["timings"]["work"] == 0


def test_a_task_that_no_detector_can_do_is_said_to_be_left_out(tiny_voc):
    assert "semantic was left out" in cf.compare(["sobel"], voc=tiny_voc, tasks=["semantic"]).cautions[-1]


def test_the_further_data_sets_open_by_name(data):
    pairs, coco = open_datasets(["pairs", "coco"], ReadOptions(), None)
    assert (len(pairs.items), len(coco.items)) == (30, 60)
    pair = next(item for item in pairs.items if item.name == "middlebury2003/Teddy")
    assert pair["flow"].shape[:2] == pair.frames[1].shape[:2] and 0.02 < pair.source.occluded().mean() < 0.3
    assert np.unique(coco.items[0]["objects"].instances).tolist() == [0, 1] and "classes" not in coco.items[0]


def test_the_report_opens_with_an_overview_and_plots_no_mere_two_dots():
    two = scripted(Corner(), a=[0.5, 0.7], b=[0.25, 0.45])
    three = scripted(Corner(), a=[0.5, 0.7], b=[0.25, 0.45], c=[0.7, 0.5])
    assert not two.charts and "Accuracy against time, corner" in three.charts
    (task,) = three.overview
    assert task["figures"]["b"]["value"] == pytest.approx(0.35)
    assert task["sentence"] == "By value, b is worse than a; c is not distinguishable from a."
    assert task["sentence"] in three.to_html().partition("<h2>")[0]
