"""``crispflow edges`` with polylines, inverted maps, large images and clips."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image

import crispflow as cf


@pytest.fixture
def disc(tmp_path, toy, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = np.where(toy[1], 200, 40).astype(np.uint8)
    cf.write_image("a&b.png", image)
    cf.write_video("clip.mp4", [np.roll(image, 4 * step, axis=1) for step in range(5)], fps=10)
    return image


def centre(strength):
    return np.average(np.arange(strength.shape[1]), weights=(strength > 0.4).sum(axis=0))


def test_polylines_are_written_as_svg_and_geojson(run, disc, tmp_path):
    assert run("edges", "a&b.png", "-o", "a.svg").code == 0
    root = ElementTree.parse("a.svg").getroot()
    assert root.find("{*}title").text == "a&b.png" and len(root.findall(".//{*}path")) == 1
    assert run("edges", ".", "-o", "lines", "--format", "geojson", "--tolerance", 0, "-d", "sobel").code == 0
    (feature,) = json.loads((tmp_path / "lines/a&b.geojson").read_text())["features"]
    radii = np.hypot(*(np.array(feature["geometry"]["coordinates"]) - (60, 48)).T)
    assert len(radii) > 150 and radii.mean() == pytest.approx(29, abs=0.2)


def test_options_reach_the_detector_and_the_record(run, disc):
    assert run("edges", "a&b.png", "-o", "e.png", "--invert", "--max-size", 60, "--detail", 1).code == 0
    with Image.open("e.png") as written:
        expected = 255 * (1 - cf.load_detector(max_size=60, detail=1)(disc).strength)
        np.testing.assert_allclose(np.asarray(written), expected, atol=0.51)
        record = json.loads(written.text["crispflow"])
    assert record["invert"] and (record["detector"]["max_size"], record["detector"]["detail"]) == (60, 1)


def test_a_video_gives_a_video(run, disc):
    assert run("edges", "clip.mp4", "-o", "edges.mp4", "-d", "sobel", "--frames", "::2").code == 0
    frames = cf.read_frames("edges.mp4")
    assert frames.rate == 5 and [centre(frame[..., 0] / 255) for frame in frames] == pytest.approx(
        [59.5, 67.5, 75.5], abs=0.5
    )


def test_a_video_or_a_stack_gives_a_file_a_frame(run, disc, tmp_path):
    tifffile.imwrite("stack.tif", np.stack([disc] * 5), photometric="minisblack")
    for source in ("clip.mp4", "stack.tif"):
        assert run("edges", source, "-o", source[:-4], "-d", "sobel").code == 0
        assert sorted(path.name for path in (tmp_path / source[:-4]).iterdir())[4:] == ["frame_000004.png"]
    assert run("edges", "clip", "-o", "again.mkv", "-d", "sobel").code == 0 and len(cf.read_frames("again.mkv")) == 5


def test_a_cut_video_keeps_the_frames_before_the_damage(refused, disc, tmp_path):
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "clip.mp4").read_bytes()[:-15])
    message = refused("edges", "cut.mp4", "-o", "edges.mp4", "-d", "sobel")
    assert f"the results of {len(cf.read_frames('edges.mp4'))} frames were written" in message


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("clip.mp4 -o clip.mp4", "would be overwritten"),
        ("clip.mp4 -o e.png", "name a folder"),
        ("clip.mp4 a&b.png -o out", "one video"),
        ("clip.mp4 -o out --frames 9:", "no frames"),
        ("a&b.png -o e.svg --low 0.9 --high 0.1", "low <= high"),
        ("a&b.png -o e.png --max-size 8", "max_size of 32"),
        ("a&b.png -o e.png --detail 1 -d sobel", "no detail dial"),
    ],
)
def test_mistakes_are_named(refused, disc, words, cause):
    assert cause in refused("edges", *words.split())


def test_segment_takes_a_working_size(run, disc, toy):
    assert run("segment", "a&b.png", "-o", "r.png", "--regions", 2, "--max-size", 48).code == 0
    labels = cf.read_labels("r.png")
    assert ((labels == labels[48, 60]) == toy[1]).mean() > 0.995
