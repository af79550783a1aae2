"""COCO's average recall of proposals, as pycocotools computes it."""

import io
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from crispflow.eval.files.pairs import are_files
from crispflow.eval.files.proposals import proposal_files
from crispflow.eval.items import Progress, score_columns
from crispflow.eval.proposal_scores import as_boxes, as_candidates, overlap_kind, proposal_columns, true_objects
from crispflow.eval.scores import Row, Score, ratio, table
from crispflow.io.coco import CocoObjects, encode_runs, is_crowd, segmentation_of
from crispflow.io.files import PathLike
from crispflow.types import InputError, Proposals
from crispflow.types.instances import cutouts
from crispflow.types.label_coding import Void

_COUNTS, _SIZES = (1, 10, 100, 1000), ("all", "small", "medium", "large")
_RULES = {
    "recall": "COCOeval without categories: each proposal matches one object at most, at IoU 0.50, 0.55, ..., 0.95",
    "sizes": "small is up to 32 x 32 pixels of area, and large from 96 x 96",
    "void": "crowds are ignored; void pixels of a label image are background",
}
# pycocotools prints its progress, and all threads share the one stdout that is redirected.
_STDOUT_LOCK = threading.Lock()


@dataclass(frozen=True, eq=False, repr=False)
class CocoRecallScore(Score):
    """COCO's average recall. A record has a row per size: the object count, then the matches at 1, 10, 100, 1,000."""

    task = "coco_recall"

    records: list[np.ndarray]

    @property
    def by_size(self) -> list[Row]:
        """The rows ``all``, ``small``, ``medium`` and ``large``."""
        return [{"size": size, **_figures(row)} for size, row in zip(_SIZES, np.sum(self.records, axis=0), strict=True)]

    @property
    def summary(self) -> Row:
        """The figures for all objects, and each size's at 100 proposals."""
        sizes = {f"ar_{row['size']}": row["ar_100"] for row in self.by_size[1:]}
        return _figures(np.sum(self.records, axis=0)[0]) | sizes

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **_figures(record[0])} for name, record in zip(self.names, self.records, strict=True)]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"per_size": self.by_size, "per_image": self.per_image}

    def __repr__(self) -> str:
        return table(self.by_size)


def coco_recall(
    candidates: Any,
    truths: Any,
    *,
    boxes: bool | None = None,
    void: Void = "auto",
    soft: bool | None = None,
    colours: PathLike | None = None,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> CocoRecallScore:
    """COCO's average recall, whatever the classes. It needs the ``coco`` extra; the arguments are `proposals`'."""
    if find_spec("pycocotools") is None:
        raise InputError("COCO's average recall needs pycocotools: pip install 'crispflow[coco]'")
    if are_files(candidates, truths, colours=colours, split=split, subset=subset):
        names, candidates, truths = proposal_files(candidates, truths, split, subset, void, soft, colours)
    items, columns, as_truth = proposal_columns(candidates, truths, void, names, soft)

    def record(given: Any, truth: Any) -> tuple[np.ndarray, bool]:
        shape, objects = _true_entries(as_truth(truth))
        found = as_candidates(given, shape, boxes)
        by_box = bool(boxes) or not isinstance(found, Proposals)
        return _matches(_found_entries(found[: _COUNTS[-1]], by_box), objects, shape, by_box), by_box

    records, kinds = zip(*score_columns(record, items, columns, progress, executor), strict=True)
    return CocoRecallScore({"overlap": overlap_kind(items, kinds), **_RULES}, items, list(records))


def _figures(row: np.ndarray) -> Row:
    recalls = {f"ar_{count}": float(ratio(found, row[0])) for count, found in zip(_COUNTS, row[1:], strict=True)}
    return {"objects": int(row[0]), **recalls}


def _true_entries(truth: Any) -> tuple[tuple[int, ...], list[Row]]:
    """The image's shape and its annotations. A COCO file's own polygons, areas and boxes are passed on as they are."""
    if not isinstance(truth, CocoObjects):
        labels = true_objects(truth)[0] + 1
        return labels.shape, [
            {"segmentation": encode_runs(each, labels.shape), "bbox": each.box, "area": each.mask.sum(), "iscrowd": 0}
            for _, each in cutouts(labels)
        ]
    entries = []
    # Decoding also checks the masks, which pycocotools does not.
    for entry, cutout in zip(truth.entries, truth.cutouts(), strict=True):
        if cutout is not None:
            measured = {"bbox": cutout.box, "area": cutout.mask.sum(), "iscrowd": int(is_crowd(entry))}
            stated = {key: np.array(entry[key], float).tolist() for key in ("bbox", "area") if entry.get(key)}
            entries.append({"segmentation": segmentation_of(entry), **measured, **stated})
    return truth.shape, entries


def _found_entries(found: Proposals | np.ndarray, by_box: bool) -> list[Row]:
    if isinstance(found, Proposals) and not by_box:
        shape = found.superpixels.shape
        # An empty proposal keeps its rank.
        masks: list[Any] = [{"size": list(shape), "counts": [shape[0] * shape[1]]}] * len(found)
        for index, cutout in cutouts(found):
            masks[index] = encode_runs(cutout, shape)
        return [{"segmentation": mask} for mask in masks]
    corners = as_boxes(found.boxes if isinstance(found, Proposals) else found)
    return [{"bbox": [x0, y0, x1 - x0, y1 - y0]} for x0, y0, x1, y1 in corners.tolist()]


def _matches(found: list[Row], objects: list[Row], shape: tuple[int, ...], by_box: bool) -> np.ndarray:
    """One image's record. Recall is a ratio of sums over images, so these pool to COCOeval's figure for the set."""
    from pycocotools.coco import COCO  # type: ignore[import-untyped]
    from pycocotools.cocoeval import COCOeval  # type: ignore[import-untyped]

    def indexed(entries: list[Row]) -> Any:
        data = COCO()
        # A proposal's area bears on precision alone.
        shared = {"image_id": 1, "category_id": 1, "area": 0}
        numbered = [{**shared, "id": rank, "score": -rank, **entry} for rank, entry in enumerate(entries, 1)]
        image = {"id": 1, "height": shape[0], "width": shape[1]}
        data.dataset = {"images": [image], "categories": [{"id": 1}], "annotations": numbered}
        data.createIndex()
        return data

    if not objects:
        return np.zeros((len(_SIZES), 1 + len(_COUNTS)))
    with _STDOUT_LOCK, redirect_stdout(io.StringIO()):
        evaluation: Any = COCOeval(indexed(objects), indexed(found), "bbox" if by_box else "segm")
        evaluation.params.maxDets = list(_COUNTS)
        evaluation.evaluate()
        evaluation.accumulate()
    counts = np.array([np.count_nonzero(size["gtIgnore"] == 0) for size in evaluation.evalImgs])
    return np.column_stack([counts, counts[:, None] * evaluation.eval["recall"][:, 0].mean(axis=0)])
