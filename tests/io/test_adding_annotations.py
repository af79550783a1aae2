"""A run adds to a data set: twice is once, other people's work stays, and a kill leaves the old set or the new."""

import errno
import itertools
import json
import multiprocessing
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import crispflow as cf
from crispflow.io.annotations import FORMATS, AnnotationWriter, read_annotations, write_annotations
from crispflow.types.instances import Instances

every_format = pytest.mark.parametrize("format", FORMATS)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
SHAPE = (24, 32)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(name, shade=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", SHAPE[::-1], (shade, 200, 0)).save(name)
    return name


def squares(*names, x=2):
    masks = np.zeros((len(names), *SHAPE), bool)
    for index, mask in enumerate(masks):
        mask[4 + index : 10 + index, x : x + 6] = True
    return Instances(masks, list(names))


def tree(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def summary(path):
    """Each image's objects as their classes and left sides, by the image's file name."""
    found = read_annotations(path).items()
    return sorted((Path(image).name, [(name, cutout.x) for cutout, name, _ in each.objects()]) for image, each in found)


def edit_json(path, change):
    content = json.loads(Path(path).read_text())
    change(content)
    Path(path).write_text(json.dumps(content, indent=2))


@every_format
@pytest.mark.parametrize("seed", range(4))
def test_twice_is_once(format, seed):
    rng = np.random.default_rng(seed)
    names = [
        *rng.permutation(["7.png", "a.png", "a.jpg", "2.png"])[:3],
        *rng.permutation(["in/a.png", "1.png", "B.png"]),
    ]
    images = [
        (photograph(f"photos/{name}", shade), squares(*rng.choice(["cat", "dog", "no", "7"], rng.integers(3)), x=shade))
        for shade, name in enumerate(names)
    ]
    write_annotations("once", images, format)
    for first, last in itertools.pairwise([0, *sorted(rng.choice(range(1, 6), 2, replace=False)), 6]):
        write_annotations("steps", images[first:last], format)
    assert tree("steps") == tree("once") and len(summary("steps")) == 6
    write_annotations("steps", images[3:5], format)
    assert tree("steps") == tree("once")


@every_format
def test_a_second_run_replaces_its_images_whole_and_no_others(format):
    a, b = photograph("photos/a.png"), photograph("photos/in/b.png")
    write_annotations("out", {a: squares("cat"), b: squares("dog", "dog", "cat")}, format)
    write_annotations("out", {photograph(b, 9): squares("emu", x=5)}, format, class_names=["emu", "dog"])
    assert summary("out") == [("a.png", [("cat", 2)]), ("b.png", [("emu", 5)])]
    for image, found in read_annotations("out").items():
        assert format == "labelme" or found.class_names == ("cat", "dog", "emu")
        assert cf.read_image(image)[0, 0, 0] == (9 if image.endswith("b.png") else 0)


@every_format
@pytest.mark.parametrize("shade", [0, 9])
def test_photographs_of_one_name_in_two_folders_stay_two(format, shade):
    for _ in range(2):
        write_annotations("out", {photograph("day1/1.png"): squares("cat")}, format)
        write_annotations("out", {photograph("day2/1.png", shade): squares("dog")}, format)
    shades = {found.classes[0]: cf.read_image(image)[0, 0, 0] for image, found in read_annotations("out").items()}
    assert shades == {"cat": 0, "dog": shade} and len(summary("out")) == 2
    if format == "coco":
        write_annotations("once", {"day1/1.png": squares("cat"), "day2/1.png": squares("dog")})
        assert tree("once") == tree("out")


@every_format
def test_a_photograph_that_is_gone_is_not_taken_for_another_of_its_name(format):
    write_annotations("out", {photograph("day1/1.png"): squares("cat")}, format)
    shutil.rmtree("day1")
    try:
        write_annotations("out", {photograph("day2/1.png", 9): squares("dog")}, format)
    except cf.InputError as error:
        assert "--overwrite" in str(error)
    assert ("1.png", [("cat", 2)]) in summary("out")


def test_coco_takes_no_photograph_for_one_that_it_listed_in_a_subfolder():
    write_annotations("out", {photograph("photos/in/a.png"): squares("cat")}, root="photos")
    write_annotations("out", {photograph("photos/b.png"): squares("cat")})
    shutil.rmtree("photos/in")
    write_annotations("out", {photograph("photos/a.png"): squares("dog")})
    assert len(summary("out")) == 3


@every_format
def test_a_project_may_be_moved_or_reached_by_a_link(format):
    write_annotations("here/out", {photograph("here/photos/a.png"): squares("cat")}, format)
    Path("here").rename("there")
    Path("link").symlink_to("there/photos")
    write_annotations("there/out", {"link/a.png": squares("dog")}, format)
    assert summary("there/out") == [("a.png", [("dog", 2)])]


EDITS = [
    ("coco", lambda: edit_json("out/annotations.json", lambda c: c["annotations"].pop(0))),
    ("coco", lambda: edit_json("out/annotations.json", lambda c: c["annotations"][0].update(checked=True))),
    ("coco", lambda: edit_json("out/annotations.json", lambda c: c["categories"][0].update(name="lynx"))),
    ("coco", lambda: edit_json("out/annotations.json", lambda c: c.pop("info"))),
    ("coco", lambda: Path("out/annotations.json").write_text('[{"image_id": 1}]')),
    ("coco", lambda: Path("out/annotations.json").write_text('{"images": [')),
    ("labelme", lambda: edit_json("out/a.json", lambda c: c["shapes"][0].update(label="lynx"))),
    ("labelme", lambda: edit_json("out/a.json", lambda c: c["shapes"].clear())),
    ("labelme", lambda: edit_json("out/a.json", lambda c: c.pop("crispflow"))),
    ("labelme", lambda: Path("out/a.json").write_text('{"camera": 3}')),
    ("yolo", lambda: Path("out/labels/a.txt").write_text("")),
    ("yolo", lambda: Path("out/crispflow.json").unlink()),
    ("yolo", lambda: photograph("out/images/a.png", 9)),
]


@pytest.mark.parametrize(("format", "edit"), EDITS)
def test_what_a_person_changed_needs_overwrite(format, edit):
    write_annotations("out", {photograph("photos/a.png"): squares("cat", "cat")}, format)
    edit()
    before, images = tree("out"), {photograph("photos/new.png"): squares("cat"), "photos/a.png": squares("dog")}
    with pytest.raises(cf.InputError, match="--overwrite"):
        write_annotations("out", images, format)
    assert tree("out") == before
    write_annotations("out", images, format, overwrite=True)
    write_annotations("out", images, format)
    assert summary("out") == [("a.png", [("dog", 2)]), ("new.png", [("cat", 2)])]


def test_somebody_s_coco_file_keeps_its_ids_and_fields():
    size = {"height": 24, "width": 32}
    theirs = {
        "info": {"year": 2020},
        "licenses": [{"id": 1}],
        "tasks": ["é"],
        "images": [{"id": 40, "file_name": "a.png", **size}, {"id": 7, "file_name": "b.png", "license": 1, **size}],
        "categories": [{"id": 18, "name": "dog", "colour": "red"}, {"id": 0, "name": "car"}],
        "annotations": [{"id": 900, "image_id": 40, "category_id": 0, "bbox": [1, 1, 3, 3], "by": "Ann"}],
    }
    Path("set.json").write_text(json.dumps(theirs))
    a, b, c = (photograph(f"images/{name}.png") for name in "abc")
    write_annotations("set.json", {b: squares("dog"), c: squares("cat")})
    now = json.loads(Path("set.json").read_text())
    assert now["info"]["year"] == 2020
    assert all(now[key][: len(theirs[key])] == theirs[key] for key in theirs if key != "info")
    ids = [[each[key] for key in ("id", "image_id", "category_id")] for each in now["annotations"]]
    assert ids == [[900, 40, 0], [901, 7, 18], [902, 41, 19]] and now["images"][2]["file_name"] == "c.png"
    with pytest.raises(cf.InputError, match=r"a\.png was not made"):
        write_annotations("set.json", {a: squares("dog")})


def test_labelme_s_other_fields_stay_and_saving_is_no_edit():
    def save_in_labelme(content):
        content |= {"version": "6.3.1", "flags": {"blurred": True}, "reviewer": "Ann"}
        content["shapes"][0]["mask"] = None

    write_annotations("photos", {photograph("photos/a.png"): squares("cat")}, "labelme")
    edit_json("photos/a.json", save_in_labelme)
    write_annotations("photos", {"photos/a.png": squares("dog")}, "labelme")
    now = json.loads(Path("photos/a.json").read_text())
    assert (now["flags"], now["reviewer"], now["shapes"][0]["label"]) == ({"blurred": True}, "Ann", "dog")


@pytest.mark.parametrize(
    "names",
    [
        "names:\n  0: dog\n  1: cat  # pets\n",
        "nc: 2\nnames: ['dog', 'cat']  # pets\n",
        "names:\r\n- dog\r\n- cat  # pets\r\nnc: 2\r\n",
        "names: {1: cat, 0: dog,}  # pets\n",
    ],
)
def test_somebody_s_yolo_set_keeps_its_numbers_layout_and_comments(names):
    text = f"train: ../train/images\nval: ../valid/images\n{names}# the end\nroboflow: {{version: 3}}"
    shutil.copy(photograph("set/valid/images/held.png", 5), photograph("photos/held.png"))
    Path("set/data.yaml").write_bytes(text.encode())
    write_annotations("set", {photograph("photos/a.png"): squares("cat"), "photos/held.png": squares("dog")}, "yolo")
    now = tree("set")
    assert now["data.yaml"] == text.encode() and now["train/labels/a.txt"].startswith(b"1 ")
    assert "valid/labels/held.txt" in now and "train/images/held.png" not in now
    with pytest.raises(cf.InputError, match=r"has no class 'no'.*--overwrite"):
        write_annotations("set", {"photos/a.png": squares("no")}, "yolo")
    write_annotations("set", {"photos/a.png": squares("no", "é: x")}, "yolo", overwrite=True)
    written = Path("set/data.yaml").read_text()
    settings = yaml.safe_load(written)
    assert [settings["names"][number] for number in range(4)] == ["dog", "cat", "no", "é: x"]
    assert settings.get("nc", 4) == 4 and settings["roboflow"] and "# pets" in written and "# the end" in written


def test_a_new_class_takes_no_number_that_unnamed_labels_use():
    write_annotations("set", {photograph("photos/a.png"): squares("cat", "dog")}, "yolo")
    Path("set/data.yaml").unlink()
    write_annotations("set", {photograph("photos/b.png"): squares("emu")}, "yolo")
    assert summary("set") == [("a.png", [("0", 2), ("1", 2)]), ("b.png", [("emu", 2)])]


def test_yolo_s_copies_are_those_that_trainers_find():
    names = ["a.jfif", "b.ppm", "c.gif", "images/d.png"]
    for _ in range(2):
        write_annotations("set", {photograph(f"photos/{name}", 255): squares("cat") for name in names}, "yolo")
    copies = tree("set/images")
    assert sorted(copies) == ["a.jpg", "b.png", "c.png", "images_/d.png"]
    assert copies["a.jpg"] == Path("photos/a.jfif").read_bytes() and cf.read_image("set/images/b.png")[0, 0, 0] == 255
    with pytest.raises(cf.InputError, match="would share"):
        write_annotations("set", {photograph("set/images/b.jpg"): squares("cat")}, "yolo", overwrite=True)


_ABOUT = '"crispflow": {"format_version": 1, "version": "0.2.0"'
FIRST_VERSION = {
    "coco-polygons": {
        "annotations.json": '{"info":{' + _ABOUT + ',"image_folder":"../photos"}},"licenses":[],'
        '"images":[{"id":1,"file_name":"old.png","width":32,"height":24}],'
        '"categories":[{"id":1,"name":"cat","supercategory":""}],"annotations":[{"id":1,"image_id":1,"category_id":1,'
        '"segmentation":[[2,4,2,10,8,10,8,4]],"area":36,"bbox":[2,4,6,6],"iscrowd":0}]}'
    },
    "labelme": {
        "old.json": '{"version": "5.5.0", "flags": {}, "shapes": [{"label": "cat", "points": [[2.0, 4.0], [2.0, 9.0], '
        '[7.0, 9.0], [7.0, 4.0]], "group_id": 1, "shape_type": "polygon", "description": "", "flags": {}}], '
        '"imagePath": "../photos/old.png", "imageData": null, "imageHeight": 24, "imageWidth": 32, ' + _ABOUT + "}}"
    },
    "yolo": {
        "data.yaml": 'train: images\nval: images\nnc: 1\nnames:\n  0: "cat"\n',
        "labels/old.txt": "0 0.070312 0.177083 0.070312 0.385417 0.226562 0.385417 0.226562 0.177083\n",
    },
}


@pytest.mark.parametrize("format", FIRST_VERSION)
def test_sets_of_the_first_version_open_and_grow(format):
    for name, text in FIRST_VERSION[format].items():
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        Path("out", name).write_text(text)
    old = photograph("out/images/old.png" if format == "yolo" else "photos/old.png")
    assert np.array_equal(read_annotations("out")[old].masks, squares("cat").masks)
    for name in ("dog", "emu"):
        write_annotations("out", {photograph(f"photos/{name}.png"): squares(name)}, format)
    assert summary("out") == [("dog.png", [("dog", 2)]), ("emu.png", [("emu", 2)]), ("old.png", [("cat", 2)])]
    assert format != "yolo" or list(yaml.safe_load(Path("out/data.yaml").read_text())) == ["train", "val", "names"]


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    return child


def stopped_at(step, how, work):
    """Run ``work`` in a process that dies or fails before its ``step``-th change to the disk; whether it got there."""
    steps, reached = itertools.count(), []

    def watch(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")) and next(steps) == step:
            reached.append(event)
            if how == "kill":
                os._exit(9)
            raise OSError(errno.ENOSPC, "full") if how == "fail" else KeyboardInterrupt

    def watched():
        sys.addaudithook(watch)
        try:
            work()
        finally:
            os._exit(9 if reached else 0)

    child = in_child(watched)
    child.join()
    return child.exitcode == 9


@forks
@pytest.mark.parametrize(
    ("format", "how"), [("coco", "kill"), ("labelme", "kill"), ("yolo", "kill"), ("yolo", "fail"), ("labelme", "stop")]
)
def test_a_run_that_dies_at_any_step_leaves_the_old_set_or_the_new(format, how):
    images = {photograph("photos/a.png"): squares("dog", x=9), photograph("photos/in/c.png"): squares("emu")}

    def run():
        with AnnotationWriter(Path("out"), format).adding(list(images)) as add:
            for pair in images.items():
                add(*pair)

    def visible():
        return {name: content for name, content in tree("out").items() if ".partial-" not in name}

    write_annotations("out", {"photos/a.png": squares("cat"), photograph("photos/b.png"): squares("cat")}, format)
    old, outcomes = tree("out"), set()
    shutil.copytree("out", "old")
    run()
    new = tree("out")
    for step in itertools.count():
        shutil.rmtree("out")
        shutil.copytree("old", "out")
        if not stopped_at(step, how, run):
            break
        # Only a kill between two renames leaves anything to finish, and even then each file is whole.
        assert visible() in (old, new) or all(now in (old.get(name), new[name]) for name, now in visible().items())
        if visible() not in (old, new):
            stopped_at(step % 5, "kill", lambda: read_annotations("out"))
        read_annotations("out")
        assert visible() in (old, new)
        outcomes.add(visible() == new)
        run()
        assert tree("out") == new and not list(Path("out").rglob(".partial-*"))
    assert outcomes == {False, True}


@forks
def test_finishing_a_killed_run_spares_an_edit_made_since():
    def images(name):
        return {photograph(f"photos/{stem}.png"): squares(name) for stem in "abc"}

    new = images("dog")
    for step in itertools.count():
        write_annotations("out", images("cat"), "labelme")
        assert stopped_at(step, "kill", lambda: write_annotations("out", new, "labelme"))
        if "dog" in Path("out/a.json").read_text():
            break
    edit_json("out/b.json", lambda content: content["shapes"][0].update(label="lynx"))
    assert [objects[0][0] for _, objects in summary("out")] == ["dog", "lynx", "dog"]


@forks
@pytest.mark.parametrize("format", ["coco", "labelme", "yolo"])
def test_runs_at_once_lose_nothing(format):
    def run(name):
        for number in range(4):
            image = photograph(f"photos/{name}{number}.png")
            with AnnotationWriter(Path("out"), format).adding([image]) as add:
                add(image, squares(name))

    children = [in_child(lambda name=name: run(name)) for name in "ab"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, "cd"))
    for child in children:
        child.join()
    assert summary("out") == [(f"{name}{number}.png", [(name, 2)]) for name in "abcd" for number in range(4)]


def test_a_run_keeps_its_finished_images_but_not_over_a_person_s():
    a, b, c = (photograph(f"photos/{name}.png") for name in "abc")
    by_hand = json.dumps({"shapes": [], "imagePath": "b.png"})
    writer = AnnotationWriter(Path("photos"), "labelme")
    with pytest.raises(cf.InputError, match=r"b\.json"), writer.adding([a, b, c]) as add:
        pickle.loads(pickle.dumps(add))(a, squares("cat"))
        add(b, squares("cat"))
        Path("photos/b.json").write_text(by_hand)
        raise cf.InputError("the third image failed")
    assert summary("photos") == [("a.png", [("cat", 2)]), ("b.png", [])]
    with pytest.raises(KeyboardInterrupt), writer.adding([a, c]) as add:
        add(c, squares("cat"))
        raise KeyboardInterrupt
    assert not Path("photos/c.json").exists()
