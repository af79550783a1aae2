"""A picture is read as a viewer shows it, however its colours and rows are stored."""

import struct
import zlib
from fractions import Fraction

import av
import av.filter
import numpy as np
import pytest
import tifffile
from imagecodecs import avif_encode, cms_profile, png_encode
from PIL import Image, ImageCms

import crispflow as cf

pytestmark = pytest.mark.filterwarnings("error")

SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
WIDE = ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046))
P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
D65 = (0.3127, 0.3290)


def light(srgb, primaries=SRGB):
    """The linear light of 8-bit sRGB colours, in other primaries."""

    def to_xyz(chromaticities):
        *columns, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*chromaticities, D65))
        return np.transpose(columns) * np.linalg.solve(np.transpose(columns), white)

    linear = np.where(srgb <= 10, srgb / 255 / 12.92, ((srgb / 255 + 0.055) / 1.055) ** 2.4)
    return linear if primaries is SRGB else (linear @ np.linalg.solve(to_xyz(primaries), to_xyz(SRGB)).T).clip(0)


def profile(gamma, primaries=None):
    if primaries is None:
        return cms_profile("gray", whitepoint=D65, gamma=gamma)
    return cms_profile("rgb", whitepoint=D65, primaries=np.ravel(primaries).tolist(), gamma=gamma)


def film(path, frames, layout, codec="ffv1", options=None, **tags):
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, 25, options=options, height=frames[0].height, width=frames[0].width)
        for name, value in {"pix_fmt": layout, **tags}.items():
            setattr(video.codec_context, name, value)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = number, Fraction(1, 25)
            for name, value in tags.items():
                setattr(frame, name, value)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


@pytest.fixture
def colours(rng):
    return rng.integers(40, 216, (16, 24, 3), np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "alpha.png"])
def test_a_wide_profile_is_applied(tmp_path, colours, name):
    picture = Image.fromarray(np.rint(255 * light(colours, WIDE) ** (1 / 1.8)).astype(np.uint8))
    assert np.abs(np.int16(picture) - colours).mean() > 10
    picture.convert("RGBA" if "alpha" in name else "RGB").save(
        tmp_path / name, icc_profile=profile(1.8, WIDE), lossless=True
    )
    with Image.open(tmp_path / name) as opened:
        for read in (cf.read_image(tmp_path / name), cf.read_frames(tmp_path / name)[0], cf.as_image(opened)):
            assert np.abs(np.int16(read) - colours).mean() < 1


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_deep_linear_photograph_keeps_its_shadows(tmp_path, colours, dtype):
    white, shadows = 65535 if dtype == np.uint16 else 1, np.vstack([colours // 8, colours])
    for shown, primaries in ((shadows, WIDE), (shadows[..., 0], None)):
        stored = (white * light(shown, primaries or SRGB)).astype(dtype)
        kind = "rgb" if primaries else "minisblack"
        tifffile.imwrite(tmp_path / "a.tif", stored, photometric=kind, iccprofile=profile(1.0, primaries))
        np.testing.assert_allclose(cf.read_image(tmp_path / "a.tif"), np.atleast_3d(shown) * np.ones(3), atol=1)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_grey_profile_changes_a_picture_but_not_labels_or_edges(tmp_path, colours, name):
    stored = np.rint(255 * light(colours[..., 0]) ** (1 / 1.5)).astype(np.uint8)
    Image.fromarray(stored).save(tmp_path / name, icc_profile=profile(1.5))
    np.testing.assert_allclose(cf.read_image(tmp_path / name), colours[..., [0, 0, 0]], atol=2)
    np.testing.assert_array_equal(cf.read_labels(tmp_path / name), stored)
    Image.fromarray(stored // 3).save(tmp_path / name, icc_profile=profile(1.5))
    np.testing.assert_allclose(cf.read_edges(tmp_path / name), stored // 3 / 255, atol=1e-6)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_cmyk_profile_is_applied(tmp_path, name):
    # A press on which cyan prints as a grey of L* = 50, as a table of the 16 mixtures of full inks.
    ramp, corners = bytes(range(256)), 8 * b"\xff\x80\x80" + 7 * b"\x80\x80\x80" + b"\x00\x80\x80"
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + np.eye(3, dtype=">i4").dot(65536).astype(">i4").tobytes()
    table += 4 * ramp + corners + 3 * ramp
    header = struct.pack(">I4xI", 144 + len(table), 0x02100000) + b"prtrCMYKLab " + bytes(12) + b"acsp"
    press = header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / name, icc_profile=press)
    red, green, blue = cf.read_image(tmp_path / name)[0, 0].tolist()
    assert max(red, green, blue) - min(red, green, blue) < 3 and red == pytest.approx(119, abs=3)


def test_srgb_and_unusable_profiles_change_nothing(tmp_path, colours):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for stored in (srgb, b"damaged", profile(1.0, WIDE)[:200], profile(1.0)):
        Image.fromarray(colours).save(tmp_path / "a.png", icc_profile=stored)
        np.testing.assert_array_equal(cf.read_image(tmp_path / "a.png"), colours)


def pq(nits):
    power = (nits / 10000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(nits):
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-1 / 6)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


def tagged(path, signal, primaries, transfer):
    frame = av.VideoFrame.from_ndarray(np.rint(65535 * signal).astype(np.uint16), "gbrp16le")
    return cf.read_frames(film(path, [frame], "gbrp16le", color_primaries=primaries, color_trc=transfer))[0]


@pytest.mark.parametrize(("curve", "transfer"), [(pq, 16), (hlg, 18)])
def test_hdr_shows_the_scene_and_keeps_its_highlights_apart(tmp_path, colours, curve, transfer):
    np.testing.assert_allclose(
        tagged(tmp_path / "a.mkv", curve(203 * light(colours, WIDE)), 9, transfer), colours, atol=1
    )
    nits = np.array([203, 300, 500, 1000])[:, None, None] * np.ones((4, 4, 3))
    levels = tagged(tmp_path / "a.mkv", curve(nits), 9, transfer)[:, 0, 0].astype(int)
    assert levels[0] > 230 and (np.diff(levels) > 0).all()


def test_an_hdr_photograph_shows_the_scene(tmp_path, colours):
    signal, tag = pq(203 * light(colours, WIDE)), b"cICP" + bytes([9, 16, 0, 1])
    plain = png_encode(np.rint(65535 * signal).astype(np.uint16))
    (tmp_path / "a.png").write_bytes(plain[:33] + (4).to_bytes(4) + tag + zlib.crc32(tag).to_bytes(4) + plain[33:])
    np.testing.assert_allclose(cf.read_image(tmp_path / "a.png"), colours, atol=1)


def test_an_hdr_avif_shows_the_scene(tmp_path, colours):
    pytest.importorskip("imagecodecs", "2025.11.11", reason="earlier releases cannot write the tags")
    ten_bits = np.rint(1023 * pq(203 * light(colours, WIDE))).astype(np.uint16)
    (tmp_path / "a.avif").write_bytes(avif_encode(ten_bits, bitspersample=10, primaries=9, transfer=16))
    assert np.abs(np.int16(cf.read_image(tmp_path / "a.avif")) - colours).mean() < 3


@pytest.mark.parametrize(("primaries", "number"), [(WIDE, 9), (P3, 12)])
def test_a_wide_gamut_video_keeps_its_colours(tmp_path, colours, primaries, number):
    signal = 1.055 * light(colours, primaries) ** (1 / 2.4) - 0.055
    np.testing.assert_allclose(tagged(tmp_path / "a.mkv", signal, number, 13), colours, atol=1)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le", "yuv422p10le", "yuv444p12le", "yuva420p10le"])
@pytest.mark.parametrize("size", [(32, 48), (33, 47), (32, 49)])
def test_deep_video_has_its_colours_at_any_size(tmp_path, layout, size):
    for colour in ((200, 40, 90), (30, 36, 32)):
        pixels = np.full((*size, 3), colour, np.uint8)
        path = film(tmp_path / "a.mkv", [av.VideoFrame.from_ndarray(pixels, "rgb24")], layout)
        np.testing.assert_allclose(cf.read_frames(path)[0], pixels, atol=3)


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [("a.webm", "libvpx-vp9", "yuva420p"), ("a.mov", "prores_ks", "yuva444p10le"), ("a.mov", "qtrle", "argb")],
)
def test_a_cut_out_video_hides_what_is_under_its_alpha(tmp_path, name, codec, layout):
    pixels = np.full((2, 32, 48, 4), (20, 160, 40, 0), np.uint8)
    pixels[1, :, 32:] = 150, 30, 30, 255
    path = film(tmp_path / name, [av.VideoFrame.from_ndarray(each, "rgba") for each in pixels], layout, codec)
    clear, cut_out = cf.read_frames(path)
    assert clear.min() > 250 and cut_out[:, :24].min() > 250
    np.testing.assert_allclose(cut_out[16, 42], (150, 30, 30), atol=8)


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_an_interlaced_frame_shows_its_first_field_and_keeps_still_detail(tmp_path, rng, order):
    moments = np.tile(rng.integers(40, 216, (64, 96, 1), np.uint8), (12, 1, 1, 3))
    for number, moment in enumerate(moments):
        moment[:32] = 255 * (np.arange(96) < 8 + 6 * number)[:, None]
    is_first = (np.arange(64) % 2 == (order == "bff"))[:, None, None]
    woven = [av.VideoFrame.from_ndarray(each, "rgb24") for each in np.where(is_first, moments[::2], moments[1::2])]
    options = {"flags": "+ildct+ilme", "qmax": "2"}
    graph = av.filter.Graph()
    source = graph.add_buffer(width=96, height=64, format="rgb24", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    flagged = [graph.vpush(frame) or graph.vpull() for frame in woven]
    frames = cf.read_frames(film(tmp_path / "a.ts", flagged, "yuv422p", "mpeg2video", options))
    error = np.abs(np.array(list(frames), int) - moments[::2])[..., 1]
    still = moments[0, 39:].astype(int)
    from_one_field = np.abs((still[:-2] + still[2:]) / 2 - still[1:-1]).mean() / 2
    assert error[:, :26].max() < 10 and error[1:-1, 40:].mean() < from_one_field / 2
    np.testing.assert_array_equal(frames[3], list(frames)[3])
