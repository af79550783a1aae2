import csv
import json

import cv2
import numpy as np
import pytest

import crispflow as cf

OCTAGON = np.round([60 + 33 * np.cos(np.arange(8) * np.pi / 4), 48 + 33 * np.sin(np.arange(8) * np.pi / 4)]).T.tolist()


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture
def photos(tmp_path, toy):
    for name in ("a", "b"):
        cf.write_image(tmp_path / f"set/images/{name}.png", toy[0])
    return tmp_path / "set/images"


def test_coco_keeps_all_but_the_outlines(tmp_path, photos, toy, run, refused):
    crowd = '{ "id":9, "image_id":7, "category_id":18, "iscrowd":1, "area":1.50, '
    crowd += '"segmentation":{"size":[96,120],"counts":[0,9,11511]}}'
    content = {
        "licenses": ["mine"],
        "images": [
            {"id": key, "file_name": f"{name}.png", "width": 120, "height": 96} for key, name in ((7, "a"), (3, "b"))
        ],
        "categories": [{"id": 18, "name": "=disc"}],
        "annotations": [
            {"id": 40, "image_id": 7, "category_id": 18, "segmentation": [np.ravel(OCTAGON).tolist()], "note": "å"},
            {"id": 12, "image_id": 3, "category_id": 18, "bbox": [31, 19, 58, 58]},
            "CROWD",
        ],
    }
    source, output = photos.parent / "labels.json", photos.parent / "better.json"
    source.write_text(json.dumps(content, indent=1).replace('"CROWD"', crowd))
    for _ in range(2):
        result = run("segment", photos, "--coarse", source, "-o", output, "--table", tmp_path / "changes.csv")
        assert result.code == 0 and result.out.startswith("2 of 2 objects changed")
    found = json.loads(output.read_text())
    assert crowd in output.read_text() and found | {"annotations": None} == content | {"annotations": None}
    assert [each["id"] for each in found["annotations"]] == [40, 12, 9] and found["annotations"][0]["note"] == "å"
    assert isinstance(found["annotations"][0]["segmentation"], list)
    assert all(iou(own.masks[0], toy[1]) > 0.95 for own in cf.read_annotations(output).values())
    rows = list(csv.DictReader((tmp_path / "changes.csv").read_text().splitlines()))
    assert [(row["object"], row["class"]) for row in rows] == [("40", "'=disc"), ("12", "'=disc")]
    assert "this is an input" in refused("segment", photos, "--coarse", source, "-o", source, "--overwrite")


def test_labelme_keeps_its_fields_and_other_shapes(tmp_path, photos, toy, run):
    point = {"label": "tip", "points": [[1.5, 2]], "shape_type": "point"}
    shapes = [{"label": "disc", "points": OCTAGON, "group_id": None, "flags": {"hard": True}}, point]
    (photos / "a.json").write_text(
        json.dumps({"shapes": shapes, "imagePath": "a.png", "imageHeight": 96, "imageWidth": 120, "by": "me"})
    )
    assert run("segment", photos, "--coarse", photos, "-o", tmp_path / "better").code == 0
    found = json.loads((tmp_path / "better/a.json").read_text())
    assert found["by"] == "me" and found["shapes"][0]["flags"] == {"hard": True} and found["shapes"][1:] == [point]
    ((image, objects),) = cf.read_annotations(tmp_path / "better").items()
    assert image == str(photos / "a.png") and iou(objects.masks[0], toy[1]) > 0.95


def test_yolo_becomes_a_set_of_its_own(tmp_path, photos, toy, run):
    (photos.parent / "data.yaml").write_text(f"path: {photos.parent}\ntrain: images  # mine\nnames: [cat, disc]\n")
    (photos.parent / "labels").mkdir()
    (photos.parent / "labels/a.txt").write_text("1 " + " ".join(map(str, (np.divide(OCTAGON, (120, 96))).ravel())))
    (photos.parent / "labels/b.txt").write_text("0 0.5 0.5 0.485 0.605 0.9\n")
    assert run("segment", photos, "--coarse", photos.parent / "data.yaml", "-o", tmp_path / "better").code == 0
    assert (tmp_path / "better/data.yaml").read_text() == "train: images  # mine\nnames: [cat, disc]\n"
    first, second = cf.read_annotations(tmp_path / "better").values()
    assert (first.classes, second.classes, second.scores.tolist()) == (("disc",), ("cat",), [0.9])
    assert min(iou(first.masks[0], toy[1]), iou(second.masks[0], toy[1])) > 0.93


def test_a_bad_image_keeps_its_objects_and_stops_no_other(tmp_path, photos, toy, run):
    grown = cv2.dilate(np.uint8(toy[1]), np.ones((7, 7), np.uint8)) > 0
    cf.write_annotations(tmp_path / "labels.json", dict.fromkeys(sorted(photos.iterdir()), grown))
    (photos / "a.png").write_text("damaged")
    assert run("segment", photos, "--coarse", tmp_path / "labels.json", "-o", tmp_path / "out/better.json").code == 2
    first, second = cf.read_annotations(tmp_path / "out/better.json").values()
    assert np.array_equal(first.masks[0], grown) and iou(second.masks[0], toy[1]) > 0.97


@pytest.mark.parametrize("format", ["coco", "labelme", "yolo"])
def test_a_run_on_other_images_does_not_undo_the_last(tmp_path, photos, toy, format):
    images, pipeline = sorted(photos.iterdir()), cf.SegmentationPipeline(cf.load_detector("sobel"))
    cf.write_annotations(tmp_path / "rough", dict.fromkeys(images, np.roll(toy[1], 3, axis=1)), format)

    def refine(chosen, **options):
        return len(cf.runs.refine_annotations(chosen, tmp_path / "rough", tmp_path / "better", pipeline, **options))

    assert refine(images[:1]) == refine(images[:1]) == 1
    with pytest.raises(cf.InputError, match="work on other images, which would be lost"):
        refine(images[1:])
    assert refine(images) == 2 and refine(images[1:], overwrite=True) == 1
