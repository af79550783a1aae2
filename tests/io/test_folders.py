from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import crispflow as cf
from crispflow.io import images, pages
from crispflow.io.files import list_files

PICTURE = Image.fromarray(np.pad(np.full((6, 8), 200, np.uint8), 9)).convert("RGB")


def test_whatever_opens_is_done_and_other_pictures_are_named(tmp_path, run):
    (folder := tmp_path / "in").mkdir()
    formats = {"a.avif": "AVIF", "b.JFIF": "JPEG", "c.gif": "GIF", "d.pcx": "PCX", "e.jpg_large": "JPEG", "f": "PNG"}
    for name, kind in {**formats, "raw.NEF": "TIFF"}.items():
        PICTURE.save(folder / name, kind)
    for name in ("logo.svg", "notes.txt"):
        (folder / name).write_text("text")
    result = run("edges", folder, "-o", tmp_path / "out", "-d", "sobel")
    assert result.code == 0 and sorted(path.stem for path in (tmp_path / "out").iterdir()) == list("abcdef")
    assert result.err == f"warning: {folder}: skipped 2 that cannot be read as images: logo.svg, raw.NEF\n"


def test_links_are_followed_once(tmp_path):
    for name in ("in/real/a.png", "outside/b.png", "unrelated/c.png"):
        cf.write_image(tmp_path / name, PICTURE)
    links = {"in/alias": "real", "in/linked": "../outside", "outside/back": "../in", "in/up": "..", "in/gone": "none"}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    with pytest.warns(UserWarning, match=r"gone.*leads nowhere"):
        found = list_files(tmp_path / "in", [".png"], recursive=True)
    assert found == [tmp_path / "in/linked/b.png", tmp_path / "in/real/a.png"]


def test_heic_names_its_extra(tmp_path, monkeypatch):
    for module in (images, pages):
        monkeypatch.setattr(module, "reads_heic", lambda: False)
    (tmp_path / "IMG_1.HEIC").write_bytes(b"unknown to Pillow")
    PICTURE.save(tmp_path / "a.png")
    with pytest.warns(UserWarning, match=r"skipped 1.*IMG_1.HEIC.*heic extra"):
        assert len(cf.read_frames(tmp_path)) == 1
    with pytest.raises(cf.InputError, match="heic extra"):
        cf.read_image(tmp_path / "IMG_1.HEIC")


def test_heic_is_read_with_its_extra():
    pytest.importorskip("pi_heif")
    # 64x32, red on the left and blue on the right.
    image = cf.read_image(Path(__file__).with_name("halves.heic"))
    np.testing.assert_allclose(image[16, [8, 56]], [[255, 0, 0], [0, 0, 255]], atol=4)


@pytest.mark.parametrize(
    "words",
    [
        ("propose", "-o", "all.json"),
        ("edges", "-o", "all.png"),
        ("segment", "-o", "all.npz"),
        ("edges", "-o", "out", "--picture", "all.jpg"),
    ],
)
def test_many_results_never_make_a_folder_with_the_name_of_a_file(tmp_path, refused, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        cf.write_image(f"in/{name}.png", PICTURE)
    assert "name a folder" in refused(*words, "in", "-d", "sobel")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
