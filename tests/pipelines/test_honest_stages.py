"""No pipeline asks what class a stage is, and all take the same options."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

import crispflow as cf
from crispflow.pipelines import flow, proposals, segmentation
from crispflow.pipelines.hierarchy import HierarchyBuilder

PIPELINES = [cf.FlowPipeline, cf.ProposalPipeline, cf.SegmentationPipeline, cf.TrackingPipeline]


def wrapped(pipeline):
    """Every stage inside a lambda, the detector too."""

    def hidden(stage):
        return lambda *inputs, **keywords: stage(*inputs, **keywords)

    stages = {field.name: getattr(pipeline, field.name) for field in fields(pipeline)}
    return replace(pipeline, **{name: hidden(stage) for name, stage in stages.items() if callable(stage)})


@pytest.mark.parametrize("preset", ["default", "fast", "accurate", "epicflow"])
def test_flow_is_the_same_inside_lambdas(ced, shifted, preset):
    pipeline = cf.FlowPipeline.from_preset(preset, ced)
    plain, hidden = (each(*shifted, backward=True) for each in (pipeline, wrapped(pipeline)))
    assert np.array_equal(plain.flow, hidden.flow) and np.array_equal(plain.backward, hidden.backward)


@pytest.mark.parametrize("for_boxes", [False, True])
def test_proposals_are_the_same_inside_lambdas(ced, shifted, for_boxes):
    found = []
    for pipeline in (cf.ProposalPipeline(ced), wrapped(cf.ProposalPipeline(ced))):
        found.append((pipeline.for_boxes(50) if for_boxes else pipeline)(shifted[0]).proposals)
    assert np.array_equal(found[0].scores, found[1].scores) and np.array_equal(found[0].boxes, found[1].boxes)


@pytest.mark.parametrize("preset", ["default", "voting", "propagation"])
def test_segmentation_is_the_same_inside_lambdas(ced, toy, rng, preset):
    (image, mask), pipeline = toy, cf.SegmentationPipeline.from_preset(preset, ced)
    blocky = mask[4::8, 4::8].astype(np.int32)
    calls = [{}, {"regions": 4}, {"clicks": [(50, 48)]}, {"box": (28, 16, 92, 80)}, {"coarse": blocky}]
    calls += [{"coarse": blocky.repeat(8, 0).repeat(8, 1)}, {"coarse": rng.normal(0, 4, (3, 12, 15)), "reach": 5}]
    for call in calls:
        assert np.array_equal(pipeline(image, **call).labels, wrapped(pipeline)(image, **call).labels), call


def test_a_class_with_no_arguments_is_the_stage_that_ships():
    shipped = cf.FlowPipeline(None)
    assert [shipped.match, shipped.prune, shipped.interpolate, shipped.focus, shipped.select, shipped.refine] == [
        flow.PatchMatcher(),
        flow.MatchPruner(),
        flow.GeodesicInterpolator(),
        flow.MotionFocus(),
        flow.MotionSelector(),
        flow.VariationalRefiner(),
    ]
    assert cf.ProposalPipeline(None).for_boxes().diversify == proposals.BoxDiversifier()
    cutter = cf.SegmentationPipeline(None)
    assert [cutter.build, cutter.refine] == [HierarchyBuilder(), segmentation.LearnedRefiner()]


@pytest.mark.parametrize("kind", PIPELINES)
def test_every_pipeline_takes_the_common_options(kind, tmp_path):
    options = {"max_size": 64, "device": "cpu", "precision": "fp32", "cache": tmp_path, "edge_scale": 2}
    pipeline = kind.from_preset("mcg" if kind is cf.ProposalPipeline else "default", None, **options)
    assert {name: getattr(pipeline, name) for name in options} == options and list(pipeline.map([])) == []


CALLS = []


@dataclass(frozen=True)
class Shift:
    by: float
    device: str = "auto"
    cacheable = True

    def placed(self, device, precision):
        return replace(self, device=device)

    def __call__(self, first, second, dense, cost):
        CALLS.append(self.device)
        return dense + self.by


class Undeclared(Shift):
    pass


def test_a_users_stage_gets_what_it_declares(shifted, tmp_path):
    def flow_of(stage):
        sobel = cf.load_detector("sobel")
        return cf.FlowPipeline.from_preset("fast", sobel, refine=stage, cache=tmp_path, device="cpu")(*shifted).flow

    CALLS.clear()
    assert np.array_equal(flow_of(Shift(1)), flow_of(Shift(1))) and CALLS == ["cpu"]
    assert np.allclose(flow_of(Shift(2)), flow_of(Shift(1)) + 1) and len(CALLS) == 2
    assert np.array_equal(flow_of(Undeclared(1)), flow_of(Undeclared(1))) and len(CALLS) == 4
