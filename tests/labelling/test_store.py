import json
import urllib.error
import urllib.request

import numpy as np
import pytest

import crispflow as cf
from crispflow.io.annotations import transactions
from crispflow.io.annotations.json_text import JsonText
from crispflow.labelling.mask_edits import changed_at, split
from crispflow.labelling.row_masks import from_rows, to_rows
from crispflow.labelling.store import LabelStore
from crispflow.types.instances import Cutout

SHAPE = 120, 200
RING = {"top": 5, "rows": [[10, 15], [10, 11, 14, 15], [10, 15]]}
FILES = {"coco": "annotations.json", "coco-polygons": "annotations.json", "labelme": "0.json", "yolo": "labels/0.txt"}


def store_of(tmp_path, format):
    folder = tmp_path / "set"
    return LabelStore(folder / FILES[format] if "coco" in format else folder, folder, format, tmp_path / "photos")


def test_rows_hold_any_mask(rng):
    for _ in range(20):
        mask = rng.random((7, 9)) < rng.uniform(0.2, 1)
        assert np.array_equal(from_rows(to_rows(Cutout.of(mask)), mask.shape).drawn(mask.shape), mask)
    with pytest.raises(cf.InputError, match="beyond the image"):
        from_rows({"top": 0, "rows": [[0, 10**12]]}, SHAPE)


@pytest.mark.parametrize("text", ["{}", '{ "a" :[ ] }', '{"a":[1.50 ,\r\n {"b" : "\\u00e5,]"}],\t"c":1e0}\n'])
def test_json_keeps_its_spelling(text):
    spelled = JsonText(text.encode("utf-8-sig"), "a")
    assert spelled.encoded(spelled.content) == text.encode()
    changed = spelled.content | {"a": [*spelled.content.get("a", [])[1:], {"new": 1}], "d": [2]}
    assert json.loads(spelled.encoded(changed)) == changed


@pytest.mark.parametrize("format", FILES)
def test_untouched_objects_keep_their_bytes_and_undo_restores_the_others(tmp_path, photos, format):
    image, file = photos[0] / "0.png", tmp_path / "set" / FILES[format]
    cf.write_annotations(tmp_path / "set", {image: cf.Instances(photos[1][0], ["red", "blue"])}, format)
    if format == "yolo":
        file.write_bytes(file.read_bytes().replace(b" ", b"  ").replace(b"\n", b"\r\n"))
        objects = file.read_bytes().splitlines(keepends=True)
    else:
        content = json.loads(file.read_text())
        file.write_text(json.dumps(content, separators=(" ,", " : ")))
        objects = [
            json.dumps(each, separators=(" ,", " : ")).encode()
            for each in content.get("shapes") or content["annotations"]
        ]
    store = store_of(tmp_path, format)
    red, blue = (each["id"] for each in store.objects(image, SHAPE))
    (ring,) = store.edit(image, SHAPE, [red], [{"class": "grön", "like": red, "mask": RING}])["added"]
    assert ring["mask"] == RING and objects[1] in file.read_bytes() and objects[0] not in file.read_bytes()
    assert next(iter(cf.read_annotations(tmp_path / "set").values())).classes == ("grön", "blue")
    assert store.edit(image, SHAPE, [ring["id"]], [{"id": red}])["ids"] == [red, blue]
    assert all(each in file.read_bytes() for each in objects)


@pytest.mark.parametrize("format", FILES)
def test_no_run_replaces_what_a_person_has_checked(tmp_path, photos, format):
    images, store = sorted(photos[0].iterdir()), store_of(tmp_path, format)
    store.edit(images[0], SHAPE, [], [])
    store.edit(images[1], SHAPE, [], [{"class": "ring", "mask": RING}])
    assert store_of(tmp_path, format).overview(images) == {"classes": ["ring"], "done": [True, True, False]}
    for image in images[:2]:
        with pytest.raises(cf.InputError, match="overwrite"):
            cf.write_annotations(tmp_path / "set", {image: photos[1][0]}, format)


@pytest.mark.parametrize("format", FILES)
def test_two_servers_and_a_full_disk_lose_nothing(tmp_path, photos, format, monkeypatch):
    image, stores = photos[0] / "0.png", [store_of(tmp_path, format) for _ in range(2)]
    for store in stores:
        assert store.objects(image, SHAPE) == []
    for number, store in enumerate(stores * 2):
        store.edit(image, SHAPE, [], [{"class": f"class {number}", "mask": RING}])

    def full(path, content):
        path.write_bytes(content[:5])
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(transactions, "_write", full)
        stores[1].edit(image, SHAPE, [], [{"class": "lost", "mask": RING}])
    assert [each["class"] for each in stores[1].objects(image, SHAPE)] == [f"class {number}" for number in range(4)]


def test_a_split_keeps_every_pixel_and_a_click_changes_only_its_part():
    mask = np.zeros((20, 40), bool)
    mask[5:15, 2:30] = mask[8:12, 34:38] = True
    right, left = (part.drawn(mask.shape) for part in split(Cutout.of(mask), np.array([[10, 0], [10, 19]])))
    assert np.array_equal(left ^ right, mask) and left[5:15, 2:10].all() and right[8:12, 34:38].all()
    mask[10, 30:34] = True
    assert changed_at(mask, 35, 9)[8:12, 35:37].all() and not changed_at(mask, 35, 9)[:, :32].any()


def test_the_server_answers_only_its_own_page(tmp_path, photos, serve):
    link = serve(photos[0], "-o", tmp_path / "set", "-d", "sobel")[1]
    site, opener = link.rsplit("/", 2)[0], urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def status(address, body=None, **headers):
        try:
            return opener.open(urllib.request.Request(address, body, headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    edit = json.dumps({"remove": [], "add": []}).encode()
    assert [status(link + name) for name in ("", "main.js", "overview", "images/2/picture")] == [200] * 4
    assert [status(f"{site}/{name}") for name in ("", "main.js", "wrong/overview", "images/0/picture")] == [403] * 4
    assert status(link, Host="other.example") == status(link + "images/0/edit", edit, Origin="null") == 403
    assert [status(link + name) for name in ("images/3/picture", "images/-1/picture", "../store.py")] == [404] * 3
    assert status(link + "images/0/edit", b"{") == 400 and not (tmp_path / "set").exists()
    assert status(link + "images/0/edit", edit, Origin=site) == 200


def test_a_set_that_cannot_be_added_to_is_refused_at_the_start(tmp_path, photos, refused):
    pytest.importorskip("uvicorn")
    cf.write_annotations(tmp_path / "set", {photos[0] / "0.png": photos[1][0]}, "yolo")
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    command = "label", photos[0], "-d", "sobel", "--no-browser", "-o"
    assert "holds yolo" in refused(*command, tmp_path / "set", "--format", "coco")
    assert "no COCO data set" in refused(*command, tmp_path / "notes.json")


@pytest.mark.parametrize("format", FILES)
def test_what_a_run_labelled_is_done_only_once_it_is_checked(tmp_path, photos, format):
    images = [photos[0] / f"{number}.png" for number in range(3)]
    cf.write_annotations(tmp_path / "set", {image: cf.Instances(photos[1][0]) for image in images[:2]}, format)
    store = store_of(tmp_path, format)
    assert store.overview(images)["done"] == [False] * 3
    store.edit(images[1], SHAPE, [], [])
    assert store.overview(images)["done"] == store_of(tmp_path, format).overview(images)["done"] == [False, True, False]
