"""Edge-guided segmentation: regions with no hint, a coarse result refined, or an object from clicks or a box."""

from crispflow.pipelines.segmentation.hints import Hints
from crispflow.pipelines.segmentation.learned_picker import LearnedPicker
from crispflow.pipelines.segmentation.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.picking import ObjectPicker
from crispflow.pipelines.segmentation.pipeline import SegmentationPipeline
from crispflow.pipelines.segmentation.refinement import EdgePropagator, RegionVoter
from crispflow.pipelines.segmentation.result import SegmentationResult
from crispflow.pipelines.segmentation.sam2_picker import Sam2Picker
from crispflow.pipelines.segmentation.session import Session

__all__ = [
    "EdgePropagator",
    "Hints",
    "LearnedPicker",
    "LearnedRefiner",
    "ObjectPicker",
    "RegionVoter",
    "Sam2Picker",
    "SegmentationPipeline",
    "SegmentationResult",
    "Session",
]
