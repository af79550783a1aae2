"""The detectors and presets that there are, and the weights that each would use."""

import os
from typing import Any

from crispflow.edges.registry import DETECTORS, MODEL_READERS
from crispflow.pipelines.flow import pipeline as flow
from crispflow.pipelines.proposals import pipeline as proposals
from crispflow.pipelines.segmentation import pipeline as segmentation
from crispflow.pipelines.tracking import pipeline as tracking
from crispflow.types import InputError
from crispflow.types.stages import cards_of

_JOBS: dict[str, tuple[Any, Any]] = {
    "flow": (flow.FlowPipeline, flow.PRESETS),
    "propose": (proposals.ProposalPipeline, proposals.PRESETS),
    "segment": (segmentation.SegmentationPipeline, segmentation.PRESETS),
    "track": (tracking.TrackingPipeline, tracking.PRESETS),
}
_KEYS = ("name", "version", "data", "terms")


def model_cards(pipeline: Any) -> list[dict[str, str]]:
    """The ``name``, ``version``, ``data`` and ``terms`` of each weights file that a pipeline, detector or stage uses.

    Nothing is run or downloaded. A stage of your own counts if it lists its ``cards``, or is a dataclass that holds
    stages of ours. What a plain function calls cannot be seen.
    """
    if isinstance(pipeline, str | os.PathLike):
        raise InputError(f"expected a pipeline, a detector or a stage, got {pipeline!r}; load it first")
    # A method, such as ``segment.objects``, stands for its pipeline.
    pipeline = getattr(pipeline, "__self__", pipeline)
    cards = [{key: card.get(key, "") for key in _KEYS} for card in cards_of(pipeline)]
    return [card for index, card in enumerate(cards) if card not in cards[:index]]


def list_models() -> dict[str, Any]:
    """What ``crispflow list`` shows.

    Returns ``detectors``, each with its ``summary`` and ``terms``; and ``presets``, with the `model_cards` of each by
    its command and name, the detector's aside.
    """
    detectors = DETECTORS | MODEL_READERS
    return {
        "detectors": {name: {"summary": entry.summary, "terms": entry.licence} for name, entry in detectors.items()},
        "presets": {
            job: {name: model_cards(kind.from_preset(name, None)) for name in presets}
            for job, (kind, presets) in _JOBS.items()
        },
    }
