import json

import numpy as np
import pytest
from scipy.io import loadmat

import crispflow as cf
from crispflow.io.archives import write_archive
from crispflow.io.proposals import read_proposals_or_boxes


@pytest.fixture
def proposals(rng):
    masks = np.kron(rng.random((12, 5, 6)) < 0.4, np.ones((40, 30), bool))
    masks[0], masks[1] = True, rng.random(masks.shape[1:]) < 0.5
    return cf.Proposals.from_masks(masks)


@pytest.mark.parametrize("suffix", [".npz", ".json", ".mat"])
def test_proposals_round_trip(tmp_path, proposals, suffix):
    cf.write_proposals(tmp_path / f"a{suffix}", proposals)
    again = cf.read_proposals(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(again.scores, proposals.scores)
    assert all((again.mask(index) == proposals.mask(index)).all() for index in range(len(proposals)))


def test_coco_masks_are_what_pycocotools_writes(tmp_path, proposals):
    rle = pytest.importorskip("pycocotools.mask")
    cf.write_proposals(tmp_path / "000139.json", proposals)
    for index, entry in enumerate(json.loads((tmp_path / "000139.json").read_text())):
        expected = rle.encode(np.asfortranarray(proposals.mask(index), np.uint8))
        assert entry["segmentation"] == {"size": expected["size"], "counts": expected["counts"].decode()}
        assert entry["bbox"] == rle.toBbox(expected).tolist() and entry["image_id"] == 139


def test_boxes_in_each_convention(tmp_path):
    mask = np.zeros((1, 5, 8), bool)
    mask[0, 1:3, 4:7] = True
    for name in ("a.csv", "a.mat"):
        cf.write_proposals(tmp_path / name, cf.Proposals.from_masks(mask))
    assert (tmp_path / "a.csv").read_text() == "x0,y0,x1,y1,score\n4,1,7,3,1.0\n"
    assert read_proposals_or_boxes(tmp_path / "a.csv").tolist() == [[4, 1, 7, 3]]
    stored = loadmat(tmp_path / "a.mat")
    assert stored["bboxes"].tolist() == [[2, 5, 3, 7]] and stored["superpixels"].min() == 1


def test_foreign_and_newer_archives_are_refused(tmp_path):
    np.savez(tmp_path / "foreign.npz", a=1)
    write_archive(tmp_path / "newer.npz", "proposals", 99, {}, None)
    for name, message in (("foreign.npz", "another .npz"), ("newer.npz", "newer crispflow")):
        with pytest.raises(cf.InputError, match=message):
            cf.read_proposals(tmp_path / name)


@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
def test_gpb_hierarchy_survives_a_round_trip(tmp_path, data, name):
    original = data / "reference/gpb/100007.mat"
    cf.write_hierarchy(tmp_path / name, cf.read_hierarchy(original))
    again = cf.read_hierarchy(tmp_path / name).ucm2()
    np.testing.assert_allclose(again[1:-1, 1:-1], loadmat(original)["ucm2"][1:-1, 1:-1], atol=1e-6)
