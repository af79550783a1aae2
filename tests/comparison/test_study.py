import csv
import json
from html.parser import HTMLParser

import numpy as np
import pytest

import crispflow as cf
from crispflow.comparison.detectors import EdgeSource
from crispflow.edges.learned import LearnedDetector

QUICK = {"tasks": ["boundaries"]}
SOBEL = cf.load_detector("sobel")


def test_all_tasks_run_with_controls_and_none_of_our_networks(tmp_path, own, run, monkeypatch):
    monkeypatch.delattr(LearnedDetector, "detect_all")
    result = run("compare", "-d", "sobel", "-d", "canny", "--own", own, "-o", tmp_path / "out")
    sections = json.loads((tmp_path / "out/report.json").read_text())["sections"]
    assert result.code == 0, result.err
    tasks = ["boundaries", "crispness", "diagnosis", "regions", "flow", "proposals", "refinement"]
    assert [s["task"] for s in sections] == tasks
    for section in sections:
        assert [row["detector"] for row in section["rows"]] == ["sobel", "canny", "no edges", "true boundaries"]


def test_figures_are_those_of_eval(tiny_bsds):
    items = cf.datasets.bsds(tiny_bsds)
    score = cf.eval.crispness([SOBEL(item.image()) for item in items], [item.boundaries() for item in items])
    report = cf.compare({"sobel": SOBEL}, bsds=tiny_bsds, tasks=["boundaries", "crispness"])
    for metric in ("ods", "ois", "ap", "ods_half", "ods_quarter", "ods_raw"):
        assert report.figure("sobel", metric)["value"] == pytest.approx(score.summary[metric])


def test_a_faint_copy_scores_the_same_at_a_larger_scale(own):
    report = cf.compare({"sobel": SOBEL, "faint": lambda image: SOBEL(image).strength / 10}, own=own, tasks=["flow"])
    assert report.figure("faint", "aee")["value"] == pytest.approx(report.figure("sobel", "aee")["value"], abs=1e-3)


def test_a_stopped_run_resumes_and_a_new_detector_costs_only_itself(tmp_path, own, monkeypatch):
    def stop(done, total):
        raise KeyboardInterrupt

    whole = cf.compare(["sobel"], own=own, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        cf.compare(["sobel"], own=own, output=tmp_path / "out", progress=stop, **QUICK)
    assert cf.compare(["sobel"], own=own, output=tmp_path / "out", **QUICK).sections == whole.sections
    asked, edges = set(), EdgeSource.edges
    monkeypatch.setattr(EdgeSource, "edges", lambda self, *given: asked.add(self.name) or edges(self, *given))
    monkeypatch.setattr("crispflow.comparison.study.examples", lambda *_: [])
    cf.compare(["sobel", "canny"], own=own, output=tmp_path / "out", **QUICK)
    assert asked == {"canny"}


def test_a_changed_function_map_or_truth_is_never_stale(tmp_path, own, toy):
    def figures(strength):
        for number in range(3):
            cf.write_edges(tmp_path / f"maps/{number}.png", strength * SOBEL(np.roll(toy[0], 3 * number, 1)).strength)
        detectors = {"function": lambda image: strength * SOBEL(image).strength, "maps": tmp_path / "maps"}
        report = cf.compare(detectors, own=own, output=tmp_path / "out", **QUICK)
        return [report.figure(name, "ods")["value"] for name in detectors]

    assert min(figures(1)) > 0.95 and figures(0) == [0, 0]
    for number in range(3):
        cf.write_labels(own / f"regions/{number}.png", np.tri(96, 120, dtype=int))
    assert max(figures(1)) < 0.2


def test_a_failed_item_is_left_out_for_all_and_sets_the_exit_status(tmp_path, own, run):
    for number in (0, 2):
        cf.write_edges(tmp_path / f"maps/{number}.png", np.zeros((96, 120)))
    result = run(
        "compare", "-d", "sobel", "-d", tmp_path / "maps", "--own", own, "--task", "boundaries", "-o", tmp_path / "out"
    )
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert result.code == 2 and "1.png: no such file" in result.err and len(report["failures"]) == 1
    assert {len(row["per_item"]["ods"]) for row in report["sections"][0]["rows"]} == {2}


def test_a_function_that_always_raises_gives_its_cause(own):
    with pytest.raises(cf.InputError, match=r"every item failed.*mine: ZeroDivisionError"):
        cf.compare({"mine": lambda image: 1 / 0}, own=own, **QUICK)


def test_training_on_the_scored_items_is_reported(tiny_bsds):
    seen, unseen = (cf.compare(["hed"], bsds=tiny_bsds / f"images/{split}", **QUICK) for split in ("val", "test"))
    assert "hed was trained on the items of bsds-val" in seen.cautions[0] and not unseen.cautions


def test_edges_by_category_are_scored_for_those_who_have_them(tiny_voc):
    def perfect(image):
        lines = SOBEL(image[..., 1] < 100).strength
        return cf.EdgeMap(lines, lines[None], ("aeroplane",))

    report = cf.compare({"sobel": SOBEL, "mine": perfect}, voc=tiny_voc, tasks=["semantic"])
    assert [row["detector"] for row in report.sections[0]["rows"]] == ["mine", "no edges", "true boundaries"]
    assert [report.figure(name, "mf")["value"] > 0.9 for name in ("mine", "no edges", "true boundaries")] == [1, 0, 1]


def test_names_stay_text_in_every_file(tmp_path, own):
    name = r"=<script>$\x|_{&"
    cf.compare({name: SOBEL, "b": "canny"}, own=own, output=tmp_path, **QUICK)
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag, page.handle_data = lambda tag, attributes: tags.append((tag, dict(attributes))), texts.append
    page.feed((tmp_path / "report.html").read_text())
    assert name in texts and [tag for tag, _ in tags].count("script") == 1
    assert all(found.get("src", found.get("href", "#")).startswith(("data:", "#")) for _, found in tags)
    assert next(csv.DictReader((tmp_path / "tables.csv").read_text().splitlines()))["detector"] == f"'{name}"
    assert r"| =&#60;script&#62;&#36;\\x\|\_{&#38; |" in (tmp_path / "tables.md").read_text()
    assert (
        r"=\textless{}script\textgreater{}\$\textbackslash{}x\textbar{}\_\{\& &"
        in (tmp_path / "tables.tex").read_text()
    )
