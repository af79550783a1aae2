"""Masks written as polygons and read back by pycocotools and supervision, and the time to write them."""

import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from bench import data_folder, median_seconds, run_parts
from pycocotools.coco import COCO
from supervision import DetectionDataset

import crispflow as cf
from crispflow.eval.proposal_scores import true_objects
from crispflow.io.annotations import FORMATS, write_annotations

DATA = data_folder()
READERS = [
    ("coco-polygons", "pycocotools"),
    *((format, "supervision") for format in ("coco-polygons", "labelme", "yolo")),
]


def coco_objects():
    paths = sorted(DATA.glob("COCO_MVal/img/*.jpg"))
    return {path: cf.read_labels(DATA / f"COCO_MVal/gt/{path.stem}.png")[None] > 0 for path in paths}


def voc_objects():
    labels = {item.image_path: true_objects(item.annotation())[0] for item in cf.datasets.voc(DATA / "VOC2007")}
    return {path: each == np.arange(each.max() + 1)[:, None, None] for path, each in labels.items()}


def read_back(format, reader, folder, images):
    """Each image's masks by its path."""
    if reader == "pycocotools":
        with redirect_stdout(io.StringIO()):
            data = COCO(folder / "annotations.json")
        return {
            images / image["file_name"]: [data.annToMask(each) > 0 for each in data.imgToAnns[key]]
            for key, image in data.imgs.items()
        }
    if format == "yolo":
        data = DetectionDataset.from_yolo(*(str(folder / part) for part in ("images", "labels", "data.yaml")))
    elif format == "labelme":
        data = DetectionDataset.from_labelme(str(images), str(folder))
    else:
        data = DetectionDataset.from_coco(str(images), str(folder / "annotations.json"), force_masks=True)
    return {images / Path(path).name: found.mask for path, found in data.annotations.items()}


def round_trips():
    """The Jaccard index of true masks with what is read back, at the default tolerance"""
    for name, masks in (("COCO", coco_objects()), ("VOC2007 val", voc_objects())):
        for format, reader in READERS:
            with TemporaryDirectory() as folder:
                write_annotations(folder, masks, format)
                found = read_back(format, reader, Path(folder), next(iter(masks)).parent)
            pairs = [pair for path in masks for pair in zip(masks[path], found[path], strict=True)]
            overlaps = np.array([(true & read).sum() / (true | read).sum() for true, read in pairs])
            figures = {"mean": overlaps.mean(), "least": overlaps.min(), "share from .97": (overlaps >= 0.97).mean()}
            yield {"objects": f"{len(pairs)} of {name}", "format": format, "reader": reader, **figures}


def speed():
    """Seconds to write one object of a 12 MP image, warm"""
    small = max((masks[0] for masks in coco_objects().values()), key=np.mean)
    mask = cv2.resize(small.astype(np.float32), (4000, 3000), interpolation=cv2.INTER_CUBIC) > 0.5
    with TemporaryDirectory() as folder:
        calls = {format: partial(write_annotations, folder, {"a.jpg": mask}, format) for format in FORMATS}
        return [{"format": format, "seconds": seconds} for format, seconds in median_seconds(calls).items()]


if __name__ == "__main__":
    run_parts(__doc__, round_trips, speed)
