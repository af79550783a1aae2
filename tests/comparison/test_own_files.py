import json
import os
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import crispflow as cf


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_are_shown_with_escapes(tmp_path, toy, run):
    folder, maps = (tmp_path / os.fsdecode(name) for name in (b"donn\xe9es", b"r\xe9sultats"))
    for name in (os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8"), "two\nlines", "写真"):
        cf.write_image(folder / f"images/{name}.png", toy[0])
        cf.write_labels(folder / f"regions/{name}.png", toy[1])
        cf.write_edges(maps / f"{name}.png", cf.load_detector("canny")(toy[0]))
    (maps / os.fsdecode(b"caf\xe8.png")).write_bytes(b"damaged")
    output = tmp_path / os.fsdecode(b"\xe9t\xe9")
    result = run("compare", "-d", "sobel", "-d", maps, "--own", folder, "--task", "boundaries", "-o", output)
    assert result.code == 2 and r"caf\xe8 was left out" in result.err and r"\xe9t\xe9/report.html" in result.out
    (section,) = json.loads((output / "report.json").read_text())["sections"]
    assert section["dataset"] == r"donn\xe9es-regions"
    assert [item["name"] for item in section["items"]] == [r"caf\xe9", "two\nlines", "写真"]
    assert all(r"r\xe9sultats" in (output / name).read_text("utf-8") for name in ("report.html", "tables.csv"))


def test_void_is_decided_once_for_a_set_and_not_taken_from_the_cache(tmp_path, toy):
    for name, labels in (("a", toy[1] * 255), ("b", toy[1] * 2)):
        cf.write_image(tmp_path / f"own/images/{name}.png", toy[0])
        (tmp_path / "own/objects").mkdir(exist_ok=True)
        Image.fromarray(labels.astype(np.uint8)).save(tmp_path / f"own/objects/{name}.png")

    def first_item(**options):
        report = cf.compare(["sobel"], own=tmp_path / "own", tasks=["proposals"], output=tmp_path / "out", **options)
        return report.sections[0]["rows"][0]["per_item"]["ji"][0]

    assert first_item(void=None) > 0.9
    # The other mask has class numbers, so the first holds nothing but background and void.
    with pytest.warns(UserWarning, match="no objects"):
        assert first_item() is None
    for kind in ("images", "objects"):
        (tmp_path / f"own/{kind}/0.png").write_bytes(b"damaged")
    assert first_item() is None


@pytest.mark.parametrize("task", ["boundaries", "flow"])
def test_deep_images_with_their_range_score_as_their_8_bit_copies(tmp_path, own, run, task):
    def figures(*options):
        result = run("compare", "-d", "ced-tiny", "--own", own, "--task", task, "--limit", 1, "-o", tmp_path, *options)
        return json.loads((tmp_path / "report.json").read_text())["sections"][0]["rows"][0]["figures"], result.err

    expected, _ = figures()
    for path in list((own / "images").iterdir()):
        tifffile.imwrite(path.with_suffix(".tif"), cf.read_image(path).astype(np.uint16) * 16, photometric="rgb")
        path.unlink()
    faint, warning = figures()
    assert faint != expected and "--range" in warning
    assert figures("--range", "0,4080")[0] == expected
