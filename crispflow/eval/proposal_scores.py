"""Object proposals: best overlaps against the number of proposals (Pont-Tuset et al., TPAMI 2017)."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from crispflow.eval.files.pairs import are_files
from crispflow.eval.files.proposals import proposal_files
from crispflow.eval.items import Progress, as_columns, coding_of, score_columns
from crispflow.eval.scores import Row, Score, mean, ratio, table
from crispflow.io.coco import CocoObjects
from crispflow.io.files import PathLike
from crispflow.types import Annotation, InputError, Proposals, as_array, as_labels, choose, naming, require_same_size
from crispflow.types.instances import Cutout, cutouts
from crispflow.types.label_coding import SOFT_TRUTH, LabelCoding, Void
from crispflow.types.labels import VOID, number_labels
from crispflow.types.proposals import as_proposals_or_boxes

COUNTS = (1, *range(10, 101, 5), *range(125, 1001, 25), *range(1500, 6001, 500))
# Which objects count, by their areas and their image's. All but the first are COCO's.
SIZES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "under 2 %": lambda areas, pixels: areas < 0.02 * pixels,
    "small": lambda areas, _: areas < 32**2,
    "medium": lambda areas, _: (areas >= 32**2) & (areas < 96**2),
    "large": lambda areas, _: areas >= 96**2,
}
_RULES = {
    "void": "void pixels are removed from masks; a true box is tight around its object",
    "ji": "the mean over objects of the best IoU among the first proposals",
    "jc": "for each class, one IoU of the pooled pixels of its objects' best proposals; then the mean",
    "jc_instances": "for each class, the mean best IoU of its objects; then the mean",
    "recall": "the share of objects whose best IoU is above 0.5, 0.7 and 0.85",
    "average_recall": "the mean share at or above 0.50, 0.55, ..., 0.95",
    "sizes": "by the true mask's area: under 2 % of the image; small under 32 x 32 pixels, and large from 96 x 96",
}


@dataclass(frozen=True)
class ProposalRecord:
    """One image's proposal count, its O objects' classes, and each object's best overlap as the count grows.

    ``ranks`` are the proposals that improve on all earlier ones for some object. ``shared`` and ``union``
    are the areas of each object's best up to each of them; the first column stands for no proposal at all.
    ``areas`` are the pixels of each object's mask, and ``pixels`` the image's.
    """

    count: int
    classes: np.ndarray
    ranks: np.ndarray
    shared: np.ndarray
    union: np.ndarray
    areas: np.ndarray = field(default_factory=lambda: np.empty(0))
    pixels: int = 0

    def best(self, count: int | None) -> np.ndarray:
        """``(2, O)``: each object's intersection and union with its best among the first ``count`` proposals."""
        column = len(self.ranks) if count is None else np.searchsorted(self.ranks, count)
        return np.array([self.shared[:, column], self.union[:, column]])


@dataclass(frozen=True, eq=False, repr=False)
class ProposalScore(Score):
    """Proposal quality. `at` gives the figures for any number of proposals, and `curve` for the usual ones."""

    task = "proposals"

    records: list[ProposalRecord]

    def at(self, count: int | None = None, size: str | None = None) -> Row:
        """The figures for the first ``count`` proposals of each image, or for all.

        ``size`` counts only the objects that are ``under 2 %`` of their image, or ``small``, ``medium`` or ``large``.
        """
        counted = slice(None) if size is None else self._of_size(size)
        shared, union = np.hstack([record.best(count) for record in self.records])[:, counted]
        classes = np.concatenate([record.classes for record in self.records])[counted]
        iou, by_class = shared / union, [classes == label for label in np.unique(classes)]
        return {
            "proposals": "all" if count is None else count,
            "mean_count": mean(
                [min(record.count, record.count if count is None else count) for record in self.records]
            ),
            "ji": mean(iou),
            "jc": mean([shared[chosen].sum() / union[chosen].sum() for chosen in by_class]),
            "jc_instances": mean([iou[chosen].mean() for chosen in by_class]),
            **{f"recall_{level}": mean(iou > level / 100) for level in (50, 70, 85)},
            "average_recall": mean(iou[:, None] >= np.arange(50, 100, 5) / 100),
        }

    @cached_property
    def curve(self) -> list[Row]:
        """`at` each of the benchmark's counts that some image exceeds, then for all."""
        most = max(record.count for record in self.records)
        return [*(self.at(count) for count in COUNTS if count < most), self.at()]

    @cached_property
    def by_size(self) -> list[Row]:
        """For each size of object: how many there are, and Ji and average recall at 100, 1,000 and all proposals."""
        rows = []
        for size in SIZES:
            figures = {ending: self.at(count, size) for ending, count in (("_100", 100), ("_1000", 1000), ("", None))}
            rows.append({"size": size, "objects": int(self._of_size(size).sum())})
            for key in ("ji", "average_recall"):
                rows[-1] |= {key + ending: found[key] for ending, found in figures.items()}
        return rows

    def _of_size(self, size: str) -> np.ndarray:
        has_size = choose(SIZES, size, "object size")
        return np.concatenate([has_size(record.areas, record.pixels) for record in self.records])

    @property
    def ji(self) -> float:
        """The mean best IoU of all proposals."""
        return self.at()["ji"]

    @property
    def summary(self) -> Row:
        objects = sum(len(record.classes) for record in self.records)
        overall = {key: value for key, value in self.at().items() if key != "proposals"}
        return {"objects": objects, "ji_100": self.at(100)["ji"], "ji_1000": self.at(1000)["ji"], **overall}

    @property
    def per_image(self) -> list[Row]:
        return [
            {"name": name, "objects": len(record.classes), "proposals": record.count}
            | {key: mean(np.divide(*record.best(count))) for key, count in (("ji_100", 100), ("ji", None))}
            for name, record in zip(self.names, self.records, strict=True)
        ]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"per_count": self.curve, "per_size": self.by_size, "per_image": self.per_image}

    def __repr__(self) -> str:
        return f"{table([self.at(count) for count in (10, 100, 1000, None)])}\n\n{table(self.by_size)}"


def proposals(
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
) -> ProposalScore:
    """Score ranked proposals against the objects of each image.

    Both sides may instead be paths: two files, or a folder and its ground truth, as for `boundaries`. Either may
    be one COCO file; a list of results pairs by the ground truth's ``image_id``.

    Args:
        candidates: for each image, best first: `Proposals`, ``(N, H, W)`` masks, or ``(N, 4)`` boxes of
            ``x0, y0, x1, y1`` with exclusive ends.
        truths: for each image an `Annotation`, or ``(H, W)`` instance labels (0 for none, 255 for void),
            which are then all of one class; or a COCO item's ``objects``, which may overlap and whose crowds are void.
        boxes: compare bounding boxes; by default only if boxes are what is given.
        void: the label that is ignored in ground truth given as arrays. By default it is 255, unless all of them are
            black and white or soft masks of one object, or the objects are numbered up to it.
        soft: whether the greys of such arrays are soft masks, or labels. By default it is decided for the set.
        colours: for files in colour, a table with lines of ``name:R,G,B``; or ``indices`` or ``greys`` for a palette.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file.
    """
    if are_files(candidates, truths, colours=colours, split=split, subset=subset):
        names, candidates, truths = proposal_files(candidates, truths, split, subset, void, soft, colours)
    items, columns, as_truth = proposal_columns(candidates, truths, void, names, soft)

    def record(given: Any, truth: Any) -> tuple[ProposalRecord, bool]:
        objects, classes, is_void = _true_cutouts(as_truth(truth))
        found, areas = as_candidates(given, is_void.shape, boxes), np.array([each.mask.sum() for each in objects])
        if isinstance(found, Proposals) and not boxes:
            overlaps, by_box = (*_cutout_overlaps(found, objects, is_void), areas), False
        else:
            corners = as_boxes(found.boxes if isinstance(found, Proposals) else found)
            overlaps, by_box = _box_overlaps(corners, np.reshape([each.box for each in objects], (-1, 4))), True
        return replace(_record(*overlaps, classes), areas=areas, pixels=is_void.size), by_box

    results = score_columns(record, items, columns, progress, executor)
    overlap = overlap_kind(items, [by_box for _, by_box in results])
    if not any(len(each.classes) for each, _ in results):
        warnings.warn("the ground truth holds no objects, only 0 (background) and void", stacklevel=2)
    return ProposalScore({"overlap": overlap, **_RULES}, items, [each for each, _ in results])


def proposal_columns(
    candidates: Any, truths: Any, void: Void, names: Sequence[str] | None, soft: bool | None = None
) -> tuple[tuple[str, ...], list[Sequence[Any]], Callable[[Any], Any]]:
    """`as_columns` for proposals, and a function that recodes ground truth to 0 for background and 255 for void."""
    if isinstance(truths, CocoObjects):
        candidates, truths = [candidates], [truths]
    items, columns = as_columns(candidates, truths, item_ndim=3, names=names)
    with naming(items[0]):
        is_coco = isinstance(columns[1][0], CocoObjects)
    coding = LabelCoding() if is_coco else coding_of(items, columns[1], void, soft)
    if coding.kind == "soft" and not soft:
        warnings.warn(SOFT_TRUTH, stacklevel=3)

    def as_truth(truth: Any) -> Any:
        return truth if isinstance(truth, Annotation | CocoObjects) else coding.with_standard_void(truth)

    return items, columns, as_truth


def overlap_kind(names: Sequence[str], by_box: Sequence[bool]) -> str:
    """``boxes`` or ``masks``, whichever all the items were scored by. A mix is an error."""
    if len(set(by_box)) > 1:
        raise InputError(f"{names[by_box.index(True)]} has boxes, but {names[by_box.index(False)]} has masks")
    return "boxes" if by_box[0] else "masks"


def as_candidates(given: Any, shape: tuple[int, ...], boxes: bool | None) -> Proposals | np.ndarray:
    """One image's `Proposals` of this ``(H, W)``, or its rows of boxes unless ``boxes`` is False."""
    found = given if isinstance(given, Proposals) else as_proposals_or_boxes(as_array(given, "proposals"))
    if isinstance(found, Proposals):
        require_same_size("the proposals' image", found.superpixels.shape, "its ground truth", shape)
    elif boxes is False:
        raise InputError("expected masks, got boxes")
    return found


def true_objects(truth: Any) -> tuple[np.ndarray, np.ndarray]:
    """``(H, W)`` objects numbered from 0, with -1 for background and -2 for void, and each one's class."""
    if not isinstance(truth, Annotation):
        instances = as_labels(truth, "instance labels")
        truth = Annotation(np.ones_like(instances), instances)
    if truth.instances is None:
        raise InputError("scoring proposals needs instance labels, and this ground truth has only classes")
    values, indices = number_labels(truth.instances)
    is_object = (values != 0) & (values != VOID)
    other_numbers = np.where(values == VOID, -2, -1)
    objects = np.where(is_object, is_object.cumsum() - 1, other_numbers)[indices]
    # Each object takes the class of most of its pixels.
    labels, classes = number_labels(truth.classes)
    votes = np.bincount((indices * len(labels) + classes).ravel(), minlength=len(values) * len(labels))
    votes_by_object = votes.reshape(len(values), -1)[is_object]
    return objects, labels[votes_by_object.argmax(axis=1)]


def mask_overlaps(found: Proposals, objects: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``(O, N)`` intersections, the ``(N,)`` proposal areas and the ``(O,)`` object areas, all without void."""
    bins = (found.superpixels.astype(np.int64) * (count + 2) + objects + 2).ravel()
    pixels = np.bincount(bins, minlength=(found.superpixels.max() + 1) * (count + 2)).reshape(-1, count + 2)
    inside = found.sums(pixels[:, 1:])
    return inside[:, 1:].T, inside.sum(axis=1), pixels[:, 2:].sum(axis=0)


def as_boxes(given: np.ndarray) -> np.ndarray:
    """``(N, 4)`` float64 ``x0, y0, x1, y1`` in pixels, from rows that begin so."""
    if given.size and (given.ndim != 2 or given.shape[1] < 4):
        raise InputError(f"expected masks of shape (N, H, W) or boxes of shape (N, 4), got {given.shape}")
    found = given[:, :4].astype(np.float64) if given.size else np.empty((0, 4))
    sides = found[:, 2:] - found[:, :2]
    # YOLO's rows begin with a class.
    if found.size and found[:, 1:].max() <= 1.001 and (found % 1).any():
        raise InputError("expected boxes in pixels, got fractions up to 1; multiply by the image's width and height")
    valid = np.isfinite(found).all(axis=1) & (sides >= 0).all(axis=1)
    if not valid.all():
        raise InputError(
            f"expected boxes as x0, y0, x1, y1, got {found[~valid][0].tolist()}; is that a width and height?"
        )
    return found


def _true_cutouts(truth: Any) -> tuple[list[Cutout], np.ndarray, np.ndarray]:
    """The objects, their classes, and ``(H, W)`` bool for void."""
    if isinstance(truth, CocoObjects):
        return truth.decoded()
    objects, classes = true_objects(truth)
    return [cutout for _, cutout in cutouts(objects + 1)], classes, objects == -2


def _cutout_overlaps(found: Proposals, objects: list[Cutout], is_void: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ``(O, N)`` intersections and the ``(N,)`` proposal areas without void, for objects that may overlap."""
    parts = [found.superpixels[~is_void], *(found.superpixels[each.window][each.mask] for each in objects)]
    count = found.superpixels.max() + 1
    inside = found.sums(np.column_stack([np.bincount(part, minlength=count) for part in parts]))
    return inside[:, 1:].T, inside[:, 0]


def _box_overlaps(found: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `mask_overlaps`, for boxes as corners, and true ones as a corner and a size."""
    starts, sides = true[:, None, :2], true[:, None, 2:]
    shared = np.minimum(starts + sides, found[:, 2:]) - np.maximum(starts, found[:, :2])
    return shared.clip(0).prod(axis=2), (found[:, 2:] - found[:, :2]).prod(axis=1), true[:, 2:].prod(axis=1)


def _record(shared: np.ndarray, areas: np.ndarray, true_areas: np.ndarray, classes: np.ndarray) -> ProposalRecord:
    """Keep only the ranks at which some object's best IoU improves. Column 0 stands for no proposal."""
    shared = np.pad(shared, ((0, 0), (1, 0)))
    union = np.append(0, areas) + true_areas[:, None] - shared
    best_so_far = np.maximum.accumulate(ratio(shared, union), axis=1)
    improves = np.diff(best_so_far, prepend=-1) > 0
    improves[:, 0] = True
    columns = np.union1d(0, np.flatnonzero(improves.any(axis=0)))
    chosen = np.maximum.accumulate(improves * np.arange(len(areas) + 1), axis=1)[:, columns]
    shared, union = (np.take_along_axis(values, chosen, axis=1) for values in (shared, union))
    return ProposalRecord(len(areas), classes, columns[1:] - 1, shared, union)
