"""Scores for any tool's output. Each item gives a small record, and the records are pooled afterwards."""

from crispflow.eval.boundary_counts import boundary_verdicts
from crispflow.eval.boundary_scores import BoundaryScore, boundaries
from crispflow.eval.coco_scores import CocoRecallScore, coco_recall
from crispflow.eval.crispness_scores import CrispnessScore, crispness
from crispflow.eval.diagnosis_scores import Diagnosis, diagnose
from crispflow.eval.flow_scores import FlowScore, flow
from crispflow.eval.human_scores import HumanScore, human_agreement
from crispflow.eval.items import Lazy
from crispflow.eval.mask_scores import MaskScore, masks
from crispflow.eval.proposal_scores import ProposalScore, proposals
from crispflow.eval.region_scores import RegionScore, regions
from crispflow.eval.semantic_scores import SemanticScore, semantic
from crispflow.eval.stray_scores import StrayScore
from crispflow.eval.superpixel_scores import SuperpixelScore, superpixels
from crispflow.eval.tracking_scores import TrackingScore, tracking

__all__ = [
    "BoundaryScore",
    "CocoRecallScore",
    "CrispnessScore",
    "Diagnosis",
    "FlowScore",
    "HumanScore",
    "Lazy",
    "MaskScore",
    "ProposalScore",
    "RegionScore",
    "SemanticScore",
    "StrayScore",
    "SuperpixelScore",
    "TrackingScore",
    "boundaries",
    "boundary_verdicts",
    "coco_recall",
    "crispness",
    "diagnose",
    "flow",
    "human_agreement",
    "masks",
    "proposals",
    "regions",
    "semantic",
    "superpixels",
    "tracking",
]
