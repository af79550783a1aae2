import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import crispflow as cf
from crispflow.io.files import list_files
from crispflow.io.label_files import LabelFiles
from crispflow.io.labels import VOC_PALETTE

VALUES = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)


def test_exif_orientation_is_applied(tmp_path, photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photo[:40])).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(cf.read_image(tmp_path / "a.png"), photo[:40])


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_truncated_image_is_an_error(tmp_path, photo, name):
    cf.write_image(tmp_path / name, photo)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:3000])
    with pytest.raises(cf.InputError, match=name):
        cf.read_image(tmp_path / name)


def test_edge_maps_in_every_form(tmp_path):
    Image.fromarray(VALUES).save(tmp_path / "grey.png")
    Image.fromarray(VALUES).convert("RGB").save(tmp_path / "rgb.png")
    Image.fromarray(VALUES.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    savemat(tmp_path / "a.mat", {"result": VALUES / 255})
    savemat(tmp_path / "ucm.mat", {"ucm2": np.pad(np.kron(VALUES / 255, [[0, 0], [0, 1]]), ((1, 0), (1, 0)))})
    for name in ("a.npy", "a.f32", "own.png"):
        cf.write_edges(tmp_path / name, VALUES)
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(cf.read_edges(path, (3, 4)), VALUES / 255, atol=1e-6)
        with pytest.raises(cf.InputError, match=path.name):
            cf.read_edges(path, (5, 5))


def test_labels_keep_their_values_and_palette(tmp_path):
    labels = np.array([[0, 1, 15, 255]], np.uint8)
    assert VOC_PALETTE[labels[0]].tolist() == [[0, 0, 0], [128, 0, 0], [192, 128, 128], [224, 224, 192]]
    cf.write_labels(tmp_path / "palette.png", labels, VOC_PALETTE)
    cf.write_image(tmp_path / "rgb.png", VOC_PALETTE[labels])
    for name in ("palette.png", "rgb.png"):
        values, palette = LabelFiles.of([tmp_path / name]).read.load(tmp_path / name)
        assert values.tolist() == labels.tolist() and (palette == VOC_PALETTE).all()
    cf.write_labels(tmp_path / "deep.png", [[0, 26001]])
    assert cf.read_labels(tmp_path / "deep.png").tolist() == [[0, 26001]]


def read_classes(path):
    files = LabelFiles.of([path])
    return files.coding().labels(files[0])


def test_class_files_are_never_guessed(tmp_path):
    cf.write_labels(tmp_path / "binary.png", [[0, 255]])
    assert read_classes(tmp_path / "binary.png").tolist() == [[0, 1]]
    cf.write_image(tmp_path / "colours.png", np.uint8([[[1, 2, 3], [250, 0, 9]]]))
    with pytest.raises(cf.InputError, match="not VOC's"):
        read_classes(tmp_path / "colours.png")


def test_listings_are_in_natural_order_and_skip_clutter(tmp_path):
    for name in ("frame10.png", "frame2.PNG", "._frame3.png", "Thumbs.db"):
        (tmp_path / name).touch()
    assert [path.name for path in list_files(tmp_path, [".png"])] == ["frame2.PNG", "frame10.png"]


def test_a_black_and_white_mask_is_the_same_with_a_palette(tmp_path):
    cf.write_labels(tmp_path / "mask.png", [[0, 255]], np.arange(256).repeat(3).reshape(-1, 3))
    cf.write_labels(tmp_path / "void.png", [[0, 255]], VOC_PALETTE)
    assert [read_classes(tmp_path / name).tolist() for name in ("mask.png", "void.png")] == [[[0, 1]], [[0, 255]]]


def test_32_bit_labels_are_not_wrapped(tmp_path):
    Image.fromarray(np.int32([[-1, 1, 65537]])).save(tmp_path / "a.tif")
    assert cf.read_labels(tmp_path / "a.tif").tolist() == [[-1, 1, 65537]]
    with pytest.raises(cf.InputError, match="65537"):
        cf.read_image(tmp_path / "a.tif")
