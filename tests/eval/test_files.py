"""Every scorer takes files and folders, and gives what it gives for arrays and on the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.outlines import label_boundaries


def labels(shift):
    values = np.zeros((30, 40), np.uint8)
    values[5:20, 4 + shift : 16 + shift], values[12:26, 22:34] = 1, 2
    return values


def class_edges(shift):
    return np.float32([label_boundaries(labels(shift) == label) for label in (1, 2)])


def objects(shift):
    return np.array([labels(shift) == 1, labels(shift) == 2])


def annotators(shift):
    return np.array([label_boundaries(labels(shift)), label_boundaries(labels(shift + 2))])


def motion(shift):
    return np.float32(np.dstack([labels(shift)] * 2))


# The scorer, its command, the key of its figures in the command's JSON, and its two sides at some shift.
SCORERS = {
    "boundaries": ("boundaries", None, lambda shift: np.float32(annotators(shift)[0]), annotators),
    "crispness": ("boundaries --crispness", None, lambda shift: np.float32(annotators(shift)[0]), annotators),
    "semantic": ("semantic", None, class_edges, labels),
    "regions": ("regions", None, labels, labels),
    "superpixels": ("regions --superpixels", None, labels, labels),
    "masks": ("masks", None, labels, labels),
    "proposals": ("proposals", None, objects, labels),
    "coco_recall": ("proposals --coco", "coco", objects, labels),
    "flow": ("flow", None, motion, motion),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(folder, arrays):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(f"{folder}/{name}.npy", array)
    return arrays


@pytest.mark.filterwarnings("ignore:.*thinned already")
@pytest.mark.parametrize("name", SCORERS)
def test_arrays_folders_and_the_command_agree(name, run):
    if name == "coco_recall":
        pytest.importorskip("pycocotools")
    scorer, (command, key, prediction, truth) = getattr(cf.eval, name), SCORERS[name]
    found = save("found", {"a": prediction(3), "c": prediction(0)})
    true = save("truth", {"a": truth(0), "b": truth(5), "c": truth(1)})
    expected = scorer(found, {each: true[each] for each in found}).summary
    assert expected != pytest.approx(scorer(found, {"a": true["a"], "c": true["b"]}).summary, nan_ok=True)

    with pytest.raises(cf.InputError, match=r"no file for b.*subset=True"):
        scorer("found", "truth")
    with pytest.warns(UserWarning, match="scoring 2 of the 3 .* without b"):
        score = scorer("found", Path("truth"), subset=True)
    assert score.summary == pytest.approx(expected, nan_ok=True)
    printed = json.loads(run("eval", *command.split(), "found", "truth", "--subset", "--json").out)
    assert score.to_dict().items() <= printed.get(key, printed).items()
    alone = scorer("found/a.npy", "truth/a.npy").summary
    assert alone == pytest.approx(scorer([found["a"]], [true["a"]]).summary, nan_ok=True)


@pytest.mark.filterwarnings("ignore:scoring 1 of")
def test_annotators_are_scored_on_the_images_that_have_maps(run):
    true = save("truth", {"a": annotators(0), "b": annotators(0)[[0, 0]]})
    save("maps", {"a": np.float32(annotators(0)[0])})
    assert cf.eval.human_agreement("truth").summary == cf.eval.human_agreement(true).summary
    score = cf.eval.human_agreement("truth", maps="maps", subset=True)
    assert score.summary == cf.eval.human_agreement([true["a"]]).summary != cf.eval.human_agreement(true).summary
    printed = run("eval", "boundaries", "maps", "truth", "--no-nms", "--human", "--subset", "--json").out
    assert json.loads(printed)["human"] == score.to_dict()


def test_paths_and_arrays_do_not_mix():
    with pytest.raises(cf.InputError, match="both as arrays"):
        cf.eval.masks(labels(0), "truth.png")
    with pytest.raises(cf.InputError, match="split= applies to files"):
        cf.eval.masks(labels(0), labels(0), split="val")


def test_another_clips_or_images_file_is_not_scored():
    save("found/bear", {"0001": labels(0)})
    save("truth/camel", {"0001": labels(0)})
    with pytest.raises(cf.InputError, match=r"no file for camel/0001; .*bear/0001\.npy: no ground truth"):
        cf.eval.masks("found", "truth")
    save("other", {"0002": labels(0)})
    with pytest.raises(cf.InputError, match="has this name"):
        cf.eval.masks("other/0002.npy", "truth/camel")
    save("truth/bear", {"0001": labels(6)})
    with pytest.warns(UserWarning, match="without camel/0001"):
        assert cf.eval.masks("found/bear/0001.npy", "truth").jaccard == cf.eval.masks(labels(0), labels(6)).jaccard


def test_reports_replace_only_our_own_files(run, refused):
    cf.write_edges("maps/a.png", annotators(0)[0])
    save("truth", {"a": annotators(0)})
    command = ("eval", "boundaries", "maps", "truth", "--no-nms")
    reports = ("--plot", "out/curve.png", "--official", "out", "--pictures", "out")
    assert run(*command, *reports).code == run(*command, *reports).code == 0
    for name in ("curve.png", "eval_bdry.txt"):
        Path("out", name).write_text("mine")
        assert "--overwrite" in refused(*command, *reports) and Path("out", name).read_text() == "mine"
        assert run(*command, *reports, "--overwrite").code == 0
    assert "is an input" in refused(*command, "--plot", "maps/a.png", "--overwrite")
    assert "is an input" in refused(*command, "--pictures", "maps", "--overwrite")


def write_json(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


def square(image_id, place):
    x = 2 + 8 * place
    outline = [x, 5, x + 6, 5, x + 6, 15, x, 15]
    return {"id": place, "image_id": image_id, "category_id": 1, "segmentation": [outline], "score": 1}


def coco_truth(path, ids, suffix=".jpg"):
    images = [{"id": key, "file_name": f"{n + 1}{suffix}", "width": 40, "height": 30} for n, key in enumerate(ids)]
    annotations = [square(key, place) for place, key in enumerate(ids)]
    write_json(path, {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "part"}]})


@pytest.mark.filterwarnings("ignore:.*no results for")
def test_results_follow_the_truths_own_ids_whichever_are_missing(rng):
    for _ in range(20):
        ids, has_result = rng.permutation(5)[:4].tolist(), (rng.random(4) < 0.6).tolist()
        coco_truth("truth.json", ids)
        write_json(
            "found.json", [square(ids[place], place) for place in rng.permutation(4).tolist() if has_result[place]]
        )
        assert [row["ji"] for row in cf.eval.proposals("found.json", "truth.json").per_image] == has_result


def test_results_that_are_left_over_are_reported():
    coco_truth("set/annotations.json", [0, 1], ".png")
    cf.write_image("set/1.png", labels(0))
    write_json("found.json", [square("1", 1)])
    with pytest.warns(UserWarning, match="no results for 1,"):
        assert cf.eval.proposals("found.json", "set").ji == 0.5
    write_json("found.json", [square(1, 0), square(2, 1)])
    with pytest.raises(cf.InputError, match="no ground truth for the image 2"):
        cf.eval.proposals("found.json", "set")
    cf.write_labels("set/masks/1.png", labels(0))
    with pytest.raises(cf.InputError, match="both a COCO file and masks"):
        cf.eval.proposals("found.json", "set")


def test_results_against_label_images_go_by_the_numbers_in_their_names():
    true = np.zeros((2, 30, 40), np.uint8)
    true[0, 5:15, 2:8] = true[1, 5:15, 10:16] = 1
    save("truth", {"0007": true[0], "COCO_val2014_000000000009": true[1]})
    write_json("found.json", [square(9, 1), square(7, 0)])
    assert cf.eval.proposals("found.json", "truth").ji == 1
    save("truth/more", {"7": true[1]})
    with pytest.raises(cf.InputError, match="image_id 7 fits both"):
        cf.eval.proposals("found.json", "truth")


def test_which_folder_or_plane_is_which_class(run, refused):
    save("truth", {"a": labels(0)})
    for number, plane in enumerate(class_edges(0)):
        save(f"maps/class_{number:03d}", {"a": plane})
        save(f"with_background/class_{number + 1:03d}", {"a": plane})
    assert cf.eval.semantic("maps", "truth").mf == cf.eval.semantic("with_background", "truth").mf == 1
    save("with_background/class_000", {"a": class_edges(0).max(axis=0)})
    assert "--labels" in refused("eval", "semantic", "with_background", "truth")
    assert json.loads(run("eval", "semantic", "with_background", "truth", "--labels", "0-2", "--json").out)["mf"] == 1

    cf.write_labels("voc/SegmentationClass/a.png", labels(0))
    save("stacks", {"a": np.pad(class_edges(0), ((1, 18), (0, 0), (0, 0)))})
    with pytest.raises(cf.InputError, match=r"21 planes for 20 classes; labels="):
        cf.eval.semantic("stacks", "voc")
    score = cf.eval.semantic("stacks", "voc", labels=range(21))
    assert (score.mf, score.protocol["preset"], score.per_class[0]["class"]) == (1, "voc", "aeroplane")
