"""Tasks and data sets from outside the package."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest

import crispflow as cf
from crispflow.comparison import Dataset, Item, Metric, PipelineTask, Task


class Mass(Task):
    """The mean strength of the map, plus the item's own number."""

    name = "mass"
    needs = ("offset",)
    metrics: ClassVar = {"mass": Metric("mean strength")}

    def run(self, item, edges):
        return {"mass": edges.strength.mean() + item["offset"]}


def constant(value):
    return lambda image: np.full(image.shape[:2], value)


def numbered(*offsets, **more):
    image = np.zeros((8, 8), np.uint8)
    return Dataset("numbers", [Item(f"n{n}", image, {"offset": each, **more}) for n, each in enumerate(offsets)])


def test_the_manuals_task_and_data_set_get_intervals_and_pictures(tmp_path, monkeypatch, run):
    page = (Path(__file__).parents[2] / "docs/compare.md").read_text("utf-8")
    files = re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.DOTALL)
    assert len(files) == 2
    for name, code in files:
        assert code.count("\n") < 40
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (command,) = re.findall(r"crispflow (compare .*--task outlines:.*)", page)
    assert run(*command.split()).code == 0

    (section,) = json.loads(Path("out/report.json").read_text())["sections"]
    figures = {row["detector"]: row["figures"]["distance"] for row in section["rows"]}
    assert (section["task"], section["dataset"]) == ("outlines", "discs")
    assert figures["true boundaries"]["value"] < 1 and figures["sobel"]["value"] < 5
    assert 0 < figures["no edges"]["low"] < figures["no edges"]["high"] and figures["no edges"]["verdict"] == "worse"
    assert 'alt="strongest edges"' in Path("out/report.html").read_text()


def test_a_number_is_averaged_over_the_items():
    report = cf.compare({"a": constant(0.25), "b": constant(0.5)}, datasets=[numbered(1, 2, 6)], tasks=[Mass])
    figure = report.figure("b", "mass")
    assert [figure[key] for key in ("value", "low", "high")] == pytest.approx([3.5, 0.25, 0.25])
    assert (figure["verdict"], figure["wins"]) == ("better", 3)
    assert list(report.sections[0]["rows"][2]["per_item"]["mass"]) == [1, 2, 6]
    assert [row["detector"] for row in report.sections[0]["rows"]] == ["a", "b", "no edges"]
    assert [row["name"] for row in report.gallery[0]["rows"]] == ["b", "a"]


def test_an_item_that_fails_is_listed_and_left_out_of_that_task_only():
    class Steady(Mass):
        name = "steady"

        def run(self, item, edges):
            return {"mass": 1}

    report = cf.compare(["sobel"], datasets=[numbered(1, np.nan, "text", 3)], tasks=[Mass(), Steady()])
    assert [(each["name"], each["tasks"]) for each in report.failures] == [("n1", ["mass"]), ("n2", ["mass"])]
    assert "NaN" in report.failures[0]["cause"] and "Error" in report.failures[1]["cause"]
    assert [len(section["items"]) for section in report.sections] == [2, 4]
    assert report.figure("sobel", "mass", task="mass")["value"] == 2
    with pytest.raises(cf.InputError, match="pass task="):
        report.figure("sobel", "mass")


def test_a_picture_that_fails_costs_no_figures():
    class Undrawable(Mass):
        def pictures(self, item, edges):
            return {"none": 1 / 0}

    report = cf.compare(["sobel"], datasets=[numbered(1)], tasks=[Undrawable()])
    assert report.figure("sobel", "mass")["value"] == 1 and "ZeroDivisionError" in report.cautions[-1]


def test_a_users_task_is_never_taken_from_the_cache(tmp_path):
    task, options = Mass(), {"datasets": [numbered(1)], "output": tmp_path}
    assert cf.compare(["sobel"], tasks=[task], **options).figure("sobel", "mass")["value"] == 1
    task.run = lambda item, edges: {"mass": 7}
    assert cf.compare(["sobel"], tasks=[task], **options).figure("sobel", "mass")["value"] == 7


def test_arrays_score_as_their_files_do_and_are_cached_by_their_contents(tmp_path, own, toy):
    def report(shift):
        images, masks = ([np.roll(array, 3 * n, axis=1) for n in range(3)] for array in toy)
        items = [Item(str(n), images[n], {"regions": np.roll(masks[n], shift, axis=0)}) for n in range(3)]
        return cf.compare(["sobel"], datasets=[Dataset("arrays", items)], tasks="boundaries", output=tmp_path / "out")

    first = report(0)
    assert first.sections[0]["rows"] == cf.compare(["sobel"], own=own, tasks=["boundaries"]).sections[0]["rows"]
    assert report(0).timings["work"] == 0 < first.timings["work"]
    assert report(9).figure("sobel", "ods")["value"] < 0.5 < first.figure("sobel", "ods")["value"]


def test_a_clip_gets_edges_for_every_frame_from_detectors_and_folders(tmp_path):
    class Last(Task):
        name, every_frame = "last", True
        metrics: ClassVar = {"last": Metric("the last frame's strength")}

        def run(self, item, edges):
            return {"last": edges[-1].strength.mean() * len(edges)}

    for number in range(3):
        cf.write_image(tmp_path / f"clip/f{number}.png", np.full((8, 8), 51 * number, np.uint8))
        cf.write_edges(tmp_path / f"maps/bear/f{number}.png", np.full((8, 8), 0.2 * (number == 2)))
    clips = Dataset("clips", [Item("bear", sorted((tmp_path / "clip").iterdir()), {})])
    report = cf.compare({"grey": lambda image: image[..., 0], "maps": tmp_path / "maps"}, datasets=clips, tasks=[Last])
    assert [report.figure(name, "last")["value"] for name in ("grey", "maps")] == pytest.approx([1.2, 0.6], abs=0.01)


def test_the_edge_scale_of_a_users_pipeline_is_calibrated():
    @dataclass(frozen=True)
    class Gain:
        edge_scale: float | None = None

    @dataclass(frozen=True)
    class NearOne(PipelineTask):
        name = "near one"
        metrics: ClassVar = {"error": Metric("error", higher_is_better=False)}

        def run(self, item, edges):
            return {"error": abs(1 - edges.strength.max() * (self.pipeline.edge_scale or 1))}

    report = cf.compare({"faint": constant(0.125)}, datasets=[numbered(0, 0)], tasks=[NearOne(Gain())])
    assert report.sections[0]["rows"][0]["edge_scale"] == 8
    assert report.figure("faint", "error") == {"value": 0, "uncalibrated": 0.875}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": [Mass(), Mass()]}, "two tasks are named 'mass'"),
        ({"tasks": ["flow", type("Mine", (Mass,), {"name": "flow"})]}, "two tasks are named 'flow'"),
        ({"tasks": [Task]}, "has no name"),
        ({"tasks": [type("Mine", (Mass,), {"metrics": {}})]}, "to have metrics"),
        ({"tasks": [type("Mine", (Mass,), {"run": lambda *_: {"other": 1}})]}, "n0 in mass.*returned no 'mass'"),
        ({"tasks": [len]}, "expected a task's name"),
        ({"tasks": ["no_such_module:task"]}, "cannot import the task"),
        ({"tasks": ["flow"]}, "ground truth for the task 'flow'"),
        ({"tasks": None}, "no built-in task uses"),
        ({"datasets": [numbered(1), numbered(2)]}, "two data sets are named"),
        ({"datasets": [Dataset("twice", numbered(1).items * 2)]}, "2 items named 'n0'"),
        ({"datasets": ["bsd"]}, "did you mean 'bsds'"),
        ({"tolerance": 0.01}, "tolerance is an option of none"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(cf.InputError, match=message):
        cf.compare(["sobel"], **{"datasets": [numbered(1)], "tasks": [Mass], **options})
