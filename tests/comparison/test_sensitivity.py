import json

import cv2
import numpy as np
import pytest

import crispflow as cf
from crispflow.comparison import Dataset, Item, Metric, Task
from crispflow.comparison.faults import FAULTS
from crispflow.ops.outlines import label_boundaries


def disc(seed):
    """Labels, off the centre so that the map turned by half a circle lies far from the outline."""
    rng = np.random.default_rng(seed)
    return cv2.circle(
        np.zeros((160, 160), np.uint8), rng.integers(42, 48, 2).tolist(), int(rng.integers(25, 32)), 1, -1
    )


def outline(image):
    return cv2.GaussianBlur(np.float32(label_boundaries(image[..., 0] > 127)), (0, 0), 0.7)


def diagnosed(fault, amount):
    labels = [disc(seed) for seed in range(12)]
    maps = [outline(255 * each[..., None]) for each in labels]
    maps = [FAULTS[fault].spoil(each, amount, np.random.default_rng(seed)) for seed, each in enumerate(maps)]
    return cf.eval.diagnose(maps, [[label_boundaries(each)] for each in labels])


def test_each_fault_is_found_at_its_amount_and_leaves_the_others_alone():
    shifted, wide = diagnosed("offset", 2), diagnosed("width", 2)
    holed, cluttered = diagnosed("gaps", 0.5), diagnosed("clutter", 1)
    assert shifted.offset == pytest.approx((2, 2), abs=0.1)
    assert wide.width == pytest.approx(2.355 * np.hypot(2, 0.7), rel=0.1)
    assert holed.gaps == pytest.approx(0.5, abs=0.1)
    assert cluttered.clutter == pytest.approx(0.5, abs=0.02)
    assert all(np.hypot(*each.offset) < 0.2 for each in (wide, holed, cluttered))
    assert all(each.width < 2.5 for each in (shifted, holed, cluttered))
    assert all(each.gaps < 0.02 for each in (shifted, wide, cluttered))
    assert all(each.clutter < 0.02 for each in (shifted, wide, holed))


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (40, 40)])
def test_empty_and_tiny_maps_keep_their_shape_and_stay_empty(shape):
    for fault in FAULTS.values():
        spoiled = fault.spoil(np.zeros(shape, np.float32), fault.amounts[-1], np.random.default_rng(0))
        assert spoiled.shape == shape and not spoiled.any()


class MassNearTheObject(Task):
    """Blind to shifts, to the lines' width and to far clutter, so that only gaps can harm it."""

    name, needs, metrics = "<mass>", ("regions",), {"mass": Metric("mass")}

    def run(self, item, edges):
        return {"mass": min(edges.strength[:84, :84].sum() / outline(item.image).sum(), 0.99)}


DISCS = Dataset("discs", [Item(str(seed), 255 * disc(seed), {"regions": disc(seed)}) for seed in range(8)])


def test_a_study_names_the_fault_that_a_task_minds_and_changes_no_other_figure(tmp_path):
    options = {"detectors": {"true": outline, "sobel": "sobel"}, "datasets": [DISCS]}
    options["tasks"] = ["diagnosis", MassNearTheObject]
    report = cf.compare(**options, sensitivity=True, output=tmp_path)
    (curve,) = report.sensitivity
    assert curve["sentence"].startswith("It is harmed by gaps (")
    assert curve["sentence"].endswith("For offset, width, clutter, no harm is significant on these items.")
    assert [level["value"] for level in curve["faults"]["gaps"]] == pytest.approx([0.99, 0.9, 0.75, 0.5], abs=0.1)
    assert [level["measured"] for level in curve["faults"]["offset"]] == pytest.approx([0, 1.41, 2.83, 5.66], abs=0.2)
    assert report.overview[0]["sentence"].startswith("Beside true, sobel has more width")
    assert report.sections == cf.compare(**options).sections
    assert json.loads((tmp_path / "report.json").read_text())["sensitivity"] == report.sensitivity
    page = (tmp_path / "report.html").read_text()
    assert "50% erased" in page and "<mass>" not in page


def test_a_study_runs_without_a_diagnosis_but_not_on_a_control():
    options = {"datasets": [DISCS], "tasks": [MassNearTheObject], "sensitivity": True}
    report = cf.compare({"true": outline}, **options)
    assert {level["measured"] for level in report.sensitivity[0]["faults"]["width"]} == {None}
    assert "What each task needs" in report.to_html()
    with pytest.raises(cf.InputError, match="expected a detector"):
        cf.compare({"true": outline}, baseline="no edges", **options)
    with pytest.raises(cf.InputError, match="needs a task besides diagnosis"):
        cf.compare({"true": outline}, **options | {"tasks": ["diagnosis"]})
