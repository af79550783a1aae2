from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt
from scipy.special import softmax

import crispflow as cf
from crispflow.pipelines.segmentation import LearnedRefiner, RegionVoter
from crispflow.pipelines.segmentation.coarse import Coarse
from crispflow.pipelines.segmentation.refining.outline_windows import outline_windows
from crispflow.pipelines.segmentation.refining.own_resolution import at_own_resolution
from crispflow.pipelines.segmentation.refining.refiner_inputs import CellAxis
from crispflow.pipelines.segmentation.refining.specks import without_specks


@pytest.fixture(scope="module")
def segment(ced):
    return cf.SegmentationPipeline(ced)


@pytest.fixture(scope="module")
def street():
    """Sky over a road, a pole of 3 px that wins no cell of 8, and a small sign: the picture and its labels."""
    y, x = np.indices((96, 160))
    labels = np.where(y + x / 7 > 70, 1, 0)
    labels[8:56, 66:69], labels[np.hypot(x - 115, y - 27) < 6.5] = 2, 3
    colours = np.array([[170, 200, 235], [110, 105, 100], [40, 45, 40], [200, 30, 30]])[labels]
    return (colours + np.random.default_rng(0).integers(0, 10, colours.shape)).astype(np.uint8), labels


def shares(labels, stride):
    planes = np.float32(labels == np.arange(labels.max() + 1)[:, None, None])
    return planes.reshape(len(planes), -1, stride, labels.shape[1] // stride, stride).mean(axis=(2, 4))


def enlarged(planes, shape):
    return np.argmax([cv2.resize(np.float32(plane), shape[1::-1]) for plane in planes], axis=0)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_pole_that_wins_no_cell_is_found(segment, street):
    image, truth = street
    assert 2 not in enlarged(shares(truth, 8), truth.shape)
    labels = segment(image, coarse=shares(truth, 8)).labels
    assert min(iou(labels == label, truth == label) for label in range(4)) > 0.8


def test_true_labels_stay(segment, street):
    labels = segment(street[0], coarse=street[1]).labels
    assert min(iou(labels == label, street[1] == label) for label in range(4)) > 0.97


@pytest.mark.parametrize(("preset", "tolerance"), [("default", 2.1), ("voting", 0.1), ("propagation", 0.1)])
def test_the_edges_drive_it(preset, tolerance):
    """On a blank picture, only the map says where in its cell the outline lies.

    The scores alone put it at 57. The hand-made stages go to the line. The learned one stops up to 2 px short of it.
    """
    image, coarse = np.full((64, 96, 3), 128, np.uint8), np.tile([0, 0, 0.1, 0.45, 0.9, 1], (4, 1))
    places = []
    for column in (50, 53, 57, 60, 63, 66):
        edges = np.zeros((64, 96), np.float32)
        edges[:, column - 1] = 1
        labels = cf.SegmentationPipeline.from_preset(preset, None)(image, edges=edges, coarse=coarse).labels
        places.append((labels == 0).sum(axis=1).mean())
        assert abs(places[-1] - column) < tolerance
    assert (np.diff(places) > 0.5).all()


def test_scores_are_probabilities_whose_best_is_the_label(segment, street):
    planes = np.insert(shares(street[1], 8), 1, 0, axis=0)
    for pipeline in (segment, replace(segment, max_size=80), replace(segment, refine=RegionVoter())):
        found = pipeline(street[0], coarse=planes)
        assert found.scores.shape == (5, 96, 160) and found.scores.dtype == np.float32 and not found.scores[1].any()
        np.testing.assert_allclose(found.scores.sum(axis=0), 1, atol=1e-5)
        assert (found.scores.argmax(axis=0) == found.labels).all() and found.scores.min() >= 0
    found = segment(street[0], coarse=9 * street[1][::4, ::4] + 2)
    assert found.classes.tolist() == [2, 11, 20, 29] and (found.classes[found.scores.argmax(0)] == found.labels).all()
    assert segment(street[0], regions=2).scores is None


@pytest.mark.parametrize("max_size", [None, 64])
@pytest.mark.parametrize("reach", [0, 2])
def test_reach_confines_the_changes(segment, toy, reach, max_size):
    coarse = toy[1][6::12, 6::12]
    before = enlarged([~coarse, coarse], toy[1].shape)
    distance = np.maximum(distance_transform_edt(before), distance_transform_edt(1 - before))
    pipeline = replace(segment, max_size=max_size)
    free, confined = (pipeline(toy[0], coarse=coarse, reach=each).labels != before for each in (None, reach))
    assert distance[free].max() > 2 >= reach >= distance[confined].max(initial=0) and confined.any() == (reach > 0)


def test_instances_stay_apart_and_the_smaller_lies_in_front(segment, toy):
    image, mask = toy
    right = mask & (np.arange(120) >= 60)
    stack = np.stack([right, mask])[:, 2::4, 2::4]
    for given in (stack, 255 * np.uint8(stack), 255 * np.int32(stack), 12.0 * stack[:, None] - 6):
        found = segment(image, instances=given)
        assert iou(found.masks[0], right) > 0.9 and iou(found.masks[1], mask & ~right) > 0.9
        assert (found.labels == found.masks[0] + 2 * found.masks[1]).all()
    with pytest.raises(cf.InputError, match="pass them as instances="):
        segment(image, coarse=stack)
    assert segment(image, instances=np.zeros((0, 96, 120))).masks.shape == (0, 96, 120)


def test_one_hot_labels_with_a_void_are_classes_not_instances(street):
    planes = shares(street[1], 8)
    planes[:, -2:] = 0
    rough = Coarse.of(planes, (96, 160))
    assert rough.classes.tolist() == [0, 1, 2, 3] and (rough.plane(1)[-1] > 0.5).all()


def test_probabilities_that_resizing_took_outside_their_range_are_no_logits(toy):
    ringing = cv2.resize(np.float32(toy[1][::8, ::8]), (60, 48), interpolation=cv2.INTER_CUBIC)
    assert ringing.min() < -0.05
    for given in (ringing, np.stack([1 - ringing, ringing])):
        np.testing.assert_allclose(Coarse.of(given, (96, 120)).plane(1), ringing.clip(0, 1), atol=1e-5)


@pytest.mark.parametrize("preset", ["default", "propagation", "voting"])
def test_one_class_or_no_edges_give_the_enlarged_input(street, preset):
    pipeline, (image, truth) = cf.SegmentationPipeline.from_preset(preset, None), street
    planes = shares(truth, 8) * np.float32([1, 1.01, 1, 1])[:, None, None]
    planes /= planes.sum(axis=0)
    assert (pipeline(image, edges=np.zeros((96, 160)), coarse=planes).labels == enlarged(planes, truth.shape)).all()
    assert (pipeline(image, edges=np.float32(truth == 2), coarse=np.full((3, 5), 7)).labels == 7).all()


def test_a_fine_mask_keeps_its_detail_where_a_smaller_size_is_worked_on(segment, street):
    truth = street[1].copy()
    truth[5:60:6, 20] = 1
    labels = replace(segment, max_size=64)(street[0], coarse=truth).labels
    assert (labels[5:60:6, 20] == 1).all() and (labels == truth).mean() > 0.99


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"coarse": np.full((2, 8, 10), np.nan)}, "NaN"),
        ({"coarse": np.where(np.eye(8), np.nan, 0.3)}, "NaN"),
        ({"instances": np.full((2, 8, 10), np.inf)}, "infinite"),
        ({"coarse": np.zeros((2, 3, 8, 10))}, "batch"),
        ({"coarse": np.zeros(5)}, r"\(5,\)"),
        ({"instances": np.zeros((8, 10))}, r"\(N, h, w\)"),
        ({"coarse": np.eye(8), "reach": -1}, "reach of 0 or more"),
        ({"coarse": np.eye(8), "reach": np.nan}, "reach of 0 or more"),
        ({"reach": 3}, "needs a coarse"),
    ],
)
def test_bad_input_is_named(segment, toy, given, message):
    with pytest.raises(cf.InputError, match=message):
        segment(toy[0], **given)


def test_other_weights_are_refused():
    with pytest.raises(cf.InputError, match="expected a mask refiner"):
        _ = LearnedRefiner(cf.SegmentationPipeline(None).pick.weights).model


def test_a_batch_of_logits_gives_each_images_labels(segment, street):
    pixels = torch.from_numpy(street[0]).permute(2, 0, 1)
    logits = torch.from_numpy(shares(street[1], 8) + 1e-3).log()
    images, logits = torch.stack([pixels, pixels.flip(2)]), torch.stack([logits, logits.flip(2)])
    labels = segment.batch(images / 255, logits.requires_grad_())
    assert labels.dtype == torch.int64 and labels.shape == (2, 96, 160)
    assert (labels[1].numpy() == segment(street[0][:, ::-1], coarse=logits[1]).labels).all()
    with pytest.raises(cf.InputError, match=r"\(2, 3, 96, 160\).*\(1, 4, 12, 20\)"):
        segment.batch(images, logits[:1])


def test_cells_meet_pixels_as_resizing_has_them(rng):
    cells, axis = rng.random((7, 1), np.float32), CellAxis.of(slice(8, 40), 30, 7)
    np.testing.assert_allclose((axis.bilinear @ cells[axis.cells])[:22], cv2.resize(cells, (1, 30))[8:], atol=1e-5)
    pixels = rng.random((30, 1), np.float32)
    whole = CellAxis.of(slice(0, 30), 30, 7)
    np.testing.assert_allclose(
        whole.average @ pixels, cv2.resize(pixels, (1, 7), interpolation=cv2.INTER_AREA), atol=1e-5
    )


def test_windows_cover_the_outlines_once_and_little_else():
    plane = np.zeros((125, 250), np.float32)
    plane[5:9, 10:14] = plane[100:, 30:] = 1
    covered = np.zeros((1000, 2000), int)
    for part, window in outline_windows(plane, covered.shape):
        covered[part] += 1
        assert all(
            w.start <= p.start and p.stop <= w.stop and (w.stop - w.start) % 16 == 0
            for p, w in zip(part, window, strict=True)
        )
    blurred = cv2.resize(plane, (2000, 1000))
    assert covered.max() == 1 and covered[(blurred > 0) & (blurred < 1)].all() and covered.mean() < 0.15


def test_no_class_of_a_real_street_loses(segment, data):
    item = cf.datasets.cityscapes(data / "cityscapes", "train")[0]
    image, labels = item.image()[256:640:2, 896:1920:2], item.labels()[256:640:2, 896:1920:2]
    values, truth = np.unique(labels, return_inverse=True)
    truth, known = truth.reshape(labels.shape), labels != 255
    before, after = enlarged(shares(truth, 8), truth.shape), segment(image, coarse=shares(truth, 8)).labels
    gains = [
        iou((after == k) & known, truth == k) - iou((before == k) & known, truth == k) for k in range(len(values) - 1)
    ]
    assert min(gains) > -0.02 and np.mean(gains) > 0.05


@pytest.mark.parametrize(
    ("confidence", "edge", "is_kept"), [(0.6, 0, False), (0.6, 1, True), (0.99, 0, True)], ids=["noise", "edge", "sure"]
)
def test_a_speck_stays_only_if_an_edge_or_the_input_supports_it(confidence, edge, is_kept):
    winners = np.zeros((8, 8), np.int32)
    winners[3, 3] = 7
    labels, strength = np.kron(winners, np.ones((8, 8), np.int32)), np.zeros((64, 64), np.float32)
    strength[60], strength[23:32, 23:32] = 1, edge
    found = without_specks(labels, np.ones(labels.shape), strength, winners, np.where(winners, confidence, 0.9))
    np.testing.assert_array_equal(found, labels * is_kept)


def interpolated(planes, shape, mode="bilinear"):
    return torch.nn.functional.interpolate(torch.tensor(planes)[None], shape, mode=mode)[0].numpy()


@pytest.mark.parametrize("form", ["logits", "softmax of logits", "probabilities", "one logit"])
def test_scores_that_were_enlarged_are_recovered(rng, form):
    logits = np.float32(rng.normal(0, 2, (1 if form == "one logit" else 3, 13, 17)))
    given = interpolated(softmax(logits, axis=0) if form == "probabilities" else logits, (101, 130))
    given = softmax(given, axis=0) if form == "softmax of logits" else given
    found = at_own_resolution(Coarse.of(given, (101, 130)))
    np.testing.assert_allclose(found.planes, Coarse.of(logits, (101, 130)).planes, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_labels_that_were_enlarged_are_recovered(rng, mode):
    labels = rng.integers(0, 3, (13, 17), np.uint8)
    found = at_own_resolution(Coarse.of(interpolated(labels[None], (101, 130), mode)[0], (101, 130)))
    assert np.array_equal(found.planes, labels)


def test_nothing_else_is_shrunk(street, rng):
    rectangle = np.pad(np.ones((32, 32), np.float32), 32)
    blurred = cv2.GaussianBlur(np.float32(street[1] > 0), (0, 0), 3)
    noise = rng.normal(0, 2, (3, 96, 96))
    for given in (street[1], shares(street[1], 1), rectangle, np.stack([rectangle, 1 - rectangle]), blurred, noise):
        coarse = Coarse.of(given, given.shape[-2:])
        assert at_own_resolution(coarse) is coarse


@pytest.mark.parametrize("reach", [None, 8])
def test_enlarged_or_smoothed_scores_give_the_same_labels(segment, street, reach):
    image, exact = street[0], shares(street[1], 8)
    expected = segment(image, coarse=exact, reach=reach).labels
    for given in (interpolated(exact, street[1].shape), 0.96 * exact + 0.01):
        assert (segment(image, coarse=given, reach=reach).labels != expected).sum() < 5


def test_a_street_gains_from_unsure_logits_of_large_cells(segment, data):
    item = cf.datasets.cityscapes(data / "cityscapes", "train")[0]
    image = cv2.resize(item.image(), (1024, 512), interpolation=cv2.INTER_AREA)
    truth = item.annotation().classes[::2, ::2]
    truth = np.unique(truth, return_inverse=True)[1].reshape(truth.shape)
    logits = 8 * shares(truth, 16) - 1
    before, after = (
        np.mean([iou(labels == label, truth == label) for label in np.unique(truth)])
        for labels in (enlarged(softmax(logits, axis=0), truth.shape), segment(image, coarse=logits).labels)
    )
    assert after > before


@pytest.mark.parametrize("as_logits", [False, True])
def test_an_object_of_one_cell_is_not_worn_away(segment, street, as_logits):
    image, truth = street
    cells = shares(truth, 16).argmax(axis=0)
    cells[1, 1] = 3
    coarse = 8 * np.float32(cells == np.arange(4)[:, None, None]) - 4 if as_logits else cells
    given, refined = (segment(image, coarse=coarse, reach=reach).labels[:40, :40] == 3 for reach in (0, None))
    assert given.sum() > 100 and refined[given].all()


def test_the_refiner_gets_the_ranks_that_it_learned_from(street, ced):
    image, truth = street
    strength = ced(image).strength
    usual, cubed = (LearnedRefiner()(image, edges)(shares(truth, 8)) for edges in (strength, strength**3))
    assert np.abs(usual - cubed).max() < 0.1


def test_specks_are_judged_by_the_ranks_of_edges_too(photo, ced, rng):
    logits, strength = rng.normal(0, 2, (3, 16, 16)), ced(photo).strength
    usual, raised = (cf.SegmentationPipeline(None)(photo, coarse=logits, edges=strength**power) for power in (1, 0.5))
    assert (usual.labels == raised.labels).mean() > 0.995
