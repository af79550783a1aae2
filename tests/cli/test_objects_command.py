import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import crispflow as cf


def draw(path, count, values=(40, 200), dtype=np.uint8):
    image = np.full((60, 200), values[0], dtype)
    for number in range(count):
        cv2.circle(image, (25 + 48 * number, 30), 14, values[1], -1)
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path)


def rows(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count in {"a": 3, "b": 0, "c": 2}.items():
        draw(tmp_path / f"trays/{name}.png", count)


def test_a_folder_gives_labels_pictures_counts_and_one_table(run):
    result = run("segment", "trays", "--objects", "-o", "out", "--table", "t.csv", "--pixel-size", 2, "--picture", "p")
    assert [line[-1] for line in result.out.splitlines()] == ["3", "0", "2"]
    assert [cf.read_labels(f"out/{name}.png").max() for name in "abc"] == [3, 0, 2]
    assert [row["image"][-5] for row in rows("t.csv")] == list("aaacc") and cf.read_image("p/a.png").std() > 10
    assert [float(row["area"]) for row in rows("t.csv")] == pytest.approx([4 * np.pi * 14**2] * 5, rel=0.03)


def test_a_later_run_adds_its_images_to_the_table_and_keeps_the_others_as_they_were(run, tmp_path):
    draw(tmp_path / "=d.tif", 1, (-900.0, -100.0), np.float32)
    run("segment", "=d.tif", "--objects", "-o", "d.png", "--table", "t.csv", "--range", "auto")
    (first,) = rows("t.csv")
    for _ in range(2):
        assert run("segment", "trays", "--objects", "-o", "out", "--table", "t.csv").code == 0
    assert rows("t.csv")[0] == first and len(rows("t.csv")) == 6
    assert first["image"] == "'=d.tif" and float(first["intensity_mean"]) == pytest.approx(-100, abs=15)


def test_rows_belong_to_the_file_however_it_is_named_and_say_their_unit(run, tmp_path, monkeypatch):
    draw(tmp_path / "other/a.png", 1)
    run("segment", tmp_path / "trays/a.png", "--objects", "-o", "a.png", "--table", "t.csv")
    for folder in ("trays", "other"):
        monkeypatch.chdir(tmp_path / folder)
        run("segment", "a.png", "--objects", "-o", "found.png", "--table", "../t.csv", "--pixel-size", 0.5)
    found = [(row["image"], row["pixel_size"]) for row in rows(tmp_path / "t.csv")]
    assert found == [("trays/a.png", "0.5")] * 3 + [("other/a.png", "0.5")]


def test_somebody_elses_table_is_kept(refused, tmp_path):
    (tmp_path / "t.csv").write_text("mine")
    assert "t.csv" in refused("segment", "trays", "--objects", "-o", "out", "--table", "t.csv")
    assert (tmp_path / "t.csv").read_text() == "mine" and not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(("kind", "output"), [("coco", "set.json"), ("labelme", "set"), ("yolo", "set")])
def test_objects_are_written_as_a_data_set(run, kind, output):
    assert run("segment", "trays", "--objects", "--format", kind, "-o", output, "--class", "pill").code == 0
    found = cf.read_annotations(output)
    assert [[name for _, name, _ in each.objects()] for each in found.values()] == [["pill"] * n for n in (3, 0, 2)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--table", "t.csv"), "need --objects"),
        (("--objects", "--regions", 3), "none of the options for regions"),
        (("--objects", "--click", "25,30"), "one image"),
        (("--objects", "--table", "t.csv", "--pixel-size", -1), "positive"),
        (("--objects", "--pixel-size", 2), "unit of --table"),
        (("--objects", "--click", "25,30,0"), "on an example"),
    ],
)
def test_options_that_do_not_fit_say_why(refused, options, cause):
    assert cause in refused("segment", "trays", "-o", "out", *options)
