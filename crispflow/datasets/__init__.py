"""Benchmark data sets in their official layouts.

Each function takes the archive's root or a folder inside it, accepts a subset, and returns a list of items
whose pixels are read on demand.
"""

from crispflow.datasets.bsds500 import BsdsItem, bsds
from crispflow.datasets.coco_objects import CocoItem, coco
from crispflow.datasets.davis_clips import ClipItem, davis
from crispflow.datasets.flow_pairs import FlowItem, kitti, middlebury, pairs, sintel
from crispflow.datasets.objects import ObjectsItem, cityscapes, coco_mval, sbd, voc

__all__ = [
    "BsdsItem",
    "ClipItem",
    "CocoItem",
    "FlowItem",
    "ObjectsItem",
    "bsds",
    "cityscapes",
    "coco",
    "coco_mval",
    "davis",
    "kitti",
    "middlebury",
    "pairs",
    "sbd",
    "sintel",
    "voc",
]
