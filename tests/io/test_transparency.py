import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

import crispflow as cf

pytestmark = pytest.mark.filterwarnings("error")

SHAPE = np.pad(np.ones((4, 6), bool), 3)
ALPHA = SHAPE * np.uint8(255)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_shows_against_the_opposite_of_its_ink(tmp_path, ink):
    grey = np.dstack([np.full_like(ALPHA, ink), ALPHA])
    colour = grey[..., [0, 0, 0, 1]]
    for name, array in (("la.png", grey), ("rgba.png", colour), ("la.tif", grey), ("rgba.tif", colour)):
        Image.fromarray(array).save(tmp_path / name)
    palette = Image.fromarray(SHAPE.astype(np.uint8))
    palette.putpalette([ink] * 6)
    palette.save(tmp_path / "palette.png", transparency=0)
    cv2.imwrite(tmp_path / "deep.png", colour.astype(np.uint16) * 257)
    tifffile.imwrite(tmp_path / "premultiplied.tif", colour * SHAPE[..., None], extrasamples=["assocalpha"])
    arrays = (grey, colour, colour / 255, colour.astype(np.uint16) * 257, Image.fromarray(colour))
    for image in (*map(cf.read_image, tmp_path.iterdir()), *map(cf.as_image, arrays)):
        np.testing.assert_array_equal(image[..., 1], np.where(SHAPE, ink, 255 - ink))


def test_black_and_white_ink_both_show_and_hidden_colours_do_not(rng):
    ink = np.where(np.arange(12) < 6, 0, 255) * np.ones((10, 1))
    values = np.where(SHAPE, ink, rng.integers(256, size=SHAPE.shape)).astype(np.uint8)
    np.testing.assert_array_equal(cf.as_image(np.dstack([values, ALPHA]))[..., 0], np.where(SHAPE, ink, 128))


def test_translucent_ink_is_blended():
    assert cf.as_image(np.uint8([[[0, 0], [0, 51], [0, 102]]]))[0, :, 0].tolist() == [255, 204, 153]


@pytest.mark.parametrize("alpha", [255, 0])
def test_a_constant_alpha_changes_nothing(photo, alpha):
    np.testing.assert_array_equal(cf.as_image(np.dstack([photo, np.full(photo.shape[:2], alpha, np.uint8)])), photo)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_picture_that_is_translucent_all_over_is_blended(tmp_path, rng, name):
    pixels = rng.integers(60, size=(10, 12, 4), dtype=np.uint8)
    for alpha in (100, 0, rng.integers(20, 200, (10, 12))):
        pixels[..., 3] = alpha
        Image.fromarray(pixels).save(tmp_path / name)
        shown = Image.alpha_composite(Image.new("RGBA", (12, 10), "white"), Image.fromarray(pixels)).convert("RGB")
        np.testing.assert_allclose(cf.read_image(tmp_path / name), np.int16(shown), atol=1)


def test_the_type_says_what_is_opaque():
    for row in (np.uint16([0, 13107]), np.float32([0, 0.2]), np.int64([0, 51])):
        assert cf.as_image(np.dstack([0 * row, row]))[0, :, 0].tolist() == [255, 204]
    with pytest.raises(cf.InputError, match=r"alpha from 0 to 1, got 0 to 7\.5"):
        cf.as_image(np.dstack([*np.zeros((3, 10, 12)), SHAPE * 7.5]))


def test_a_clip_keeps_one_background():
    frames = [np.dstack([np.full_like(ALPHA, ink), ALPHA]) for ink in (180, 200)]
    assert [image[0, 0, 0] for image in cf.as_images(frames)] == [255, 255]


@pytest.mark.parametrize(("ink", "hidden"), [(0, 0), (0, 255), (255, 255), (255, 0)])
def test_an_edge_map_drawn_on_transparency(tmp_path, ink, hidden):
    Image.fromarray(np.dstack([np.where(SHAPE, ink, hidden).astype(np.uint8), ALPHA])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(cf.read_edges(tmp_path / "a.png"), SHAPE)
