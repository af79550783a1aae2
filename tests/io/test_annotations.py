"""Each format is read back by its own ecosystem's reader."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import binary_fill_holes, gaussian_filter
from skimage.draw import polygon as skimage_polygon

import crispflow as cf
from crispflow.io.annotations import write_annotations
from crispflow.io.coco import encode_runs
from crispflow.io.polygons import fill_polygon, trace
from crispflow.types.instances import Cutout, Instances

FORMATS = ["coco", "coco-polygons", "labelme", "yolo"]
ODD_NAMES = ["no", "007", 'a: "b" \\ #c', "größe 猫 🐈", "two\nlines\x85"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(name, shape):
    cf.write_image(f"photos/{name}", np.zeros((*shape, 3), np.uint8))
    return f"photos/{name}"


def read_back(format, folder="out"):
    """By image name: the masks, and their classes' names."""
    if format.startswith("coco"):
        data = pytest.importorskip("pycocotools.coco").COCO(f"{folder}/annotations.json")
        return {
            image["file_name"]: (
                np.array([data.annToMask(each) for each in data.imgToAnns[key]], bool),
                [data.cats[each["category_id"]]["name"] for each in data.imgToAnns[key]],
            )
            for key, image in data.imgs.items()
        }
    sets = pytest.importorskip("supervision").DetectionDataset
    if format == "yolo":
        data = sets.from_yolo(f"{folder}/images", f"{folder}/labels", f"{folder}/data.yaml", force_masks=True)
    else:
        data = sets.from_labelme("photos", folder, force_masks=True)
    return {
        path.rpartition("/")[2]: (found.mask if len(found) else [], [data.classes[number] for number in found.class_id])
        for path, found in data.annotations.items()
    }


def jaccard(first, second):
    return (first & second).sum() / (first | second).sum()


def ring(shape=(60, 80), radius=25):
    distance = np.hypot(*(np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2))
    return (distance < radius) & (distance > radius / 2)


def speckles(rng, count=40):
    """Holes, islands in holes, single pixels, diagonal contacts and the frame."""
    return np.array([gaussian_filter(rng.normal(size=(23, 31)), rng.uniform(0, 2)) > -0.03 for _ in range(count)])


@pytest.mark.parametrize("format", FORMATS[:3])
def test_with_no_tolerance_any_mask_comes_back_exactly(format, rng):
    masks = np.concatenate(
        [speckles(rng), np.ones((1, 23, 31), bool), np.eye(23 * 31, dtype=bool)[[0, -1]].reshape(2, 23, 31)]
    )
    write_annotations("out", {photograph("a.png", (23, 31)): masks}, format, tolerance=0)
    assert np.array_equal(read_back(format)["a.png"][0], masks)


def test_labelme_s_own_way_of_drawing_gives_the_mask(rng):
    masks = speckles(rng)
    write_annotations("out", {"a.png": masks}, "labelme", tolerance=0)
    pictures = [Image.new("1", (31, 23)) for _ in masks]
    with Path("out/a.json").open() as file:
        for shape in json.load(file)["shapes"]:
            points = [tuple(point) for point in shape["points"]]
            ImageDraw.Draw(pictures[shape["group_id"] - 1]).polygon(points, outline=1, fill=1)
    assert np.array_equal(pictures, masks)


def test_yolo_joins_parts_and_leaves_out_far_specks():
    mask = ring((60, 120))
    mask[28:33, 88:95] = mask[29:32, 57:63] = True
    speck = np.zeros_like(mask)
    speck[0, 0] = True
    write_annotations("out", {photograph("a.png", mask.shape): [mask | speck, speck]}, "yolo", tolerance=0)
    joined, alone = read_back("yolo")["a.png"][0]
    assert joined[mask].all() and (joined & ~mask).sum() <= 3 + 10 and not joined[0, 0]
    assert np.array_equal(alone, speck)


@pytest.mark.parametrize("format", FORMATS)
def test_names_empty_masks_overlaps_and_holes(format):
    masks = [ring(), np.zeros((60, 80), bool), ring(radius=6), np.roll(ring(), 9), ring(radius=28), ring(radius=3)]
    names = [ODD_NAMES[0], "unused", *ODD_NAMES[1:]]
    images = {
        photograph("é 1.2.png", (60, 80)): Instances(masks, names, np.linspace(1, 0.5, 6)),
        photograph("nothing.jpg", (9, 7)): np.zeros((0, 9, 7), bool),
    }
    write_annotations("out", images, format)
    found = read_back(format)
    assert found["é 1.2.png"][1] == ODD_NAMES and found["nothing.jpg"][1] == []
    for written, read in zip([masks[0], *masks[2:]], found["é 1.2.png"][0], strict=True):
        assert jaccard(written, read) >= 0.97
    write_annotations("filled", images, format, tolerance=0, fill_holes=True)
    assert np.array_equal(read_back(format, "filled")["é 1.2.png"][0][0], binary_fill_holes(ring()))


@pytest.mark.parametrize("format", FORMATS[1:])
def test_real_objects_survive_as_polygons(data, format):
    masks = {path.name: cf.read_labels(path) > 0 for path in sorted(data.glob("COCO_MVal/gt/*.png"))[::6]}
    write_annotations("out", {photograph(name, mask.shape): mask for name, mask in masks.items()}, format)
    assert np.mean([jaccard(masks[name], found[0][0]) for name, found in read_back(format).items()]) > 0.98


def test_polygons_by_hand():
    block = Cutout(3, 5, np.ones((2, 4), bool))
    assert sorted(trace(block, 0, corners=True)[0].tolist()) == [[3, 5], [3, 7], [7, 5], [7, 7]]
    assert sorted(trace(block, 9, corners=False)[0].tolist()) == [[3, 5], [3, 6], [6, 5], [6, 6]]
    lengths = [len(trace(Cutout.of(ring((200, 200), 90)), each, corners=True)[0]) for each in (0, 1, 4)]
    assert lengths[0] > 4 * lengths[1] > 6 * lengths[2]


def test_runs_and_filling_agree_with_other_libraries(rng):
    coco = pytest.importorskip("pycocotools.mask")
    for mask in [*speckles(rng), np.ones((23, 31), bool)]:
        expected = coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        assert encode_runs(Cutout.of(mask), mask.shape)["counts"] == expected
        points, filled, drawn = rng.uniform(-9, 40, (7, 2)), np.zeros_like(mask), np.zeros_like(mask)
        fill_polygon(filled, points)
        drawn[skimage_polygon(points[:, 1], points[:, 0], mask.shape)] = True
        assert np.array_equal(filled, drawn)


def test_labels_masks_and_proposals_give_the_same_file():
    labels = np.array([[0, 1, 1, 255], [3, 3, 0, 0]])
    masks = labels == np.reshape([1, 2, 3], (3, 1, 1))
    options = {"classes": [1, 0, 2], "scores": [1, 0.5, 0], "class_names": ["cat", "dog", "emu"]}
    proposals = cf.Proposals.from_masks(masks)
    for given in (labels, masks, masks[:, None] * 0.8 + 0.1, list(masks * 255), proposals):
        write_annotations(
            "a.json", [("000139.jpg", Instances(given, void=255 if given is labels else None, **options))]
        )
        with Path("a.json").open() as file:
            content = json.load(file)
        assert content["images"] == [{"id": 139, "file_name": "000139.jpg", "width": 4, "height": 2}]
        assert [each["name"] for each in content["categories"]] == options["class_names"]
        found = [[each[key] for key in ("category_id", "bbox", "area", "score")] for each in content["annotations"]]
        assert found == [[2, [1, 0, 2, 1], 2, 1], [3, [0, 1, 2, 1], 2, 0]]
    assert [name for _, name, _ in Instances(labels, class_names=["a", "b", "c"], void=255).objects()] == ["a", "c"]


def test_supervision_opens_coco_too():
    sets = pytest.importorskip("supervision").DetectionDataset
    write_annotations("a.json", {photograph("a.png", (60, 80)): ring()})
    assert np.array_equal(sets.from_coco("photos", "a.json", force_masks=True)[0][2].mask[0], ring())


def test_images_with_one_stem_keep_their_own_files(tmp_path):
    images = {photograph(name, (60, 80)): ring() for name in ("a.png", "a.jpg", "b/a.png")}
    for format in ("labelme", "yolo"):
        write_annotations(format, images, format)
    for file in (tmp_path / "labelme").rglob("*.json"):
        assert (file.parent / json.loads(file.read_text())["imagePath"]).is_file()
    labels, copies = (
        {file.relative_to(tmp_path / "yolo" / part).with_suffix("") for file in (tmp_path / "yolo" / part).rglob("*.*")}
        for part in ("labels", "images")
    )
    assert labels == copies and len(labels) == len(list((tmp_path / "labelme").rglob("*.json"))) == 3


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (np.ones((5, 5), int), "the image is 80x60, but its masks are 5x5"),
        (np.full((60, 80), np.nan), "NaN"),
        (np.zeros((60, 80, 3)), r"\(N, H, W\)"),
        (-np.ones((60, 80), int), "labels from 0"),
        ([], r"\(0, H, W\)"),
        ([ring(), ring((9, 9))], "one shape"),
    ],
)
def test_a_bad_image_is_named_and_the_others_are_written(masks, message):
    with pytest.raises(cf.InputError, match=f"bad.png: .*{message}.*1 failed, 1 written"):
        write_annotations("out", {photograph("bad.png", (60, 80)): masks, "photos/good.png": ring()})
    assert list(read_back("coco")) == ["good.png"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Instances([ring()], ["a", "b"]), "2 classes for 1 masks"),
        (lambda: Instances(ring() * 3, scores=[1, 2]), "2 scores for labels up to 3"),
        (lambda: Instances([ring()], [2], class_names=["a", "b"]), "from 0 to 1, got 2"),
        (lambda: Instances([ring()], scores=[np.nan]), "NaN"),
        (lambda: write_annotations("out", {"a.png": ring()}, "voc"), "unknown annotation format"),
        (lambda: write_annotations("out.json", {"a.png": ring()}, "yolo"), "expected a folder"),
        (lambda: write_annotations("out", {"a.png": ring()}, "yolo", tolerance=-1), "tolerance"),
        (lambda: write_annotations("out", {"a.png": ring()}, tolerance=2), "coco-polygons"),
        (lambda: write_annotations("out", {"a.png": ring()}, class_names=["cat"]), "not among class_names"),
        (lambda: write_annotations("out", [("a.png", ring())] * 2), "given twice"),
        (lambda: write_annotations("out", [ring()]), "pairs"),
        (lambda: write_annotations("out", {}), "at least one image"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, call, message):
    with pytest.raises(cf.InputError, match=message):
        call()
    assert not list(tmp_path.iterdir())
