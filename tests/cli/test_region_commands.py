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


def test_several_boxes_become_instances_with_their_classes(tmp_path, image, run):
    options = ["--box", "31,19,60,77", "--box", "60,19,90,77", "--class", "left", "--class", "right"]
    assert run("segment", image, *options, "-o", tmp_path / "all.json", "--format", "coco").code == 0
    written = json.loads((tmp_path / "all.json").read_text())
    names = {category["id"]: category["name"] for category in written["categories"]}
    assert {names[each["category_id"]]: each["bbox"][0] >= 60 for each in written["annotations"]} == {
        "left": False,
        "right": True,
    }


def test_instances_reach_and_scores_on_the_command_line(tmp_path, image, toy, run, refused):
    np.save(tmp_path / "masks.npy", [toy[1] & (np.arange(120) < 60), toy[1] & (np.arange(120) >= 60)])
    command = ["segment", image, "-o", tmp_path / "out.png", "--scores", tmp_path / "scores.npy"]
    assert run(*command, "--instances", tmp_path / "masks.npy", "--reach", 0).code == 0
    labels = cf.read_labels(tmp_path / "out.png")
    assert (labels == toy[1] * (1 + (np.arange(120) >= 60))).all()
    assert (np.load(tmp_path / "scores.npy").argmax(axis=0) == labels).all()
    assert "--scores needs" in refused(*command)
