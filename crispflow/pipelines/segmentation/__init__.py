"""Edge-guided segmentation: regions with no hint, a coarse result refined, or an object from clicks or a box."""

from crispflow.pipelines.segmentation.hints import Hints
from crispflow.pipelines.segmentation.picking import ObjectPicker
from crispflow.pipelines.segmentation.pipeline import SegmentationPipeline, SegmentationResult
from crispflow.pipelines.segmentation.refinement import EdgePropagator, RegionVoter

__all__ = ["EdgePropagator", "Hints", "ObjectPicker", "RegionVoter", "SegmentationPipeline", "SegmentationResult"]
