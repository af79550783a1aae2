import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.eval.curves import Curve
from crispflow.eval.semantic_rules import PRESETS, class_truth, without_void
from crispflow.ops.outlines import label_bands, label_boundaries


@pytest.fixture
def scene():
    """Two touching objects of class 1, and nothing of class 2."""
    instances = np.zeros((120, 160), np.uint8)
    instances[20:100, 20:80], instances[20:100, 80:140] = 1, 2
    return cf.Annotation(instances.clip(0, 1), instances)


def maps(first):
    return np.stack([first, np.zeros_like(first)]).astype(float)


def test_sbd_ignores_the_line_between_instances_and_seal_wants_it(scene):
    outline, both = maps(label_boundaries(scene.classes)), maps(label_boundaries(scene.instances))
    assert cf.eval.semantic([outline], [scene]).mf == 1 and cf.eval.semantic([both], [scene]).mf > 0.98
    assert cf.eval.semantic([both], [scene], preset="seal-thin").mf == 1
    assert cf.eval.semantic([outline], [scene], preset="seal-thin").mf < 0.92
    assert cf.eval.semantic([both], [scene], preset="seal-thin", instances=False).mf < 0.92


def test_only_seal_counts_images_without_the_class(scene):
    outline = maps(label_boundaries(scene.classes))
    truths = [scene.classes, np.zeros_like(scene.classes)]
    assert cf.eval.semantic([outline] * 2, truths).mf == 1
    assert cf.eval.semantic([outline] * 2, truths, preset="seal-thin").mf == pytest.approx(2 / 3)


def test_raw_truth_is_a_band(scene):
    assert cf.eval.semantic([maps(label_bands(scene.instances, 2))], [scene], preset="seal-raw").mf == 1
    assert cf.eval.semantic([maps(label_boundaries(scene.instances))], [scene], preset="seal-raw").mf < 0.45


def test_an_absent_class_is_shown_and_not_averaged(scene):
    lines = maps(label_boundaries(scene.classes))
    score = cf.eval.semantic([lines], [lines > 0], class_names=["cat", "dog"])
    assert score.mf == 1 and "absent" in str(score)
    assert score.to_dict()["per_class"][1] == {
        "class": "dog",
        "images": 0,
        "mf": None,
        "ap": None,
        "threshold": None,
        "status": "absent",
    }


def test_voc_s_void_band_is_filled_or_warned_of(scene):
    outline = maps(label_boundaries(scene.classes))
    banded = np.where(label_bands(scene.classes, 2), 255, scene.classes)
    assert cf.eval.semantic([outline], [banded], preset="voc").mf > 0.98
    assert set(np.unique(without_void(cf.Annotation(banded)).classes)) == {0, 1}
    with pytest.warns(UserWarning, match="preset voc"):
        cf.eval.semantic([outline], [banded])


def test_cityscapes_is_scored_at_half_size(scene):
    lines, _ = class_truth(scene, 1, PRESETS["cityscapes"])
    assert lines.shape == (60, 80) and lines[30].sum() == 3
    for size in (1, 2):
        assert cf.eval.semantic([maps(np.kron(lines, np.ones((size, size))))], [scene], preset="cityscapes").mf > 0.99


def test_a_label_with_no_map_is_an_error(scene):
    with pytest.raises(cf.InputError, match=r"labels \[7\]"):
        cf.eval.semantic([maps(scene.classes)], [scene.classes * 7])


def test_the_sbd_fixture(data, run):
    fixture, items = data / "reference/sbd", cf.datasets.sbd(data / "sbd")
    stored = np.array([np.loadtxt(fixture / f"outdir/{item.name}_ev1.txt")[:, 1:] for item in items])
    planes = [cf.read_edges(fixture / f"indir/class_015/{item.name}.bmp").strength[None] for item in items]
    counts = cf.eval.semantic(planes, [item.annotation() for item in items], labels=[15]).curves["person"].counts
    # The totals are exact. The reference's matcher is approximate, so it can only find fewer pairs.
    np.testing.assert_array_equal(counts[..., 1::2], stored[..., 1::2])
    assert 0 <= (counts - stored).min() <= (counts - stored).max() <= 3
    curve = Curve(stored)
    summary = [*curve.best, *curve.best_per_image[1:], curve.ap]
    np.testing.assert_allclose(summary, np.loadtxt(fixture / "outdir/eval_bdry.txt")[:8], atol=1e-6)

    result = run("eval", "semantic", fixture / "indir", data / "sbd", "--json")
    assert json.loads(result.out)["mf"] == pytest.approx(0.6426, abs=0.001) and "1 of the 20 classes" in result.err


def test_chosen_classes_keep_their_own_names():
    classes = np.zeros((20, 20), np.uint8)
    classes[5:15, 5:15] = 2
    maps = cf.EdgeMap(np.zeros((20, 20)), np.zeros((2, 20, 20)), ("bicycle", "aeroplane"))
    score = cf.eval.semantic([maps], [classes], labels=np.array([2, 1]))
    assert [(row["class"], row["images"]) for row in score.per_class] == [("bicycle", 1), ("aeroplane", 0)]


@pytest.mark.filterwarnings("error")
def test_a_missed_class_is_no_cause_for_a_warning():
    classes, maps = np.zeros((20, 20), np.uint8), np.full((2, 20, 20), 0.001)
    classes[5:15, 5:15], maps[1, 10] = 1, 1
    assert cf.eval.semantic([maps], [classes]).mf == 0
    with pytest.warns(UserWarning, match="divided by 255"):
        cf.eval.semantic([maps / 255], [classes])
