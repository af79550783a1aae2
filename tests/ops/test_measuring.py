import numpy as np
import pytest
from skimage.measure import regionprops_table

import crispflow as cf

LABELS = np.zeros((8, 12), np.int32)
LABELS[2:5, 3:7], LABELS[6:, 9:] = 1, 3


def test_two_rectangles_by_hand():
    table = cf.measure(LABELS, np.where(LABELS == 1, 40000, 7).astype(np.uint16), pixel_size=0.5)
    assert table["label"].tolist() == [1, 3] and table["area"].tolist() == [3, 1.5]
    assert table["centroid-0"].tolist() == [1.5, 3.25] and table["centroid-1"].tolist() == [2.25, 5]
    assert table["touches_frame"].tolist() == [False, True] and table["intensity_mean"].tolist() == [40000, 7]


def test_every_shared_column_is_scikit_images_on_the_whole_image(rng):
    labels, image = rng.integers(0, 4, (5, 6)).repeat(4, 0).repeat(4, 1), rng.integers(0, 999, (20, 24, 3))
    table = cf.measure(labels, image, pixel_size=2)
    names = {name.split("-")[0] for name in table} - {"touches_frame"}
    for name, column in regionprops_table(labels, image, sorted(names), spacing=(2, 2)).items():
        assert table[name] == pytest.approx(column), name


def test_a_deep_file_keeps_its_values_and_masks_may_overlap(tmp_path):
    cf.write_labels(tmp_path / "deep.png", (300 + LABELS).astype(np.uint16))
    table = cf.measure(np.stack([LABELS == 1, LABELS > 0]), tmp_path / "deep.png")
    assert table["area"].tolist() == [12, 18] and table["intensity_mean"] == pytest.approx([301, 301 + 2 / 3])


@pytest.mark.parametrize(
    ("options", "cause"), [({"pixel_size": 0}, "positive pixel_size"), ({"image": np.zeros((3, 3))}, "3x3")]
)
def test_bad_input_says_why(options, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.measure(LABELS, **options)
