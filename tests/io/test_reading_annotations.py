"""Reading our own data sets and other tools', whichever way a photograph is turned."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

import crispflow as cf
from crispflow.datasets.coco_objects import coco
from crispflow.io.annotations import FORMATS, read_annotations, write_annotations
from crispflow.io.coco import encode_runs, ranked
from crispflow.types.instances import Cutout, Instances

SHAPE = (20, 40)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(name):
    cf.write_image(name, np.zeros((*SHAPE, 3), np.uint8))
    return name


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")


def boxes(found):
    return [(name, cutout.box) for cutout, name, _ in found.objects()]


def coco_file(*file_names, annotations=()):
    images = [{"id": key, "file_name": name, "height": 20, "width": 40} for key, name in enumerate(file_names)]
    return {"images": images, "annotations": list(annotations), "categories": [{"id": 0, "name": "part"}]}


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_is_read_and_written_again(format, rng):
    masks = np.array([gaussian_filter(rng.normal(size=SHAPE), 1.5) > 0 for _ in range(6)])
    # YOLO has one polygon an object, so these are of one piece.
    masks[:, :, ::8] |= format == "yolo"
    masks[:, ::4] |= format == "yolo"
    names, scores = ["no", "007", "größe 猫 🐈", "no", 'a: "b"\n', "no"], rng.random(6)
    images = {photograph("photos/é.png"): Instances(masks, names, scores), "photos/in/gone.png": np.zeros((9, 7), int)}
    write_annotations("out", images, format, tolerance=0)
    found = read_annotations("out")
    folder = "out/images" if format == "yolo" else "photos"
    assert set(found) == {f"{folder}/é.png", f"{folder}/in/gone.png"}
    assert np.array_equal(found[f"{folder}/é.png"].masks, masks) and found[f"{folder}/é.png"].classes == tuple(names)
    assert format == "yolo" or np.array_equal(found["photos/é.png"].scores, scores)
    assert np.asarray(found[f"{folder}/in/gone.png"].masks).shape == (0, 9, 7)
    before = {file: file.read_bytes() for file in Path("out").rglob("*.*")}
    write_annotations("out", found, format, tolerance=0)
    assert before == {file: file.read_bytes() for file in Path("out").rglob("*.*")}


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize(("format", "suffix"), [("coco", "jpg"), ("labelme", "png"), ("yolo", "tif")])
def test_masks_lie_on_the_photograph_as_a_viewer_shows_it(tag, format, suffix):
    stored, exif, name = np.zeros(SHAPE, bool), Image.Exif(), f"photos/a.{suffix}"
    stored[2:5, 3:15] = stored[2:12, 3:6] = True
    exif[274] = tag
    Path("photos").mkdir()
    Image.fromarray(stored * np.uint8(255)).save(name, exif=exif)
    shown = cf.read_image(name)[..., 0] > 128
    assert suffix == "tif" or np.array_equal(np.asarray(ImageOps.exif_transpose(Image.open(name))) > 128, shown)
    write_annotations("upright", {name: shown}, format, tolerance=0)
    write_annotations("stored", {name: stored}, format, tolerance=0, orientation="stored")
    for folder in ("upright", "stored"):
        ((image, found),) = read_annotations(folder).items()
        assert np.array_equal(found.masks[0], shown) and np.array_equal(cf.read_image(image)[..., 0] > 128, shown)
    if tag > 4:
        with pytest.raises(cf.InputError, match="orientation='stored'"):
            write_annotations("refused", {name: stored}, format)

    # A tool that ignores the tag sees the same pixels with none.
    write_annotations("blind", {photograph(f"plain/a.{suffix}"): stored}, format, tolerance=0)
    (image,) = read_annotations("blind")
    Path(image).write_bytes(Path(name).read_bytes())
    assert np.array_equal(read_annotations("blind", orientation="stored")[image].masks[0], shown)
    if tag > 4 and format != "yolo":
        with pytest.raises(cf.InputError, match="orientation='stored'"):
            read_annotations("blind")


def test_labelme_s_shapes():
    patch = io.BytesIO()
    Image.fromarray(np.eye(3, dtype=np.uint8)).save(patch, "PNG")
    shapes = [
        {"label": "a", "points": [[9.5, 8], [2, 3]], "shape_type": "rectangle"},
        {"label": "b", "points": [[1, 1], [4, 1], [4, 4]], "group_id": 0},
        {"label": "c", "points": [[20, 10], [23, 14]], "shape_type": "circle", "group_id": 0},
        {"label": "b", "points": [[30, 5], [32, 7]], "shape_type": "mask", "group_id": 0},
        {"label": "nose", "points": [[5, 5]], "shape_type": "point"},
    ]
    shapes[3]["mask"] = base64.b64encode(patch.getvalue()).decode()
    save("set/a.json", {"shapes": shapes, "imagePath": "D:\\work\\a.png", "imageData": None})
    save("set/notes.json", {"author": "Ann"})
    photograph("set/a.png")
    for path in ("set", "set/a.json"):
        found = read_annotations(path)["set/a.png"]
        assert boxes(found) == [("a", [2, 3, 8, 6]), ("b", [1, 1, 32, 7]), ("c", [15, 5, 11, 11])]
        assert found.masks[1].sum() == 10 + 3


@pytest.mark.parametrize(
    ("images", "config", "text"),
    [
        ("images/train", "pets.yaml", "path: ../datasets/pets\ntrain: images/train\nval:\nnames:\n  0: x\n  1: no"),
        ("train/images", "data.yaml", "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['x', 'no']"),
        ("images/Train", "data.yaml", "Train: Train.txt\nnames:\n  0: x\n  1: 'no'\npath: ."),
        ("images", "classes.txt", "x\r\nno\r\n"),
    ],
    ids=["Ultralytics", "Roboflow", "CVAT", "Label Studio"],
)
def test_yolo_layouts(images, config, text):
    save(f"set/{config}", text)
    save(f"set/{images.replace('images', 'labels')}/a.1.txt", "1 0.25 0.5 0.2 0.4\r\n\n0 0.1 0.1 0.5 0.1 0.5 0.5 0.9")
    a, empty = photograph(f"set/{images}/a.1.png"), photograph(f"set/{images}/empty.jpg")
    found = read_annotations("set")
    assert boxes(found[a]) == [("no", [6, 6, 8, 8]), ("x", [4, 2, 17, 9])] and boxes(found[empty]) == []


def test_crowds_stay_crowds_but_cvat_s_brush_masks_are_objects():
    runs = {"image_id": 0, "category_id": 0, "iscrowd": 1}
    runs["segmentation"] = encode_runs(Cutout(1, 2, np.ones((3, 4), bool)), SHAPE)
    save("set.json", coco_file("a.png", annotations=[runs, runs | {"attributes": {"occluded": False}}]))
    found = read_annotations("set.json")
    assert found["a.png"].crowds.tolist() == [True, False] and len(coco("set.json")[0].masks()) == 1
    for format, count in (("coco-polygons", 1), ("labelme", 0)):
        write_annotations(format, found, format)
        again = read_annotations(format)["a.png"]
        assert len(boxes(again)) == 1 and again.crowds.sum() == count


@pytest.mark.parametrize("prefix", ["images\\", "..\\..\\media\\upload\\2\\", "/data/upload/2/"])
def test_label_studio_s_photographs_are_found(prefix):
    save("export/result.json", coco_file(f"{prefix}a.png", f"{prefix}b.png"))
    images = [photograph(f"export/images/{name}.png") for name in "ab"]
    assert list(read_annotations("export")) == images
    assert all(item.image_path.samefile(image) for item, image in zip(coco("export"), images, strict=True))


def test_splits_and_folders_are_chosen_by_whole_names_or_not_at_all():
    for split in ("train2017", "trainval"):
        save(f"set/annotations/instances_{split}.json", coco_file(f"{split}.png"))
    with pytest.raises(cf.InputError, match="name one of"):
        coco("set")
    assert coco("set", "train")[0].name == "train2017"
    for folder in ("images", "trainval"):
        photograph(f"set/{folder}/trainval.png")
    with pytest.raises(cf.InputError, match="images="):
        coco("set", "trainval")
    assert coco("set", "trainval", images="set/images")[0].image().shape == (*SHAPE, 3)


def test_one_empty_mask_does_not_turn_results_into_boxes():
    box = {"bbox": [0, 0, 4, 4]}
    entries = [box | {"segmentation": [[0, 0, 2, 0, 2, 2, 0, 2]]}, box | {"segmentation": []}, box]
    found = ranked(entries, SHAPE, "results")
    assert [found.mask(index).sum() for index in range(3)] == [4, 0, 16]
    assert not ranked(entries[1:2], SHAPE, "results", has_masks=True).mask(0).any()


def test_a_table_of_boxes_is_written_with_falling_scores():
    cf.write_proposals("a.csv", cf.Proposals.from_masks([np.eye(3), np.ones((3, 3))], [0.5, 0.75]))
    assert np.loadtxt("a.csv", delimiter=",", skiprows=1)[:, 4].tolist() == [0.5, 0.5]


def test_every_label_but_the_stated_void_is_an_object():
    labels = np.array([[0, 1, 255, 300]])
    assert [box[0] for _, box in boxes(Instances(labels))] == [1, 2, 3]
    assert [box[0] for _, box in boxes(Instances(labels, void=255))] == [1, 3]
    white = np.array([[0, 255]], np.uint8)
    assert boxes(Instances(white, ["cat"], [0.5]))[0][0] == "cat"
    assert boxes(Instances(white, class_names=list(map(str, range(1, 301)))))[0][0] == "255"
    with pytest.raises(cf.InputError, match="void=255"):
        Instances(white, class_names=["cat", "dog"])
    with pytest.raises(cf.InputError, match="mask 0 holds several labels"):
        Instances(labels[None])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": "hello"}, "expected COCO's"),
        ({"annotations.json": "{"}, "annotations.json: cannot be read"),
        ({"annotations.json": coco_file("a.png", "a.png")}, "listed twice"),
        ({"annotations.json": coco_file("a.png", annotations=[{"image_id": 0, "segmentation": [[1]]}])}, "polygon"),
        ({"annotations.json": coco_file("a.png"), "data.yaml": "names: [a]"}, "format="),
        ({"a.json": {"shapes": [], "imagePath": "a.png", "imageHeight": 10**6, "imageWidth": 10**6}}, "too large"),
        ({"a.json": {"shapes": [], "imagePath": "images/a.png"}, "b.json": '{"shapes": ['}, "b.json"),
        ({"a.json": {"shapes": [], "imagePath": "a.png", "crispflow": {"format_version": 99}}}, "newer format"),
        ({"data.yaml": "names: [a]", "labels/a.txt": "1 .5 .5 .1 .1"}, "a.txt: the class 1 is not among"),
        ({"data.yaml": "names: [a]", "labels/a.txt": "0 10 10 20 20"}, "fractions"),
        ({"data.yaml": "names: [a]", "labels/b.txt": ""}, "b.txt: its photograph is missing"),
        ({"data.yaml": "names: [a]\nkpt_shape: [17, 3]"}, "keypoints"),
        ({"data.yaml": "names: [a"}, "data.yaml: cannot be read"),
    ],
)
def test_bad_data_sets_are_refused(files, message):
    photograph("set/images/a.png")
    for name, content in files.items():
        save(f"set/{name}", content)
    with pytest.raises(cf.InputError, match=message):
        read_annotations("set")
