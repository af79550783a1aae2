"""Edge-guided segmentation: regions with no hint, a coarse result refined, or an object from clicks or a box."""

from crispflow.pipelines.segmentation.hints.hints import Hints
from crispflow.pipelines.segmentation.hints.learned_picker import LearnedPicker
from crispflow.pipelines.segmentation.hints.picking import ObjectPicker
from crispflow.pipelines.segmentation.hints.prediction import Prediction, PreparedPicker
from crispflow.pipelines.segmentation.hints.sam2_picker import Sam2Picker
from crispflow.pipelines.segmentation.hints.session import Session
from crispflow.pipelines.segmentation.pipeline import SegmentationPipeline
from crispflow.pipelines.segmentation.refining.hand_made import EdgePropagator, RegionVoter
from crispflow.pipelines.segmentation.refining.learned_refiner import LearnedRefiner
from crispflow.pipelines.segmentation.result import SegmentationResult

__all__ = [
    "EdgePropagator",
    "Hints",
    "LearnedPicker",
    "LearnedRefiner",
    "ObjectPicker",
    "Prediction",
    "PreparedPicker",
    "RegionVoter",
    "Sam2Picker",
    "SegmentationPipeline",
    "SegmentationResult",
    "Session",
]
