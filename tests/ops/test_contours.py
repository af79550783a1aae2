import json
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from skimage.morphology import thin as oracle_thin

import crispflow as cf

CENTRE = (47.3, 45.8)


def ridge(distance):
    """A map with a ridge where ``distance(x, y)`` is 0. Its entries lie on pixel corners."""
    y, x = np.indices((96, 96)) + 0.5
    return np.exp(-(distance(x, y) ** 2) / 2).astype(np.float32)


def rendered(distance):
    y, x = (np.indices((96 * 16, 96 * 16)) + 0.5) / 16 - 0.5
    cover = (distance(x, y) < 0).reshape(96, 16, 96, 16).mean(axis=(1, 3))[..., None]
    return np.rint([40, 60, 90] + cover * [160, 120, -30]).astype(np.uint8)


def circle(x, y):
    return np.hypot(x - CENTRE[0], y - CENTRE[1]) - 28.4


def slope(x, y):
    return (x - CENTRE[0]) * np.cos(0.3) + (y - CENTRE[1]) * np.sin(0.3)


def drawn(*segments):
    strength = np.zeros((96, 96), np.float32)
    for start, end, value in segments:
        cv2.line(strength, start, end, value)
    return strength


def test_a_ring_is_one_closed_line_between_the_pixels():
    found = cf.contours(ridge(circle), tolerance=0)
    (line,) = found
    assert line.dtype == np.float32 and found.closed.tolist() == [True] and (line[0] == line[-1]).all()
    assert np.abs(circle(*line.T)).max() < 0.1 and np.hypot(*np.diff(line, axis=0).T).max() < 2


@pytest.mark.parametrize("distance", [circle, slope])
def test_lines_snap_to_the_image(ced, distance):
    image = rendered(distance)
    (line,) = cf.contours(ced(image), image, tolerance=0)
    errors = distance(*line[4:-4].T)
    assert errors.std() < 0.03 and abs(errors.mean()) < 0.05


def test_snapping_corrects_a_displaced_map_and_leaves_it_where_the_image_is_soft():
    displaced, image = ridge(lambda x, y: slope(x, y) - 1), rendered(slope)
    for guide, expected in ((image, 0), (cv2.GaussianBlur(image, (0, 0), 6), 1), (0 * image, 1)):
        (line,) = cf.contours(displaced, guide, tolerance=0)
        assert np.median(slope(*line.T)) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("top", "arms"), [(40, 3), (10, 4)])
def test_lines_are_split_at_a_junction_and_share_it(top, arms):
    found = cf.contours(drawn(((10, 40), (80, 40), 1), ((45, top), (45, 85), 1)))
    ends, counts = np.unique([line[end] for line in found for end in (0, -1)], axis=0, return_counts=True)
    assert len(found) == arms and sorted(counts) == [1] * arms + [arms]
    np.testing.assert_allclose(ends[counts.argmax()], (45.5, 40.5), atol=1)


def test_a_square_stays_one_line_round_its_corners():
    corners = [(20, 20), (70, 20), (70, 60), (20, 60)]
    found = cf.contours(drawn(*((corners[k - 1], corners[k], 1) for k in range(4))), tolerance=1.5)
    assert found.closed.tolist() == [True] and len(found[0]) <= 6
    assert cv2.contourArea(found[0]) == pytest.approx(50 * 40, rel=0.06)


def test_hysteresis_keeps_a_weak_line_only_beside_a_strong_one():
    strength = drawn(((10, 20), (40, 20), 0.9), ((41, 20), (80, 20), 0.25), ((10, 60), (80, 60), 0.25))
    (line,) = cf.contours(strength, low=0.2, high=0.5)
    np.testing.assert_allclose(line[[0, -1]], [(10.5, 20.5), (80.5, 20.5)], atol=1)
    assert cf.contours(strength, low=0.4)[0][:, 0].max() < 42
    assert cf.contours(strength, high=0.2).strengths[1] == pytest.approx(0.25)


@pytest.mark.parametrize("tolerance", [0.1, 0.5, 3, 100])
def test_no_point_is_farther_from_the_simplified_line_than_the_tolerance(tolerance):
    (every,), (few,) = (cf.contours(ridge(circle), tolerance=each) for each in (0, tolerance))
    distances = [abs(cv2.pointPolygonTest(few, point.tolist(), True)) for point in every]
    assert 4 <= len(few) < len(every) and max(distances) <= tolerance + 1e-4 and (few[0] == few[-1]).all()


def test_lines_cover_a_photographs_ridges(ced, photo):
    edges, covered = ced(photo), np.zeros(photo.shape[:2], np.uint8)
    for line in cf.contours(edges, tolerance=0):
        assert np.hypot(*np.diff(line, axis=0).T).max() < 4
        cv2.polylines(covered, [np.floor(line).astype(np.int32)], False, 1, 3)
    assert covered[oracle_thin(np.asarray(cf.nms(edges)) > 0.5)].mean() > 0.97


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (40, 31)])
def test_any_map_gives_finite_points_inside_the_image(rng, shape):
    image = rng.integers(0, 256, (*shape, 3), np.uint8)
    assert len(cf.contours(np.zeros(shape), image)) == 0
    found = cf.contours(rng.random(shape) / 2, image, tolerance=0)
    assert all(len(line) >= 2 for line in found)
    assert ((found.points >= -0.5) & (found.points <= np.array(shape[::-1]) - 0.5)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"low": 0.6, "high": 0.5}, "low <= high"),
        ({"low": 0}, "0 < low"),
        ({"high": np.nan}, "low <= high"),
        ({"tolerance": -1}, "tolerance"),
        ({"image": np.zeros((5, 5, 3), np.uint8)}, "5x5"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.contours(ridge(circle), **options)


LINES = cf.Contours(
    np.float32([[0, 1], [2.25, 1], [0, 0], [1, 0], [1, 1], [0, 0]]), np.array([0, 2, 6]), np.float32([0.5, 1]), (3, 4)
)


def test_an_svg_lies_over_the_image_and_keeps_its_title_as_text(tmp_path):
    cf.write_contours(tmp_path / "a.svg", LINES, title="</title><script>&\x01\udce9é")
    root = ElementTree.parse(tmp_path / "a.svg").getroot()
    assert root.get("viewBox") == "0 0 4 3" and root.find("{*}title").text == "</title><script>&\ufffd\ufffdé"
    paths = [path.get("d") for path in root.findall(".//{*}path")]
    assert paths == ["M0.5,1.5 L2.75,1.5", "M0.5,0.5 L1.5,0.5 L1.5,1.5 Z"]
    assert json.loads(root.find("{*}metadata").text)["crispflow"]["format_version"] == 1


def test_geojson_has_a_line_string_for_each(tmp_path):
    cf.write_contours(tmp_path / "a.geojson", LINES)
    first, second = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert first["geometry"] == {"type": "LineString", "coordinates": [[0, 1], [2.25, 1]]}
    assert second["properties"] == {"strength": 1, "closed": True}


def test_no_contours_give_valid_empty_files(tmp_path):
    for name in ("a.svg", "a.geojson"):
        cf.write_contours(tmp_path / name, cf.contours(np.zeros((5, 7))))
    assert not ElementTree.parse(tmp_path / "a.svg").findall(".//{*}path")
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []
