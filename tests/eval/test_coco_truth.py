"""COCO data sets as ground truth, scores by object size, and COCO's average recall."""

import json

import numpy as np
import pytest

import crispflow as cf
from crispflow.datasets.coco_objects import coco
from crispflow.eval.coco_scores import coco_recall
from crispflow.io.annotations import write_annotations

SHAPE = (150, 200)


def rectangle(x, y, width, height):
    mask = np.zeros(SHAPE, bool)
    mask[y : y + height, x : x + width] = True
    return mask


def annotation(number, image, category, x, y, width, height, crowd=0):
    outline = [x, y, x + width, y, x + width, y + height, x, y + height]
    shape = {"segmentation": [outline], "bbox": [x, y, width, height], "area": width * height, "iscrowd": crowd}
    return {"id": number, "image_id": image, "category_id": category, **shape}


@pytest.fixture
def content():
    """A small object on a large one and a crowd; a medium object; and an image with nothing."""
    return {
        "info": {},
        "images": [
            {"id": key, "file_name": f"{name}.png", "height": 150, "width": 200} for key, name in enumerate("abc", 5)
        ],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
        "annotations": [
            annotation(1, 5, 18, 20, 20, 10, 10),
            annotation(2, 5, 3, 10, 10, 100, 100),
            annotation(3, 5, 18, 100, 0, 100, 50, crowd=1),
            annotation(4, 6, 3, 50, 50, 40, 40),
        ],
    }


@pytest.fixture
def truth(tmp_path, content):
    (tmp_path / "annotations").mkdir()
    path = tmp_path / "annotations/instances_val2017.json"
    path.write_text(json.dumps(content), encoding="utf-8-sig")
    return path


@pytest.fixture
def found():
    return [
        np.array([rectangle(10, 10, 100, 100), rectangle(120, 0, 60, 40), rectangle(20, 20, 10, 6)]),
        np.array([rectangle(0, 0, 0, 0), rectangle(50, 50, 40, 33)]),
        np.zeros((0, *SHAPE), bool),
    ]


def test_items_are_like_voc_s(tmp_path, truth):
    cf.write_image(tmp_path / "val2017/a.png", np.zeros((*SHAPE, 3), np.uint8))
    items = coco(tmp_path)
    assert [item.name for item in items] == ["a", "b", "c"] and items[0].class_names == ("car", "dog")
    assert items[0].image().shape == (*SHAPE, 3) and not items[2].labels().any()
    assert np.array_equal(items[0].masks(), [rectangle(20, 20, 10, 10), rectangle(10, 10, 100, 100)])
    places, truth = ([25, 30, 30, 140], [25, 105, 150, 5]), items[0].annotation()
    assert truth.classes[places].tolist() == [2, 1, 255, 0] and truth.instances[places].tolist() == [1, 2, 255, 0]


def test_our_own_files_come_back_with_more_than_255_objects(tmp_path):
    labels = np.arange(1, 301).reshape(15, 20)
    cf.write_image(tmp_path / "far/away/a.png", np.zeros((15, 20, 3), np.uint8))
    write_annotations(tmp_path / "out", {tmp_path / "far/away/a.png": labels}, "coco-polygons")
    (item,) = coco(tmp_path / "out")
    assert np.array_equal(item.annotation().instances, labels + (labels >= 255)) and item.image().shape == (15, 20, 3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content.pop("images"), "with images and annotations"),
        (lambda content: content["images"][0].pop("width"), "to have id, width, height"),
        (lambda content: content["images"][1].update(id=5), "same id"),
        (lambda content: content["images"][0].update(width=10**9), "too large"),
        (lambda content: content["annotations"][0].update(image_id=9), "image_id 9"),
        (lambda content: content["annotations"][0].update(segmentation=[[1, 2, 3]]), "a: annotation 1: .*polygon"),
        (lambda content: content["annotations"][0].update(segmentation={"size": [2, 2], "counts": [1, 3]}), "2x2"),
    ],
)
def test_damaged_data_sets_are_refused(truth, content, spoil, message):
    spoil(content)
    truth.write_text(json.dumps(content))
    with pytest.raises(cf.InputError, match=message):
        coco(truth)[0].annotation()


def test_a_crowd_flag_may_be_text(truth, content):
    for entry in content["annotations"]:
        entry["iscrowd"] = str(entry["iscrowd"])
    truth.write_text(json.dumps(content))
    assert [len(item.masks()) for item in coco(truth)] == [2, 1, 0]


def test_scores_by_size_use_whole_masks_that_overlap(truth, found):
    score = cf.eval.proposals(found, [item.objects for item in coco(truth)])
    rows = {row["size"]: (row["objects"], pytest.approx(row["ji_100"])) for row in score.by_size}
    assert rows == {"under 2 %": (1, 0.6), "small": (1, 0.6), "medium": (1, 33 / 40), "large": (1, 1)}
    assert score.at(1, "small")["ji"] == pytest.approx(0.01) and score.to_dict()["per_size"][3]["average_recall"] == 1
    assert cf.eval.proposals(found[:1], [rectangle(0, 0, 9, 9)]).to_dict()["per_size"][3]["ji"] is None


@pytest.mark.parametrize("kind", ["segm", "bbox"])
def test_average_recall_is_that_of_pycocotools_on_the_whole_set(tmp_path, truth, content, found, kind):
    tools, evaluating = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.cocoeval")
    proposals = [cf.Proposals.from_masks(masks) for masks in found]
    results = []
    for image_id, each in enumerate(proposals, 5):
        cf.write_proposals(tmp_path / "results.json", each, image_id=image_id)
        results += json.loads((tmp_path / "results.json").read_text())
    truth.write_text(json.dumps(content))
    data = tools.COCO(str(truth))
    reference = evaluating.COCOeval(data, data.loadRes(results), kind)
    reference.params.useCats, reference.params.catIds = 0, [1, 3, 18]
    reference.evaluate(), reference.accumulate(), reference.summarize()

    ours = coco_recall(proposals, [item.objects for item in coco(truth)], boxes=kind == "bbox").summary
    keys = ("ar_1", "ar_10", "ar_100", "ar_small", "ar_medium", "ar_large")
    assert [ours[key] for key in keys] == pytest.approx(reference.stats[6:]) and ours["objects"] == 3
    assert coco_recall(found[1], rectangle(50, 50, 40, 40), boxes=kind == "bbox").summary["ar_10"] == pytest.approx(0.7)


def test_the_command_takes_a_folder_a_data_set_or_results(tmp_path, truth, found, run, refused):
    pytest.importorskip("pycocotools")
    results = []
    for image_id, (name, masks) in enumerate(zip("abc", found, strict=True), 5):
        cf.write_proposals(tmp_path / f"found/{name}.npz", cf.Proposals.from_masks(masks))
        cf.write_proposals(tmp_path / "results.json", cf.Proposals.from_masks(masks), image_id=image_id)
        results += json.loads((tmp_path / "results.json").read_text())
    (tmp_path / "results.json").write_text(json.dumps(results))
    write_annotations(
        tmp_path / "all.json", dict(zip(["a.png", "b.png", "c.png"], found, strict=True)), "coco-polygons"
    )
    for predictions, where in (("found", truth), ("results.json", truth), ("all.json", tmp_path)):
        score = json.loads(run("eval", "proposals", tmp_path / predictions, where, "--coco", "--json").out)
        assert score["items"] == 3 and score["ji"] == pytest.approx((0.6 + 1 + 33 / 40) / 3)
        assert score["coco"]["ar_medium"] == pytest.approx(0.7)
    printed = run("eval", "proposals", tmp_path / "found", truth, "--coco", "--boxes").out
    assert "under 2 %" in printed and "ar_1000" in printed

    write_annotations(tmp_path / "one.json", {"b.png": found[1]})
    assert "no image named a" in refused("eval", "proposals", tmp_path / "one.json", truth)
    assert json.loads(run("eval", "proposals", tmp_path / "one.json", truth, "--subset", "--json").out)["ji"] == 33 / 40
