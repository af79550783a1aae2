import cv2
import numpy as np
import pytest

import crispflow as cf

Y, X = np.indices((200, 240))
RIM = np.hypot(X - 120, Y - 100) - 70
TRUTH = np.abs(RIM) < 0.5


def ring(dx=0.0, dy=0.0, width=2.0):
    """A Gaussian line of this full width at half height."""
    return np.float32(0.5 ** (2 * (np.hypot(X - 120 - dx, Y - 100 - dy) - 70) / width) ** 2)


@pytest.mark.parametrize("offset", [(0, 0), (2, -1), (-0.5, 0.5), (5, 3.25)])
def test_a_known_shift_is_found(offset):
    assert cf.eval.diagnose([ring(*offset)], [TRUTH]).offset == pytest.approx(offset, abs=0.15)


@pytest.mark.parametrize("width", [2.5, 4, 8])
def test_a_known_width_is_found_at_any_scale(width):
    found = cf.eval.diagnose([0.2 * ring(1, 0, width)], [TRUTH])
    assert found.width == pytest.approx(width, abs=0.3) and found.gaps == 0 and found.clutter < 0.03


def test_a_straight_line_of_one_pixel_by_hand():
    line = X == 50
    found = cf.eval.diagnose([np.float32(X == 52)], [line])
    assert found.summary == pytest.approx({"dx": 2, "dy": 0, "width": 1, "gaps": 0, "clutter": 0}, abs=0.01)


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_known_gaps_and_clutter_are_found(share):
    edges = ring() * ((np.arctan2(Y - 100, X - 120) * 7 / (2 * np.pi)) % 1 >= share)
    blob = cv2.circle(np.zeros_like(edges), (120, 100), 20, 1, -1)
    found = cf.eval.diagnose([edges + blob * edges.sum() / blob.sum() / 3], [TRUTH])
    assert found.gaps == pytest.approx(share, abs=0.02) and found.clutter == pytest.approx(0.25, abs=0.001)


@pytest.mark.filterwarnings("ignore")
def test_an_empty_map_is_all_gaps_and_an_empty_truth_all_clutter():
    blank, bare = cf.eval.diagnose([0 * ring(), ring()], [TRUTH, TRUTH & False]).to_dict()["per_image"]
    assert blank["gaps"] == 1 and blank["dx"] is blank["width"] is blank["clutter"] is None
    assert bare["clutter"] == 1 and bare["gaps"] is None


def test_a_report_says_that_maps_are_shifted(tmp_path):
    cf.write_image(tmp_path / "images/a.png", np.uint8(200 * (RIM < 0)))
    cf.write_edges(tmp_path / "boundaries/a.png", np.float32(TRUTH))
    report = cf.compare({"true": lambda _: ring(), "off": lambda _: ring(-2, 1)}, own=tmp_path, tasks=["diagnosis"])
    (caution,) = (each for each in report.cautions if "shifted" in each)
    assert "of off are shifted: they lie 2.0 px left of the true outlines and 1.0 px below" in caution
    assert cf.eval.diagnose(tmp_path / "boundaries", tmp_path / "boundaries").gaps == 0


def test_a_report_tells_half_a_pixel_from_a_wrong_resize(tmp_path):
    cf.write_image(tmp_path / "images/a.png", np.uint8(200 * (RIM < 0)))
    cf.write_edges(tmp_path / "boundaries/a.png", np.float32(TRUTH))
    report = cf.compare({"centred": lambda _: ring(0.65, 0.65)}, own=tmp_path, tasks=["diagnosis"])
    assert [each for each in report.cautions if "shifted" in each and "centred on pixels" in each]
