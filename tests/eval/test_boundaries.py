import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.eval.curves import Curve


def column(x, value=1.0, size=100):
    edges = np.zeros((size, size))
    edges[10:-10, x] = value
    return edges


def test_ods_and_ois_by_hand():
    maps = [column(20, 0.8) + column(60, 0.6), column(20, 0.4) + column(60, 0.2)]
    score = cf.eval.boundaries(maps, [column(20)] * 2, nms=False)
    assert score.ods == pytest.approx(0.8) and score.ois == 1
    assert score.summary["threshold"] == pytest.approx(0.21) and score.r50 == 1
    assert [row["f"] for row in score.per_image] == [1, 1]


def test_ap_has_no_envelope_and_is_zero_outside_the_curve():
    curve = Curve(np.array([[[6, 10, 6, 12], [2, 10, 2, 2]]]))
    assert curve.ap == pytest.approx(41 * 0.75 / 100)


def test_matching_is_one_to_one_so_a_doubled_line_is_half_false():
    score = cf.eval.boundaries(column(19) + column(21), column(20), nms=False, tolerance=0.02)
    assert score.curve.counts[0, 0].tolist() == [80, 80, 80, 160]


def test_crispness_falls_with_displacement_and_width():
    wide = sum(column(22 + shift, 0.9 - 0.2 * abs(shift)) for shift in (-1, 0, 1)) + 0.001
    score = cf.eval.crispness([wide], [[column(20)]], tolerance=0.032)
    assert score.summary["ods"] > 0.95 and score.summary["ods_half"] > 0.95 and score.summary["ods_quarter"] < 0.05
    assert 0.25 < score.surviving_mass < 0.4
    flat = cf.eval.crispness([column(19) + column(20) + column(21)], [column(20)], nms=False)
    assert flat.summary["ods_raw"] == pytest.approx(0.5) and flat.summary["ods"] > 0.98


def test_human_agreement_by_hand():
    truths = [[column(20), column(22) + column(70)]]
    assert cf.eval.human_agreement(truths, tolerance=0.032).summary == pytest.approx(
        {"f": 2 / 3, "f_half": 2 / 3, "f_quarter": 0}
    )


@pytest.mark.filterwarnings("ignore:.*inverted")
@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("nms", [True, False])
def test_constant_maps_score_next_to_nothing(value, nms):
    score = cf.eval.boundaries([np.full((300, 300), float(value))], [column(20, size=300)], nms=nms)
    assert score.ods < 0.05 and json.loads(score.to_json())["protocol"]["nms"] is nms


@pytest.mark.parametrize(("edges", "message"), [(1 - column(20), "inverted"), (column(20), "thinned already")])
def test_suspicious_maps_warn_by_name(edges, message):
    with pytest.warns(UserWarning, match=f"mine: .*{message}"):
        cf.eval.boundaries({"mine": edges}, {"mine": column(20)})


@pytest.mark.parametrize(
    ("maps", "truths", "message"),
    [
        ([column(1)] * 2, [column(1)], "2 predictions but 1 ground-truth items"),
        ({"a": column(1)}, {"a": column(1), "b": column(1)}, "b: no prediction"),
        ([column(1, 255)], [column(1)], "item 0: .*divide by 255"),
        ([column(1, np.nan)], [column(1)], "NaN"),
        ([column(1).T[1:]], [column(1)], "100x99.*100x100"),
        ([column(1)], [column(1) + column(5, 0.5)], "two values"),
        ([], [], "got none"),
    ],
)
def test_bad_input(maps, truths, message):
    with pytest.raises(cf.InputError, match=message):
        cf.eval.boundaries(maps, truths)


def test_gpb_scores_as_in_the_official_benchmark(data, run, tmp_path):
    gpb = data / "reference/gpb"
    assert run("eval", "boundaries", gpb / "ucm2", data / "BSDS500", "--official", tmp_path).code == 0
    for name, columns, allowed in (
        ("eval_bdry", [3, 6, 7], 0.001),
        ("eval_bdry_img", [0, 4], 0.003),
        ("eval_bdry_thr", [0, 3], 0.001),
    ):
        ours, theirs = (np.loadtxt(folder / f"{name}.txt")[..., columns] for folder in (tmp_path, gpb / "scores"))
        np.testing.assert_allclose(ours, theirs, atol=allowed)


def test_the_bundled_ced_keeps_its_score_on_a_sample_of_test(ced, data):
    # It was trained on train and val. On these twenty, ced has .797 and ced-tiny .746.
    items = cf.datasets.bsds(data / "BSDS500", "test")[::10]
    assert cf.eval.boundaries([ced(item.image()) for item in items], [item.boundaries() for item in items]).ods > 0.79
