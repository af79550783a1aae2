import csv
import json

import numpy as np
import pytest
from PIL import Image

import crispflow as cf


@pytest.fixture
def image(tmp_path, toy):
    cf.write_image(tmp_path / "7.png", toy[0])
    return tmp_path / "7.png"


def test_every_proposal_format_holds_the_same(tmp_path, image, run):
    coco = pytest.importorskip("pycocotools.mask")
    for suffix in ("npz", "mat", "json", "csv"):
        options = ("--format", suffix, "-n", 4, "-d", "sobel", "--picture", tmp_path / "sheet.jpg")
        assert run("propose", image, "-o", tmp_path / "out", *options).code == 0
    ours, matlab = (cf.read_proposals(tmp_path / f"out/7.{suffix}") for suffix in ("npz", "mat"))
    entries, rows = json.loads((tmp_path / "out/7.json").read_text()), (tmp_path / "out/7.csv").read_text().splitlines()
    assert len(ours) == 4 and (tmp_path / "sheet.jpg").exists()
    for index, (entry, row) in enumerate(zip(entries, csv.DictReader(rows), strict=True)):
        assert (ours.mask(index) == matlab.mask(index)).all()
        assert (ours.mask(index) == coco.decode(entry["segmentation"])).all()
        assert [int(row[corner]) for corner in ("x0", "y0", "x1", "y1")] == ours.boxes[index].tolist()


def test_a_refined_mask_keeps_its_palette(tmp_path, image, toy, run):
    palette = np.arange(768, dtype=np.uint8).reshape(256, 3)
    cf.write_labels(tmp_path / "rough.png", np.where(toy[1], 255, 3)[::8, ::8], palette)
    assert run("segment", image, "--coarse", tmp_path / "rough.png", "-o", tmp_path / "fine.png").code == 0
    with Image.open(tmp_path / "fine.png") as fine:
        assert fine.getpalette() == palette.ravel().tolist() and set(np.unique(fine)) == {3, 255}


def test_a_hierarchy_is_written_as_ucm2(tmp_path, image, run):
    assert run("segment", image, "-o", tmp_path / "tree.mat", "-d", "sobel").code == 0
    assert cf.read_hierarchy(tmp_path / "tree.mat").cut(regions=2).shape == (96, 120)


def test_a_click_outside_names_the_file_and_writes_nothing(tmp_path, image, refused):
    message = refused("segment", image, "--click", "500,2", "-o", tmp_path / "mask.png", "-d", "sobel")
    assert "7.png" in message and "x=500" in message and not (tmp_path / "mask.png").exists()
