import json

import numpy as np
from PIL import Image

import crispflow as cf


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.*"))


def test_a_folder_keeps_its_shape_and_survives_a_bad_file(tmp_path, photo, run):
    for name in ("a.png", "a.jpg", "sub/ü b.PNG"):
        cf.write_image(tmp_path / "in" / name, photo[:30])
    (tmp_path / "in/bad.png").write_text("not a picture")
    result = run("edges", tmp_path / "in", "-o", tmp_path / "out", "-d", "sobel")
    assert result.code == 2 and "bad.png" in result.err
    assert names(tmp_path / "out") == ["a.jpg.png", "a.png.png", "sub/ü b.png"]


def test_inputs_with_one_name_keep_their_folders_and_are_never_overwritten(tmp_path, photo, run, refused):
    images = [tmp_path / "left/a.png", tmp_path / "right/a.png"]
    for path in images:
        cf.write_image(path, photo[:30])
    assert run("edges", *images, "-o", tmp_path / "out", "-d", "sobel").code == 0
    assert names(tmp_path / "out") == ["left/a.png", "right/a.png"]
    assert "overwritten" in refused("edges", tmp_path / "left", "-o", tmp_path / "left", "-d", "sobel")


def test_an_input_is_known_by_its_file_and_not_by_its_spelling(tmp_path, photo, refused):
    # A second name for one file, as a.PNG and a.png are on macOS and Windows.
    cf.write_image(tmp_path / "a.png", photo[:30])
    (tmp_path / "b.png").hardlink_to(tmp_path / "a.png")
    assert "overwritten" in refused("edges", tmp_path / "a.png", "-o", tmp_path / "b.png", "-d", "sobel")


def test_class_maps_never_overwrite_an_input(tmp_path, photo, refused, dinov2):
    cf.write_image(image := tmp_path / "class_002/a.png", photo[:30])
    assert "overwritten" in refused("edges", image, "-o", tmp_path / "e.png", "-d", "casenet", "--class-maps", tmp_path)


def test_a_map_records_its_weights(tmp_path, photo, run, ced):
    cf.write_image(tmp_path / "a.png", photo[:40])
    assert run("edges", tmp_path / "a.png", "-o", tmp_path / "e.png", "--precision", "fp32").code == 0
    with Image.open(tmp_path / "e.png") as picture:
        assert json.loads(picture.text["crispflow"])["detector"]["checksum"] == ced.checksum
    np.testing.assert_allclose(cf.read_edges(tmp_path / "e.png"), ced(photo[:40]), atol=0.003)


def test_a_function_as_the_detector(tmp_path, photo, run, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_edges.py").write_text("def detect(image):\n    return image[..., 0]\n")
    cf.write_image(tmp_path / "a.png", photo)
    assert run("edges", tmp_path / "a.png", "-o", tmp_path / "e.npy", "-d", "my_edges:detect").code == 0
    np.testing.assert_allclose(np.load(tmp_path / "e.npy"), photo[..., 0] / 255, atol=1e-6)


def test_list_gives_licences(run):
    assert "non-commercial" in run("list").out
