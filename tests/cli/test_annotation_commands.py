import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.datasets.coco_objects import coco


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, toy):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "inner/b.png"):
        cf.write_image(f"photos/{name}", toy[0])


def test_a_folder_of_proposals_is_one_data_set_despite_a_bad_image(tmp_path, run):
    (tmp_path / "photos/broken.png").write_bytes(b"no picture")
    result = run("propose", "photos", "-o", "all.json", "--format", "coco", "-n", 4, "-d", "sobel", "--class", "=thing")
    assert result.code == 2 and "broken.png" in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.json", "photos"]
    items = coco("all.json")
    assert [item.name for item in items] == ["a", "inner/b"] and items[1].class_names == ("=thing",)
    assert run("propose", "photos/a.png", "-o", "a.npz", "-n", 4, "-d", "sobel").code == 0
    assert np.array_equal(items[0].masks(), [cf.read_proposals("a.npz").mask(index) for index in range(4)])


def test_every_region_is_annotated(run):
    assert run("segment", "photos", "-o", "out", "--format", "coco", "--superpixels", 300, "-d", "sobel").code == 0
    masks = coco("out")[0].masks()
    assert len(masks) == 300 and (masks.sum(axis=0) == 1).all()


def test_an_object_goes_to_labelme_under_its_name(tmp_path, run):
    options = ("--box", "28,16,92,80", "--class", "disc", "--tolerance", 2, "-d", "sobel")
    assert run("segment", "photos/a.png", "-o", "photos", "--format", "labelme", *options).code == 0
    content = json.loads((tmp_path / "photos/a.json").read_text())
    (shape,) = content["shapes"]
    assert content["imagePath"] == "a.png" and shape["label"] == "disc" and len(shape["points"]) < 30
    assert np.hypot(*(np.array(shape["points"]) - (60, 48)).T) == pytest.approx(29, abs=2.5)


def test_refined_classes_keep_their_numbers_in_yolo(tmp_path, toy, run, refused):
    cf.write_labels("rough.png", toy[1][::4, ::4] * 3)
    command = ("segment", "photos/a.png", "--coarse", "rough.png", "--format", "yolo", "-d", "sobel")
    assert run(*command, "-o", "out").code == 0
    assert (tmp_path / "out/labels/a.txt").read_text().startswith("2 0.") and (tmp_path / "out/images/a.png").exists()
    assert '2: "3"' in (tmp_path / "out/data.yaml").read_text()
    assert "1 classes for labels up to 3" in refused(*command, "-o", "other", "--class", "cat")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-o", "out", "--tolerance", 1), "need a --format"),
        (("-o", "out", "--format", "LabelMe"), "did you mean 'labelme'"),
        (("-o", "out.png", "--format", "coco"), "name a folder"),
        (("-o", "out.json", "--format", "labelme"), "expected a folder"),
        (("-o", "photos", "--format", "yolo"), "name another folder"),
        (("-o", "out", "--format", "yolo", "--class", " "), "empty"),
    ],
)
@pytest.mark.parametrize("command", ["propose", "segment"])
def test_bad_options_are_refused_before_any_work(tmp_path, refused, command, options, message):
    assert message in refused(command, "photos", *options)
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
