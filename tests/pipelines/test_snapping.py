from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import crispflow as cf
from crispflow.ops.outlines import disc
from crispflow.training.examples.rough_masks import roughened


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.fixture(scope="module")
def segment(ced):
    return cf.SegmentationPipeline(ced)


SPOILERS = {
    "grown": lambda mask: cv2.dilate(np.uint8(mask), disc(3)) > 0,
    "shrunk": lambda mask: cv2.erode(np.uint8(mask), disc(3)) > 0,
    "shifted": lambda mask: np.roll(mask, (2, 3), (0, 1)),
    "soft": lambda mask: cv2.GaussianBlur(np.roll(mask, 3, 1).astype(np.float32), (0, 0), 2),
}


@pytest.mark.parametrize("preset", ["default", "open"])
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_rough_mask_snaps_and_then_stays(ced, toy, spoil, preset):
    (image, mask), segment = toy, cf.SegmentationPipeline.from_preset(preset, ced)
    once = segment(image, coarse=spoil(mask)).labels > 0
    assert iou(spoil(mask) > 0.5, mask) < 0.9 and iou(once, mask) > 0.97
    assert np.array_equal(segment(image, coarse=once).labels > 0, once)


def test_a_true_mask_keeps_its_thin_part(segment, toy):
    image, mask = (each.copy() for each in toy)
    image[47:49, 88:118], mask[47:49, 88:118] = (230, 80, 30), True
    assert np.array_equal(segment(image, coarse=mask).labels > 0, mask)


def test_an_outline_stays_where_the_image_shows_nothing(segment, toy):
    image = np.hstack(
        [np.where(toy[1][..., None], np.uint8([200, 30, 40]), np.uint8(150)), np.full((96, 90, 3), 150, np.uint8)]
    )
    rough = np.pad(SPOILERS["grown"](toy[1]), ((0, 0), (0, 90)))
    rough[30:60, 150:190] = True
    found = segment(image, coarse=rough).labels > 0
    assert iou(found[:, :120], toy[1]) > 0.97 and np.array_equal(found[:, 120:], rough[:, 120:])


def test_many_objects_snap_as_one_does_whatever_their_numbers(segment, toy, rng):
    image, mask = np.tile(toy[0], (3, 4, 1)), np.tile(toy[1], (3, 4))
    numbers = np.kron(rng.permutation(12).reshape(3, 4) + 5, np.ones(toy[1].shape, int))
    found = segment(image, coarse=numbers * SPOILERS["grown"](mask)).labels
    assert all(iou(found == number, mask & (numbers == number)) > 0.97 for number in range(5, 17))


def test_snap_lets_masks_overlap_and_loses_none(segment, toy):
    image, mask = toy
    speck = np.zeros_like(mask)
    speck[5, 5] = True
    first, second, empty, kept = segment.snap(
        image, [SPOILERS["grown"](mask), SPOILERS["shrunk"](mask), 0 * mask > 0, speck]
    )
    assert min(iou(first, mask), iou(second, mask)) > 0.97 and not empty.any() and kept[5, 5]


def test_roughening_keeps_an_object_near_its_place(toy):
    overlaps = [iou(roughened(toy[1], np.random.default_rng(seed)), toy[1]) for seed in range(60)]
    assert min(overlaps) > 0.4 and 0.75 < np.median(overlaps) < 0.95 and max(overlaps) == 1


def framed(mask, framing):
    """The 120x96 mask in a square of 60."""
    if framing == "stretched":
        return cv2.resize(np.float32(mask), (60, 60), interpolation=cv2.INTER_AREA)
    small, top = cv2.resize(np.float32(mask), (60, 48), interpolation=cv2.INTER_AREA), 6 * (framing == "letterboxed")
    return np.pad(small, ((top, 12 - top), (0, 0)))


@pytest.mark.parametrize("framing", ["stretched", "letterboxed", "padded"])
def test_another_aspect_needs_its_framing(segment, toy, framing):
    image, mask = toy
    with pytest.raises(cf.InputError, match=r"60x60 but the image is 120x96.*framing="):
        segment(image, coarse=framed(mask, framing))
    for coarse in (framed(mask, framing), framed(mask, framing) > 0.5):
        assert iou(segment(image, coarse=coarse, framing=framing).labels > 0, mask) > 0.96


def test_rounding_to_cells_is_no_other_aspect(toy):
    for shape in ((6, 8), (6, 7), (7, 9), (3, 4), (1, 1)):
        assert cf.SegmentationPipeline(None)(toy[0], edges=0 * toy[1], coarse=np.ones(shape, bool)).labels.all()


def test_other_libraries_results_go_in_as_they_come(segment, toy):
    (image, mask), box = toy, np.float32([[31, 19, 89, 77]])
    rough, boxes = SPOILERS["grown"](mask), SimpleNamespace(xyxy=box)
    results = [
        SimpleNamespace(orig_shape=(96, 120), masks=SimpleNamespace(data=np.rint(framed(mask, "letterboxed"))[None])),
        [SimpleNamespace(orig_shape=(96, 120), masks=None, boxes=boxes)],
        SimpleNamespace(xyxy=box, mask=rough[None]),
        SimpleNamespace(xyxy=box, mask=None),
        {"segmentation": np.float32(rough[None]), "segments_info": [{"id": 0}]},
        {"segmentation": np.int32(rough), "segments_info": [{"id": 1}]},
        SimpleNamespace(logits=np.float32([-4, 4])[None, :, None, None] * (2 * framed(mask, "padded")[:48] - 1)),
    ]
    for result in results:
        assert iou(segment(image, coarse=result).labels == 1, mask) > 0.93
    assert not segment(image, instances=SimpleNamespace(xyxy=box[:0], mask=None)).labels.any()
    with pytest.raises(cf.InputError, match="post_process"):
        segment(image, coarse=SimpleNamespace(masks_queries_logits=None))


def test_the_real_classes_of_supervision_and_transformers(segment, toy):
    supervision, torch = pytest.importorskip("supervision"), pytest.importorskip("torch")
    outputs = pytest.importorskip("transformers.modeling_outputs")
    image, mask = toy
    detections = supervision.Detections(np.float32([[28, 16, 92, 80]]), SPOILERS["grown"](mask)[None])
    logits = torch.tensor(np.float32([-4, 4])[None, :, None, None] * (2 * framed(mask, "stretched") - 1))
    assert iou(segment(image, instances=detections).masks[0], mask) > 0.97
    found = segment(image, coarse=outputs.SemanticSegmenterOutput(logits=logits), framing="stretched")
    assert iou(found.labels == 1, mask) > 0.96
