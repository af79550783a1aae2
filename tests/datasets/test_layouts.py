import numpy as np
import pytest

import crispflow as cf

FRAME = np.zeros((4, 6, 3), np.uint8)


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("../../..", "45"),
        ("..", "45"),
        (".", "45"),
        ("images", "45"),
        ("images/val", "23"),
        ("groundTruth/train", "01"),
    ],
)
def test_bsds_from_any_folder(tiny_bsds, folder, names):
    items = cf.datasets.bsds(tiny_bsds / folder)
    assert [item.name for item in items] == list(names)
    assert items[0].image().shape == (48, 64, 3) and len(items[0].boundaries()) == len(items[0].segmentations()) == 2


def test_a_wrong_folder_or_split_says_what_was_expected(tiny_bsds):
    with pytest.raises(cf.InputError, match="expected MPI Sintel"):
        cf.datasets.sintel(tiny_bsds)
    with pytest.raises(cf.InputError, match="did you mean 'val'"):
        cf.datasets.bsds(tiny_bsds, "vall")


def test_sintel_masks(tmp_path):
    marked = FRAME.copy()
    marked[0, 0] = 255
    for name in ("final/a/frame_0009", "final/a/frame_0010", "occlusions/a/frame_0009", "invalid/a/frame_0009"):
        cf.write_image(tmp_path / f"training/{name}.png", marked)
    cf.write_flow(tmp_path / "training/flow/a/frame_0009.flo", np.ones((4, 6, 2)))
    (item,) = cf.datasets.sintel(tmp_path)
    assert item.second_path.name == "frame_0010.png" and item.occluded().sum() == 1 and np.isnan(item.flow()).sum() == 2


@pytest.mark.parametrize("frames", ["colored_0", "image_0"])
def test_kitti_2012(tmp_path, frames):
    flow = np.ones((4, 6, 2))
    for name in ("000000_10.png", "000000_11.png"):
        cf.write_image(tmp_path / "training" / frames / name, FRAME)
    cf.write_flow(tmp_path / "training/flow_occ/000000_10.png", flow)
    flow[0] = np.nan
    cf.write_flow(tmp_path / "training/flow_noc/000000_10.png", flow)
    (item,) = cf.datasets.kitti(tmp_path)
    assert item.dataset == "kitti2012" and len(item.frames()) == 2 and item.occluded().sum() == 6


def test_cityscapes(tmp_path):
    stem = "val/ulm/ulm_000001_000019"
    cf.write_labels(tmp_path / f"gtFine/{stem}_gtFine_labelIds.png", [[0, 2, 7, 26, 26, 33]])
    cf.write_labels(tmp_path / f"gtFine/{stem}_gtFine_instanceIds.png", [[0, 2, 7, 26000, 26001, 33]])
    cf.write_image(tmp_path / f"leftImg8bit/{stem}_leftImg8bit.png", FRAME[:1])
    (item,) = cf.datasets.cityscapes(tmp_path / "leftImg8bit/val/ulm")
    assert item.annotation().classes.tolist() == [[0, 255, 1, 14, 14, 19]]
    assert item.annotation().instances.tolist() == [[0, 0, 0, 26000, 26001, 0]]
    assert item.labels().tolist() == [[255, 255, 7, 26, 26, 33]] and item.image().shape == (1, 6, 3)


@pytest.mark.parametrize(
    ("reader", "folder", "count"),
    [
        ("bsds", ".", 200),
        ("voc", "VOC2007/JPEGImages", 213),
        ("sbd", "sbd", 2),
        ("sintel", "sintel", 7),
        ("sintel", "sintel/training/clean", 3),
        ("sintel", "sintel/training/final/alley_1", 1),
        ("middlebury", "middlebury/other-data", 5),
        ("kitti", "kitti2015", 2),
    ],
)
def test_real_layouts(data, reader, folder, count):
    assert len(getattr(cf.datasets, reader)(data / folder)) == count


def test_sbd_instance_lines_belong_to_their_classes(data):
    for item in cf.datasets.sbd(data / "sbd"):
        truth = item.annotation()
        assert set(np.flatnonzero(truth.instance_lines.any(axis=(1, 2))) + 1) == set(np.unique(truth.classes)) - {0}
