import json
import sys

import numpy as np
import pytest
import torch
from scipy.io import loadmat

import crispflow as cf
from crispflow.backbones import dinov2 as backbone
from crispflow.io.annotations.editors import open_editor
from crispflow.types.instances import Cutout

PERSON = 14


@pytest.fixture(scope="module")
def casenet(dinov2):
    return cf.load_detector("casenet", device="cpu", precision="fp32")


@pytest.fixture(scope="module")
def found(casenet, photo):
    return casenet(photo)


def test_the_astronaut_is_a_person(found, photo):
    assert found.classes.shape == (20, 256, 256) and found.classes.sum(axis=(1, 2)).argmax() == PERSON
    assert cf.SegmentationPipeline(None)(photo, edges=found).labels[60, 112] == PERSON + 1
    best = cf.ProposalPipeline.from_preset("scg", None)(photo, edges=found).proposals
    assert best.class_names[best.classes[0]] == "person"


def test_chosen_classes_are_those_planes(found, photo):
    chosen = cf.load_detector("casenet:person,car", device="cpu", precision="fp32")(photo)
    np.testing.assert_allclose(chosen.classes, found.classes[[PERSON, 6]], atol=1e-5)
    np.testing.assert_allclose(chosen.class_scores.sum(axis=0), 1, atol=1e-4)
    assert (chosen.strength == chosen.classes.max(axis=0)).all()


def test_an_unknown_class_lists_the_valid_ones():
    with pytest.raises(cf.InputError, match=r"unknown class 'persn'.*aeroplane.*tvmonitor"):
        cf.load_detector("casenet:persn")


def test_without_the_backbone_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv(backbone.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(cf.InputError, match=r"hf download|hub extra"):
        cf.load_detector("casenet")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(cf.InputError, match="hub extra"):
        cf.load_detector("casenet")


def test_the_command_writes_class_folders_and_pictures(tmp_path, dinov2, photo, run):
    cf.write_image(tmp_path / "a.png", photo[:64, 80:160])
    extras = ("--class-maps", tmp_path / "maps", "--picture", tmp_path / "hues.png", "--sides", tmp_path / "sides.png")
    assert run("edges", tmp_path / "a.png", "-d", "casenet", "-o", tmp_path / "out", *extras).code == 0
    assert len(list(tmp_path.glob("maps/class_0??/a.png"))) == 20
    assert cf.read_image(tmp_path / "sides.png").shape[1] == 5 * 84


def test_a_class_has_its_hue_and_strength_is_saturation():
    classes = np.zeros((3, 1, 3))
    classes[0, 0, 0], classes[1, 0, 1] = 1, 0.5
    picture = cf.viz.class_picture(cf.EdgeMap(classes.max(axis=0), classes), legend=False)
    np.testing.assert_allclose(picture[0], [[255, 0, 0], [127, 255, 127], [255, 255, 255]], atol=1)


def test_labels_are_bands_that_instances_add_to_and_void_hides():
    classes, instances = (
        np.array([[0, 0, 0, 1, 1, 1, 1, 1, 1, 255, 2]]),
        np.array([[0, 0, 0, 1, 1, 1, 2, 2, 2, 255, 3]]),
    )
    truth = cf.Annotation(classes, instances)
    assert np.flatnonzero(cf.class_edges(truth, 2, radius=1)).tolist() == [2, 3, 5, 6]
    assert np.flatnonzero(cf.class_edges(truth, 2, radius=1, instances=False)).tolist() == [2, 3]


def test_label_files_have_a_bit_a_class(tmp_path):
    edges = np.array([[[1, 0, 1]], [[0, 0, 1]]], bool)
    cf.write_edge_labels(tmp_path / "a.bin", edges, [[0, 1, 0]])
    assert np.fromfile(tmp_path / "a.bin", "<u4").tolist() == [1, 2**31, 3]
    read, ignored = cf.read_edge_labels(tmp_path / "a.bin", (1, 3), 2)
    assert (read == edges).all() and ignored.tolist() == [[False, True, False]]
    with pytest.raises(cf.InputError, match=r"a\.bin.*take 16 bytes"):
        cf.read_edge_labels(tmp_path / "a.bin", (2, 2), 2)


def test_labels_agree_with_seals(data):
    folder = data / "reference/seal-label"
    theirs = np.array(
        [p.toarray() for p in loadmat(folder / "label_inst_orig/test/2008_000075.mat")["labelEdge"].flat], bool
    )
    truth = loadmat(folder / "gt_eval/gt_orig_raw/inst/2008_000075.mat")["GTinst"][0, 0]
    instances = truth["Segmentation"]
    ours = cf.class_edges(cf.Annotation(np.append(0, truth["Categories"])[instances], instances), 20)
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.99


@pytest.fixture(scope="module")
def coco(dinov2):
    return cf.load_detector("casenet-coco", device="cpu", precision="fp32")


def test_absent_classes_are_left_out_and_the_others_are_the_networks_own(coco, photo):
    edges, person = coco(photo), coco.class_names.index("person")
    assert len(edges.class_names) == 80 and person in edges.present and len(edges.present) < 15
    whole = coco.batch(torch.tensor(photo).permute(2, 0, 1)[None] / 255)[0]
    np.testing.assert_allclose(edges.classes, whole[1:], atol=1e-4)
    np.testing.assert_allclose(edges.class_scores.sum(axis=0), 1, atol=1e-4)


def test_a_large_image_is_seen_at_the_working_size_and_gets_thin_lines(coco, photo, monkeypatch):
    assert coco.working_size == 640
    monkeypatch.setattr(coco, "working_size", 256)
    small, large = coco(photo), coco(photo.repeat(4, axis=0).repeat(4, axis=1))
    assert large.classes.shape == (80, 1024, 1024) and list(large.present) == list(small.present)
    assert (large.class_scores[:, 2::4, 2::4].argmax(axis=0) == small.class_scores.argmax(axis=0)).mean() > 0.98
    assert 0 < (large.strength > 0.3).mean() < (small.strength > 0.3).mean() / 3


def test_a_street_has_no_background(dinov2, photo):
    edges = cf.load_detector("casenet-streets")(photo[:96, :128])
    assert edges.class_scores[0].max() < 1e-6
    assert cf.SegmentationPipeline(None)(photo[:96, :128], edges=edges).labels.min() > 0


def test_a_first_labelling_has_cocos_own_ids(tmp_path, dinov2, photo, run):
    cf.write_image(image := tmp_path / "a.png", photo)
    options = ("-d", "casenet-coco:dog,person", "--objects", "--format", "coco")
    assert run("segment", image, *options, "-o", tmp_path / "a.json").code == 0
    stored = json.loads((tmp_path / "a.json").read_text())
    assert {each["name"]: each["id"] for each in stored["categories"]} == {"person": 1, "dog": 18}
    assert max(stored["annotations"], key=lambda each: each["area"])["category_id"] == 1

    editor = open_editor(tmp_path / "a.json", "coco", tmp_path, None)
    speck = Cutout(0, 0, np.ones((2, 2), bool))
    typed = [editor.revised(image, photo.shape[:2], None, name, speck) for name in ("helmet", "horse")]
    assert [each.record["category_id"] for each in typed] == [91, 19]


@pytest.mark.parametrize("format", ["coco", "labelme", "yolo"])
def test_a_run_for_other_classes_erases_nothing(tmp_path, dinov2, photo, run, format):
    cf.write_image(image := tmp_path / "a.png", photo[::2, ::2])

    def label(classes, *options):
        result = run("segment", image, "-d", f"casenet:{classes}", "--objects", "--format", format, *options)
        (found,) = cf.read_annotations(tmp_path / "set").values()
        return result, set(found.classes)

    output = ("-o", tmp_path / "set")
    assert label("person", *output)[1] == {"person"}
    refused, kept = label("dog", *output)
    assert refused.code == 2 and "'person', which this run would erase" in refused.err and kept == {"person"}
    assert label("dog,person", *output)[0].code == 0
    assert label("dog", *output, "--overwrite")[1] == set()
