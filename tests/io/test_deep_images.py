import cv2
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageOps

import crispflow as cf

pytestmark = pytest.mark.filterwarnings("error")

GREY = np.linspace(0, 255, 48).round().astype(np.uint8).reshape(6, 8)
RGB = np.dstack([GREY, 255 - GREY, GREY // 2])
TWELVE = GREY.astype(np.uint16) * 16


@pytest.fixture
def tiff(tmp_path):
    def tiff(values, **tags):
        try:
            tifffile.imwrite(tmp_path / "a.tif", values, **tags)
        except NotImplementedError:
            pytest.skip("this imagecodecs cannot write such a file")
        return tmp_path / "a.tif"

    return tiff


@pytest.mark.parametrize(
    ("values", "tags", "expected"),
    [
        (RGB.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (RGB.astype(np.uint16) * 257, {"byteorder": ">", "compression": "lzw", "predictor": True}, RGB),
        (RGB / 255, {"photometric": "rgb", "tile": (16, 16), "compression": "zstd", "bigtiff": True}, RGB),
        ((GREY / 255).astype(np.float16), {}, GREY),
        (GREY.astype(np.int16), {}, GREY),
        (np.rint(GREY * (4095 / 255)).astype(np.uint16), {"bitspersample": 12}, GREY),
        (255 - GREY, {"photometric": "miniswhite"}, GREY),
        (65535 - GREY.astype(np.uint16) * 257, {"photometric": "miniswhite"}, GREY),
        (GREY < 100, {"photometric": "miniswhite"}, 255 * (GREY >= 100)),
        (GREY, {"colormap": np.uint16([np.arange(256), 255 - np.arange(256), np.arange(256) // 2]) * 257}, RGB),
        (np.dstack([RGB, 255 * (GREY > 99)]).astype(np.uint8), {"extrasamples": ["unspecified"]}, RGB),
        (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
    ],
)
def test_a_tiff_is_read_as_its_tags_say(tiff, values, tags, expected):
    np.testing.assert_array_equal(cf.read_image(tiff(values, **tags)), np.atleast_3d(expected) * np.ones(3))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("1", name) for name in ("raw", "group3", "group4", "tiff_ccitt")),
        *(("RGB", name) for name in ("jpeg", "packbits", "tiff_lzw", "tiff_adobe_deflate")),
        *((mode, "tiff_lzw") for mode in ("P", "LA", "RGBA", "CMYK", "LAB")),
        ("YCbCr", "jpeg"),
        ("L", "jpeg"),
    ],
)
def test_a_tiff_agrees_with_pillow(tmp_path, photo, mode, compression):
    Image.fromarray(photo[:40, :50]).convert(mode).save(tmp_path / "a.tif", compression=compression)
    with Image.open(tmp_path / "a.tif") as picture:
        np.testing.assert_allclose(cf.read_image(tmp_path / "a.tif"), np.int16(picture.convert("RGB")), atol=2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_set_upright(tiff, orientation):
    picture = Image.fromarray(RGB)
    picture.getexif()[274] = orientation
    path = tiff(RGB, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(cf.read_image(path), ImageOps.exif_transpose(picture))


def test_a_picture_is_known_by_its_contents(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "png.tif", "PNG")
    tifffile.imwrite(tmp_path / "tiff.png", RGB / 255, photometric="rgb")
    assert all((cf.read_image(path) == RGB).all() for path in tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.pnm"])
@pytest.mark.parametrize("image", [GREY, RGB])
def test_twelve_bits_in_sixteen_look_like_their_eight_bit_twin(tmp_path, name, image):
    cv2.imwrite(tmp_path / name, np.atleast_3d(image)[..., ::-1].astype(np.uint16) * 16)
    with pytest.warns(UserWarning, match=f"{name}.*0 to 4080 are read as 12-bit.*--range"):
        np.testing.assert_allclose(cf.read_image(tmp_path / name), np.atleast_3d(image) * np.ones(3), atol=1)
    for bounds in ("auto", (0, 4080)):
        assert (cf.read_image(tmp_path / name, intensity_range=bounds) == np.atleast_3d(image)).all()


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_clip_has_one_depth_in_any_order_or_slice(tiff, bits):
    clip = np.stack([0 * GREY, GREY // 8, GREY, GREY // 2])
    deep = clip.astype(np.uint16) << bits - 8
    with pytest.warns(UserWarning, match=f"read as {bits}-bit"):
        for key in (np.s_[:], np.s_[::-1]):
            np.testing.assert_allclose(np.array(list(cf.as_images(deep[key])))[..., 0], clip[key], atol=1)
        np.testing.assert_allclose(cf.read_frames(tiff(deep, photometric="minisblack"))[1][..., 0], clip[1], atol=1)
    with pytest.raises(cf.InputError, match=r"as a list.*intensity_range"):
        list(cf.as_images(iter(deep)))


def test_a_dark_frame_of_a_sixteen_bit_clip_stays_dark():
    clip = np.stack([GREY // 16, GREY])
    np.testing.assert_array_equal(np.array(list(cf.as_images(clip * np.uint16(257))))[..., 0], clip)
    np.testing.assert_array_equal(np.array(list(cf.as_images(iter(clip[::-1] * np.uint16(257)))))[..., 0], clip[::-1])


def test_a_narrow_band_of_sixteen_bits_is_stretched():
    with pytest.warns(UserWarning, match="30000 to 34080 are stretched"):
        np.testing.assert_array_equal(cf.as_image(TWELVE + 30000)[..., 0], GREY)


@pytest.mark.parametrize("values", [TWELVE / 65535, GREY // 255])
def test_a_faint_array_warns(values):
    with pytest.warns(UserWarning, match=r"intensity.range"):
        cf.load_detector("sobel")(values)
    assert np.ptp(cf.as_image(values, intensity_range="auto")) == 255


@pytest.mark.parametrize("values", [GREY.astype(np.int16) * 8 - 1000, GREY * np.float32(3.5) + 20, GREY - 300.0])
def test_signed_and_float_files_are_stretched_but_such_arrays_are_refused(tiff, values):
    with pytest.warns(UserWarning, match=r"stretched.*--range"):
        np.testing.assert_array_equal(cf.read_image(tiff(values))[..., 0], GREY)
    with pytest.raises(cf.InputError, match=r"intensity.range"):
        cf.as_image(values)


def test_a_range_clips_and_is_checked():
    assert cf.as_image([[-5, 10, 12, 20, 99]], intensity_range=(10, 20))[0, :, 0].tolist() == [0, 0, 51, 255, 255]
    assert not cf.as_image([[7.0, 7.0]], intensity_range="auto").any()
    for bad in ("12", (1, 1), (0, np.nan), 4095, (1, 2, 3)):
        with pytest.raises(cf.InputError, match=r"intensity.range"):
            cf.as_image(GREY, intensity_range=bad)


def test_hot_and_missing_pixels_do_not_set_the_range(tiff):
    values = np.tile(TWELVE, (8, 8))
    values[0, 0] = 65535
    with pytest.warns(UserWarning, match="0 to 4080"):
        cf.as_image(values)
    np.testing.assert_array_equal(cf.as_image(values, intensity_range="auto")[-6:, -8:, 0], GREY)
    path = tiff(np.float32([[-9999, np.nan, 100, 120, 200]]), extratags=[(42113, "s", 0, "-9999")])
    with pytest.warns(UserWarning, match="no-data"):
        assert cf.read_image(path, intensity_range="auto")[0, :, 0].tolist() == [0, 0, 0, 51, 255]


def test_a_stack_is_frames_with_one_range(tiff):
    stack = np.float32([[[100, 120]], [[120, 140]], [[100, 200]]])
    expected, path = [[0, 51], [51, 102], [0, 255]], tiff(stack, photometric="minisblack")
    frames = cf.read_frames(path, intensity_range="auto")
    assert [frame[0, :, 0].tolist() for frame in frames] == expected and frames[1][0, :, 0].tolist() == [51, 102]
    assert [frame[0, :, 0].tolist() for frame in cf.as_images(stack, intensity_range="auto")] == expected
    with pytest.warns(UserWarning, match="stretched") as caught:
        assert [frame[0, :, 0].tolist() for frame in cf.read_frames(path)] == expected
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="first of its 3 pages"):
        cf.read_image(path, intensity_range="auto")


@pytest.mark.parametrize(
    "tags", [{}, {"imagej": True, "truncate": True, "metadata": {"axes": "TYX"}}, {"volumetric": True}]
)
def test_stacks_in_every_layout(tiff, tags):
    stack = np.stack([np.roll(GREY, shift, 1) for shift in range(5)])
    np.testing.assert_array_equal(np.array(list(cf.read_frames(tiff(stack, **tags))))[..., 0], stack)


def test_a_thumbnail_is_no_frame_and_nor_are_channels(tiff):
    tiff(GREY[::2, ::2], subfiletype=1)
    assert cf.read_image(tiff(GREY, append=True)).shape == (6, 8, 3)
    with pytest.raises(cf.InputError, match="TCYX"):
        cf.read_frames(tiff(np.tile(GREY, (3, 2, 1, 1)), imagej=True, metadata={"axes": "TCYX"}))[0]


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_cut_tiff_is_an_error(tiff, photo, compression):
    path = tiff(np.stack([photo] * 5), compression=compression)
    whole = path.read_bytes()
    for share in (0.1, 0.5):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(cf.InputError, match=r"a.tif.*truncated"):
            list(cf.read_frames(path))


def test_the_range_option(tmp_path, shifted, run, refused, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip("ab", shifted, strict=True):
        cf.write_image(f"{name}.png", frame[:48, :64])
        tifffile.imwrite(f"{name}.tif", frame[:48, :64].astype(np.int16) * 4 - 20, photometric="rgb")
    for command, words in (("edges", ["-20,1000"]), ("edges", ["-20", "1000"]), ("flow", ["-20,1000"])):
        stems = "a" if command == "edges" else "ab"
        assert run(command, *(f"{stem}.png" for stem in stems), "-o", "eight.npy", "-d", "sobel").code == 0
        deep = run(command, *(f"{stem}.tif" for stem in stems), "-o", "deep.npy", "-d", "sobel", "--range", *words)
        assert deep.code == 0 and (np.load("deep.npy") == np.load("eight.npy")).all()
    assert "--range" in refused("edges", "a.tif", "-o", "e.png", "--range", "9,1")


def test_unit_axes_are_dropped(tmp_path):
    flow = np.arange(30, dtype=np.float32).reshape(3, 5, 2)
    for stored in (flow[None], flow.transpose(2, 0, 1)[None], flow.transpose(2, 0, 1)[None, None]):
        np.save(tmp_path / "a.npy", stored)
        np.testing.assert_array_equal(cf.read_flow(tmp_path / "a.npy"), flow)
    for image in (RGB[None], RGB.transpose(2, 0, 1)[None], torch.tensor(RGB).permute(2, 0, 1)[None]):
        np.testing.assert_array_equal(cf.as_image(image), RGB)
    for image in (GREY[None, None], GREY[None, ..., None]):
        np.testing.assert_array_equal(cf.as_image(image)[..., 0], GREY)
    with pytest.raises(cf.InputError, match=r"\(2, 6, 8, 3\)"):
        cf.as_image(np.stack([RGB, RGB]))


def test_maps_and_labels_in_deep_tiffs(tiff):
    np.testing.assert_allclose(cf.read_edges(tiff(GREY / 255)), GREY / 255, atol=1e-6)
    for labels in (np.int8([[-1, 0, 5]]), np.int64([[0, 1, 70000]]), np.uint16([[0, 1, 300]])):
        assert cf.read_labels(tiff(labels)).tolist() == labels.tolist()
    with pytest.warns(UserWarning, match="first of its 5 pages"):
        cf.read_labels(tiff(np.ones((5, 6, 8), np.uint8)))


def test_every_detector_and_pipeline_takes_a_range(shifted, run, tiff, tmp_path):
    plain = [frame[:48, :64] for frame in shifted]
    deep, bounds = [frame.astype(np.int16) * 4 - 20 for frame in plain], {"intensity_range": (-20, 1000)}
    sobel = cf.load_detector("sobel")
    for detector in (sobel, cf.load_detector("ced-tiny"), cf.as_detector(lambda image: image[..., 0] // 4)):
        np.testing.assert_array_equal(detector(deep[0], **bounds), detector(plain[0]))
    flow, segment, propose = cf.FlowPipeline(sobel), cf.SegmentationPipeline(sobel), cf.ProposalPipeline(sobel)
    np.testing.assert_array_equal(flow(*deep, **bounds).flow, flow(*plain).flow)
    np.testing.assert_array_equal(next(flow.stream(deep, **bounds)).flow, next(flow.stream(plain)).flow)
    np.testing.assert_array_equal(propose(deep[0], **bounds).proposals.boxes, propose(plain[0]).proposals.boxes)
    np.testing.assert_array_equal(segment(deep[0], **bounds).labels, segment(plain[0]).labels)
    path = tiff(deep[0], photometric="rgb")
    assert run("segment", path, "-o", tmp_path / "a.npy", "-d", "sobel", "--range", "-20,1000").code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), segment(plain[0]).labels)
