import numpy as np
import pytest
import torch

import crispflow as cf
from crispflow.pipelines import scales
from crispflow.pipelines.hierarchy import HierarchyBuilder
from crispflow.pipelines.proposals import LearnedRanker
from crispflow.types import limits

SOBEL = cf.load_detector("sobel")
GRID = np.mgrid[10:150:10, 10:110:10].reshape(2, -1).T.astype(float)
ROWS = np.hstack([GRID, GRID + np.array([5, -3])])


def never(image):
    raise AssertionError("the detector ran before the settings were checked")


def unrefined(first, second, flow, cost):
    return flow


def flow_with(frames, **stages):
    return cf.FlowPipeline(SOBEL, **{"refine": unrefined, "draft": unrefined, **stages})(*frames)


@pytest.mark.parametrize("rows", [ROWS, ROWS.tolist(), torch.tensor(ROWS)])
def test_stages_may_return_matches_as_rows(shifted, rows):
    result = flow_with(shifted, match=lambda *_: rows, prune=lambda *_: rows)
    np.testing.assert_allclose(result.flow, np.broadcast_to([5, -3], (120, 160, 2)), atol=1e-3)
    assert isinstance(result.matches, cf.Matches) and isinstance(result.kept, cf.Matches)


def test_a_matcher_may_find_nothing(shifted):
    with pytest.warns(UserWarning, match="no matches"):
        assert not flow_with(shifted, match=lambda *_: []).flow.any()


def test_matches_from_other_frames_are_noticed(shifted):
    with pytest.warns(UserWarning, match="top left 71x51 of the 160x120"):
        flow_with(shifted, match=lambda *_: np.vstack([ROWS, [0, 0, 5, -3]]) / 2)
    with pytest.raises(cf.InputError, match="between -1 and 1"):
        cf.FlowPipeline(SOBEL)(*shifted, matches=ROWS / 80 - 1)


@pytest.mark.parametrize(
    ("stage", "output", "message"),
    [
        ("match", 2 * ROWS, "outside the 160x120 frame"),
        ("match", None, "NoneType"),
        ("prune", cf.Matches(2 * GRID, 2 * GRID), "outside the 160x120 frame"),
        ("prune", np.ones(len(ROWS), bool), "rows of x1 y1 x2 y2"),
        ("focus", np.ones((60, 80)), "80x60"),
        ("focus", -np.ones((120, 160)), "costs from 0"),
        ("interpolate", np.full((120, 160, 2), np.nan), "NaN"),
        ("draft", np.zeros((60, 80, 2)), "80x60"),
    ],
)
def test_a_wrong_output_names_its_flow_stage(shifted, stage, output, message):
    with pytest.raises(cf.InputError, match=f"the stage '{stage}'.*{message}"):
        flow_with(shifted, **{"match": lambda *_: ROWS, stage: lambda *_: output})


def halves(height=96, width=120):
    return cf.Hierarchy(np.indices((height, width))[1] >= width // 2, [[0, 1]], [0.9])


@pytest.mark.parametrize("built", [halves(), [halves()], halves().ucm2()])
def test_a_builder_may_return_one_tree_or_a_ucm2(toy, built):
    labels = cf.SegmentationPipeline(SOBEL, build=lambda _: built)(toy[0], regions=2).labels
    np.testing.assert_array_equal(labels, halves().superpixels)


def test_stages_may_return_masks(toy):
    def two_superpixels(scene):
        return np.stack([scene.superpixels == 0, scene.superpixels < 2])

    result = cf.ProposalPipeline(SOBEL, group=two_superpixels, rank=LearnedRanker(rounds=0))(toy[0])
    np.testing.assert_array_equal([result.candidates.mask(n) for n in (0, 1)], two_superpixels(result.hierarchy))
    picked = cf.SegmentationPipeline(SOBEL, pick=lambda *_: torch.tensor(toy[1] * 255))(toy[0], clicks=[(60, 48)])
    np.testing.assert_array_equal(picked.labels, toy[1].astype(np.uint8), strict=True)


def test_no_candidates_give_no_proposals(toy):
    assert len(cf.ProposalPipeline(SOBEL, group=lambda _: np.zeros((0, 96, 120), bool))(toy[0]).proposals) == 0


@pytest.mark.parametrize(
    ("stage", "output", "message"),
    [
        ("build", [halves(48, 60)], "60x48"),
        ("build", np.zeros((96, 120), int), "expected a Hierarchy"),
        ("build", [], "none"),
        ("embed", np.full((2, 24), np.nan), "NaN"),
        ("embed", np.zeros((24, 2)), r"\(2, D\)"),
        ("group", np.ones((1, 48, 60), bool), "60x48"),
        ("rank", np.ones(5), r"\(N, H, W\)"),
        ("diversify", None, "NoneType"),
    ],
)
def test_a_wrong_output_names_its_proposal_stage(toy, stage, output, message):
    stages = {"build": lambda _: halves(), "rank": lambda _, groups: groups, stage: lambda *_: output}
    with pytest.raises(cf.InputError, match=f"the stage '{stage}'.*{message}"):
        cf.ProposalPipeline(SOBEL, **stages)(toy[0])


@pytest.mark.parametrize(
    ("stages", "hint", "message"),
    [
        ({"build": lambda _: [halves(48, 60)]}, {}, "'build'.*60x48"),
        ({"build": HierarchyBuilder(globalise=lambda _, arcs: arcs[1:])}, {}, "'globalise'.*shape"),
        ({"build": HierarchyBuilder(globalise=lambda _, arcs: arcs * np.nan)}, {}, "'globalise'.*NaN"),
        ({"refine": lambda image, strength: strength}, {"coarse": np.eye(8)}, "'refine'.*filter"),
        ({"refine": lambda *_: lambda planes: planes * np.nan}, {"coarse": np.eye(8)}, "'refine'.*NaN"),
        ({"refine": lambda *_: lambda planes: planes[:, :1]}, {"coarse": np.eye(8)}, "'refine'.*shape"),
        ({"pick": lambda *_: np.ones((48, 60), bool)}, {"clicks": [(9, 9)]}, "'pick'.*60x48"),
        ({"pick": lambda *_: np.full((96, 120), 0.9)}, {"clicks": [(9, 9)]}, "'pick'.*fractions"),
        ({"pick": lambda *_: np.indices((96, 120))[0]}, {"clicks": [(9, 9)]}, "'pick'.*96 values"),
    ],
)
def test_a_wrong_output_names_its_segmentation_stage(toy, stages, hint, message):
    with pytest.raises(cf.InputError, match=message):
        cf.SegmentationPipeline(SOBEL, **stages)(toy[0], **hint)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: cf.SegmentationPipeline(never)(image, regions=0), "regions"),
        (lambda image: cf.SegmentationPipeline(never)(image, level=7), "level"),
        (lambda image: cf.SegmentationPipeline(never, scales=(2,))(image), "scales"),
        (lambda image: cf.SegmentationPipeline("ced")(image), "load_detector"),
        (lambda image: cf.ProposalPipeline(never, edge_scale=0)(image), "edge scale"),
        (lambda image: cf.ProposalPipeline(never, rank=LearnedRanker("gone.safetensors"))(image), "gone"),
        (lambda image: cf.ProposalPipeline(never, rank=LearnedRanker("accurate"))(image), "embed"),
        (lambda image: cf.FlowPipeline(never, edge_scale=-1)(image, image), "edge scale"),
        (lambda image: cf.FlowPipeline(never, refine=None)(image, image), "'refine'"),
    ],
)
def test_settings_are_checked_before_the_detector_runs(toy, call, message):
    with pytest.raises(cf.InputError, match=message):
        call(toy[0])


@pytest.mark.parametrize(("classes", "largest"), [(0, (150, 300)), (3, (100, 200))])
def test_an_image_is_enlarged_only_up_to_the_detectors_limit(monkeypatch, classes, largest):
    monkeypatch.setattr(limits, "PICTURE_PIXELS", 150 * 300)
    monkeypatch.setattr(limits, "OUTPUT_VALUES", 4 * 100 * 200)
    seen = []

    def detector(image):
        seen.append(image.shape[:2])
        return cf.EdgeMap(np.zeros(seen[-1]), np.full((classes, *seen[-1]), 0.1) if classes else None)

    cf.SegmentationPipeline(detector)(np.zeros((80, 160), np.uint8), regions=1)
    assert seen == [(80, 160), (40, 80), largest]


def test_a_map_too_long_for_opencv_is_resized_alike():
    strength = np.zeros((8, 40_000), np.float32)
    strength[:, [101, 39_001]] = 1
    long, short = scales.resize_edges(strength, (4, 20_000)), scales.resize_edges(strength[:, :400], (4, 200))
    np.testing.assert_allclose(long[:, :200], short, atol=1e-3)
    assert np.flatnonzero(long[0] > 0.3).tolist() == [50, 19_500]
