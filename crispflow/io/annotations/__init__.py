"""Annotated data sets: the masks of many images as COCO, LabelMe files or YOLO segmentation labels."""

from crispflow.io.annotations.photographs import common_folder
from crispflow.io.annotations.reading import read_annotations
from crispflow.io.annotations.writing import FORMATS, AnnotationWriter, write_annotations

__all__ = ["FORMATS", "AnnotationWriter", "common_folder", "read_annotations", "write_annotations"]
