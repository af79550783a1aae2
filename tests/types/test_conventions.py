import numpy as np
import pytest
import torch
from PIL import Image

import crispflow as cf
from crispflow.types import as_image

GREY = np.arange(0, 240, 8, dtype=np.uint8).reshape(5, 6)
RGB = np.dstack([GREY] * 3)


@pytest.mark.parametrize(
    "image",
    [
        GREY,
        np.dstack([RGB, np.full_like(GREY, 255)]),
        RGB.astype(np.uint16) * 257,
        RGB / 255,
        np.asfortranarray(RGB),
        Image.fromarray(GREY),
        torch.tensor(RGB / 255, requires_grad=True).permute(2, 0, 1),
    ],
)
def test_images_become_uint8_rgb(image):
    converted = as_image(image)
    assert converted.dtype == np.uint8 and converted.flags.c_contiguous
    np.testing.assert_array_equal(converted, RGB)


@pytest.mark.parametrize(
    ("image", "message"),
    [(RGB.astype(float), "divide by 255"), (RGB * np.nan, "NaN"), (np.zeros((0, 4, 3)), "shape"), ("a.png", "numbers")],
)
def test_bad_images_are_named(image, message):
    with pytest.raises(cf.InputError, match=message):
        as_image(image)


def test_edge_maps_are_float32_in_the_unit_range():
    edges = cf.EdgeMap(np.array([[0, 51, 255]], np.uint8))
    np.testing.assert_array_equal(np.asarray(edges), np.float32([[0, 0.2, 1]]))
    with pytest.raises(cf.InputError, match=r"\[0, 1\]"):
        cf.EdgeMap(np.array([[0.0, 2.0]]))
    with pytest.raises(cf.InputError, match="2 class names for 1"):
        cf.EdgeMap(edges.strength, edges.strength[None], ("a", "b"))


def test_an_edge_map_counts_its_planes():
    stack = np.full((3, 4, 5), 0.25)
    assert cf.EdgeMap(stack[0]).planes == 1 and cf.EdgeMap(stack[0], stack[1:], class_scores=stack).planes == 6
    stack[1] = 0
    one_class = cf.EdgeMap(stack[0], stack[1:], class_scores=stack)
    assert list(one_class.present) == [1] and one_class.planes == 4


def test_a_flip_shifts_an_edge_map_by_one_pixel(photo):
    sobel = cf.load_detector("sobel")
    flipped_back = sobel(photo[:, ::-1]).strength[:, ::-1]
    np.testing.assert_allclose(sobel(photo).strength[:, 4:-5], flipped_back[:, 5:-4], atol=1e-4)


def test_matches_are_x_then_y():
    matches = cf.Matches.from_rows([[7, 1, 9, 0, 0.5]])
    assert matches.displacement.tolist() == [[2, -1]] and matches.source.dtype == np.float32
    with pytest.raises(cf.InputError, match="match 1 has a NaN"):
        cf.Matches([[np.nan, 0]], [[0, 0]])
