"""Borders, large images, the detail dial and int8."""

import itertools
import pickle
import shutil

import cv2
import numpy as np
import pytest
import torch
from skimage import data as samples

import crispflow as cf
from crispflow.edges import int8_layers
from crispflow.edges.nets.base import EdgeNetwork
from crispflow.edges.registry import DETECTORS
from crispflow.edges.tiling import run_tiled

needs_int8 = pytest.mark.skipif(not int8_layers.is_available(), reason="needs oneDNN's int8 convolutions")


@pytest.fixture(scope="module", params=["ced", "ced-tiny", "hed", "ced-large", "casenet"])
def learned(request):
    if request.param in ("ced-large", "casenet"):
        request.getfixturevalue("dinov2")
    return cf.load_detector(request.param, device="cpu", precision="fp32")


COLOURS = {"black": (0, 0, 0), "white": (254, 254, 254), "pink": (254, 0, 128)}
KNOWN_FAULTS = {
    ("ced-tiny", "white", (193, 225)): "up to 0.053, at a few pixels near the bottom",
    ("casenet", "black", (64, 32)): "up to 0.26 towards a corner, where it sees an object",
}


def nearly_flat(shape, colour):
    """One grey level of noise keeps the mask of flat areas from hiding what the network draws."""
    return (COLOURS[colour] + np.random.default_rng(0).integers(0, 2, (*shape, 3))).astype(np.uint8)


@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize("shape", [(45, 71), (64, 32), (1, 2), (193, 225)])
def test_a_nearly_flat_image_has_no_edges(request, learned, shape, colour):
    if fault := KNOWN_FAULTS.get((learned.card["name"], colour, shape)):
        request.applymarker(pytest.mark.xfail(reason=fault, strict=True))
    assert 0 < learned(nearly_flat(shape, colour)).strength.max() < 0.05


@pytest.mark.parametrize("options", [{}, {"detail": 1}, {"scales": (0.5, 1), "mirror": True}])
def test_tiles_leave_no_seam_in_a_nearly_flat_image(options):
    detector, image = cf.load_detector("ced-tiny", precision="fp32", **options), nearly_flat((231, 345), "black")
    whole = detector(image).strength
    detector.tile = 200
    tiled = detector(image).strength
    assert 0 < tiled.max() < 0.05 and np.abs(tiled - whole).max() < whole.max() / 3


def test_tiles_give_a_local_filter_exactly_and_fade_into_each_other():
    images, blur = torch.rand(2, 3, 300, 421), torch.nn.AvgPool2d((1, 65), 1, (0, 32))
    torch.testing.assert_close(run_tiled(blur, images, 256), blur(images))
    torch.testing.assert_close(run_tiled(lambda tile: blur(tile.mT).mT, images, 256), blur(images.mT).mT)
    levels = itertools.cycle([0, 1, 1])
    blended = run_tiled(lambda tile: torch.full_like(tile, next(levels)), images[:1], 256)
    assert blended.max() - blended.min() > 0.99 and max(blended.diff(dim=axis).abs().max() for axis in (2, 3)) < 0.03


@pytest.mark.parametrize("channel", range(3))
def test_the_mask_of_flat_areas_keeps_the_blocks_round_any_change(channel):
    images, expected = torch.full((1, 3, 45, 71), 0.5), torch.zeros(1, 1, 45, 71)
    assert not EdgeNetwork().without_flat_areas(expected + 1, images).any()
    images[0, channel, 20, 70] += 1 / 255
    expected[..., 8:32, 56:] = 1
    assert torch.equal(EdgeNetwork().without_flat_areas(torch.ones_like(expected), images), expected)


def test_a_detector_masks_flat_areas(learned):
    assert not learned(np.full((20, 30, 3), 255, np.uint8)).strength.any()


@pytest.mark.parametrize("name", ["ced", "ced-tiny", "hed"])
def test_texture_and_cropping_draw_no_line_along_the_border(name):
    detector, gravel = cf.load_detector(name), samples.gravel()[:128, :160]
    whole = detector(gravel).strength
    for strength in (whole, detector(gravel[:-1, :-1]).strength):
        sides = (strength[:4], strength[-4:], strength.T[:4], strength.T[-4:])
        assert max(side.mean(axis=1).max() for side in sides) < whole[8:-8, 8:-8].mean() + 0.06


@pytest.fixture(scope="module")
def large_disc():
    """A disc on fine texture, and each pixel corner's distance from its rim."""
    y, x = np.indices((600, 801))
    cover = (200.5 - np.hypot(x - 410.3, y - 290.6)).clip(0, 1)[..., None]
    grain = np.random.default_rng(0).integers(0, 25, (600, 801, 1))
    return ([40, 60, 90] + cover * [160, 120, -30] + grain).astype(np.uint8), np.hypot(x - 409.8, y - 290.1) - 200


@pytest.mark.parametrize("name", ["ced", "hed", "sobel", "ced-tiny+sobel"])
def test_max_size_draws_thin_lines_on_the_true_contour(large_disc, name):
    image, distance = large_disc
    strength = cf.load_detector(name, max_size=130)(image).strength
    lines = strength > strength.max() / 2
    assert np.abs(distance[lines]).max() < 2 and 1 < lines.sum() / (2 * np.pi * 200) < 3
    assert abs(np.average(distance[lines], weights=strength[lines])) < 0.2


def test_a_max_size_above_the_image_changes_nothing(ced, photo):
    bounded = cf.load_detector("ced", device="cpu", precision="fp32", max_size=256)
    assert np.array_equal(bounded(photo).strength, ced(photo).strength)
    assert bounded.identity == ced.identity | {"max_size": 256} and bounded.card == ced.card


def test_max_size_and_detail_survive_pickling_and_batches(photo):
    detector = cf.load_detector("ced-tiny", max_size=100, detail=0.9)
    expected = detector(photo).strength
    assert np.array_equal(pickle.loads(pickle.dumps(detector))(photo).strength, expected)
    assert np.array_equal(detector.batch(torch.tensor(photo).permute(2, 0, 1)[None] / 255)[0, 0], expected)
    assert detector(photo[:1]).shape == (1, 256)


def test_max_size_keeps_the_classes(dinov2, photo):
    edges = cf.load_detector("casenet:car,person", max_size=128)(photo)
    assert edges.classes.shape == (2, 256, 256) and edges.class_scores.shape == (3, 256, 256)
    assert edges.classes[1].max() > 0.5 > edges.classes[0].max()


@pytest.mark.parametrize("name", ["ced", "ced-tiny"])
def test_detail_draws_more_as_it_rises_and_is_neutral_at_a_half(name, photo):
    maps = [cf.load_detector(name, detail=detail)(photo) for detail in (0, 0.25, 0.5, 0.75, 1)]
    lengths = [np.count_nonzero(np.asarray(cf.nms(edges)) > 0.3) for edges in maps]
    assert (np.diff(lengths) > 0).all() and lengths[-1] > 1.5 * lengths[0]
    assert np.array_equal(maps[2].strength, cf.load_detector(name)(photo).strength)


@pytest.mark.parametrize("name", ["ced", "ced-tiny"])
def test_the_finest_detail_finds_close_bars_and_leaves_out_noise(name, rng):
    grey = np.full((96, 192), 120.0)
    grey[16:80, 16:80] += 50 * (np.arange(64) // 4 % 2)
    image = np.rint(cv2.GaussianBlur(grey, (0, 0), 0.6)[..., None] + rng.normal(0, 5, (96, 192, 3))).astype(np.uint8)
    strength = cf.load_detector(name, detail=1)(image).strength
    assert strength[24:72, 19:79:4].mean() > 0.6 and strength[24:72, 21:79:4].mean() < 0.2
    assert len(cf.contours(strength[:, 100:], high=0.15)) == 0 and strength[:, 100:].max() < 0.15


def test_the_finest_detail_beats_sobel_where_every_edge_is_marked(data):
    files = sorted((data / "UDED/imgs").iterdir())[:5]
    images = [cf.read_image(file) for file in files]
    truths = [[cf.read_edges(data / "UDED/gt" / file.name).strength > 0.5] for file in files]
    fine, plain = (
        cf.eval.boundaries(list(map(detector, images)), truths, thresholds=19).ods
        for detector in (cf.load_detector("ced", detail=1), cf.load_detector("sobel"))
    )
    assert fine > plain


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("ced", {"max_size": 31}, "max_size of 32"),
        ("sobel", {"max_size": 100.5}, "max_size of 32"),
        ("ced", {"detail": 1.01}, "from 0 to 1"),
        ("ced", {"detail": float("nan")}, "from 0 to 1"),
        ("hed", {"detail": 0.5}, "no detail dial"),
        ("ced+sobel", {"detail": 0}, "'sobel' has no detail dial"),
        ("hed", {"precision": "int8"}, "int8 is for a CED"),
    ],
)
def test_bad_options_are_named(name, options, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.load_detector(name, **options)


@needs_int8
@pytest.mark.parametrize(("name", "detail"), [("ced", None), ("ced", 1), ("ced-tiny", None), ("ced-tiny", 0)])
def test_int8_is_close_to_fp32(name, detail, photo):
    exact, quick = (cf.load_detector(name, device="cpu", precision=each, detail=detail) for each in ("fp32", "int8"))
    assert (exact.identity["precision"], quick.identity["precision"]) == ("fp32", "int8")
    assert 0 < np.abs(quick(photo).strength - exact(photo).strength).mean() < 0.01


@needs_int8
def test_auto_takes_int8_only_for_bundled_weights_on_a_cpu_with_no_bf16(monkeypatch, tmp_path):
    monkeypatch.setattr("crispflow.backbones.devices._has_bf16", lambda device: False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    own = shutil.copy(DETECTORS["ced-tiny"].source, tmp_path)
    assert cf.load_detector("ced-tiny", device="cpu").precision == "int8"
    assert cf.load_detector(weights=own, device="cpu").precision == "fp32"
    monkeypatch.setattr(int8_layers, "is_available", lambda: False)
    assert cf.load_detector("ced-tiny", device="cpu").precision == "fp32"


def test_int8_pooling_equals_torchs():
    features = torch.randint(256, (2, 3, 7, 10), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    assert torch.equal(int8_layers.max_pool(features).float(), torch.max_pool2d(features.float(), 3, 2, 1))
