"""Objects and points followed through video by the flow, and held in place by a memory of their appearance."""

from crispflow.pipelines.tracking.features import Dinov2Features, EncoderFeatures
from crispflow.pipelines.tracking.pipeline import TrackingPipeline
from crispflow.pipelines.tracking.points import TrackedPoints

__all__ = ["Dinov2Features", "EncoderFeatures", "TrackedPoints", "TrackingPipeline"]
