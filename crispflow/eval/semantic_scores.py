"""Edges by category: MF and AP for each class (Hariharan et al. 2011; Yu et al. 2017 and 2018)."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from crispflow.eval.boundary_counts import MATCHING, boundary_counts, matching_radius
from crispflow.eval.curves import RULES, Curve, threshold_grid
from crispflow.eval.files.class_maps import class_map_files
from crispflow.eval.files.pairs import are_files
from crispflow.eval.input_warnings import edge_map_warnings, warn_once_each
from crispflow.eval.items import Progress, as_columns, coding_of, score_columns
from crispflow.eval.scores import Row, Score, mean, table
from crispflow.eval.semantic_rules import PRESETS, SemanticRules, class_truth, without_void
from crispflow.io.annotators import as_lines
from crispflow.io.files import PathLike
from crispflow.ops.outlines import distance_to
from crispflow.types import Annotation, EdgeMap, InputError, as_array, choose, require_same_size
from crispflow.types.arrays import drop_unit_axes
from crispflow.types.label_coding import SOFT_TRUTH, LabelCoding, Void
from crispflow.types.labels import CITYSCAPES_CLASSES, VOC_CLASSES, VOID


@dataclass(frozen=True, eq=False, repr=False)
class SemanticScore(Score):
    """``curves`` has each class's curve by name. A class with no true edge is absent, and left out of means."""

    task = "semantic edges"

    curves: dict[str, Curve]

    @property
    def mf(self) -> float:
        """The mean over the present classes of F at ODS."""
        return mean([row["mf"] for row in self.per_class])

    @property
    def ap(self) -> float:
        """The mean over the present classes of average precision."""
        return mean([row["ap"] for row in self.per_class])

    @property
    def per_class(self) -> list[Row]:
        """Each class's figures, and the number of images in which it has true edges."""
        rows = []
        for name, curve in self.curves.items():
            images = int(np.count_nonzero(curve.counts[:, 0, 1]))
            figures = {"mf": curve.best.f, "ap": curve.ap, "threshold": curve.best.threshold}
            shown = figures if images else dict.fromkeys(figures, np.nan)
            rows.append({"class": name, "images": images, **shown, "status": "present" if images else "absent"})
        return rows

    @property
    def summary(self) -> Row:
        present = sum(row["images"] > 0 for row in self.per_class)
        return {"mf": self.mf, "ap": self.ap, "classes_present": present, "classes_absent": len(self.curves) - present}

    @property
    def per_image(self) -> list[Row]:
        return [
            {"name": name, "class": label, **curve.of_image(index).best._asdict()}
            for index, name in enumerate(self.names)
            for label, curve in self.curves.items()
            if curve.counts[index, 0, 1]
        ]

    @property
    def tables(self) -> dict[str, list[Row]]:
        return {"per_class": self.per_class, "per_image": self.per_image}

    def __repr__(self) -> str:
        return f"{table(self.per_class)}\n\n{super().__repr__()}"


def semantic(
    maps: Any,
    truths: Any,
    *,
    preset: str | None = None,
    tolerance: float | None = None,
    thresholds: int = 99,
    labels: Sequence[int] | None = None,
    void: Void = "auto",
    soft: bool | None = None,
    class_names: Sequence[str] | None = None,
    instance_labels: PathLike | None = None,
    colours: PathLike | None = None,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **changes: Any,
) -> SemanticScore:
    """Score each class as a one-annotator boundary problem, with no NMS.

    Both sides may instead be paths: two files, or a folder and its ground truth, as for `boundaries`. The maps are
    then ``(K, H, W)`` ``.npy`` files, or lie in folders ``class_001``, ``class_002`` and so on.

    Args:
        maps: for each image an `EdgeMap` with classes, or ``(K, H, W)`` values in [0, 1].
        truths: for each image an `Annotation`, ``(H, W)`` classes (0 for none, 1 to K, 255 for void), or
            ``(K, H, W)`` true edges, which are used as they are.
        preset: a key of `PRESETS`: ``sbd``, ``seal-thin``, ``seal-raw``, ``cityscapes``, ``cityscapes-raw``,
            ``voc`` or ``voc-seal``. By default it is the data set's own if ``truths`` is its path, and else ``sbd``.
        tolerance: in place of the preset's.
        labels: the true label of each map, if they are not all of 1 to K. Among files, 0 marks a background.
        void: the label that is ignored in ground truth given as ``(H, W)`` arrays. By default it is 255, unless
            all are black and white or soft masks, whose white is the class 1.
        soft: whether the greys of such arrays are soft masks, or labels. By default it is decided for the set.
        class_names: the names of the labels 1, 2, ...; by default the maps' own, or the data set's if K fits it.
        instance_labels: the file or folder of instance label images that goes with plain files of classes.
        colours: for files in colour, a table with lines of ``name:R,G,B``; or ``indices`` or ``greys`` for a palette.
        split: of a data set; by default the one that the files' names fit.
        subset: score only the images that have a file.
        changes: any other field of `SemanticRules`, in place of the preset's.
    """
    if are_files(maps, truths, instance_labels=instance_labels, colours=colours, split=split, subset=subset):
        files = class_map_files(maps, truths, split, subset, instance_labels, labels, void, soft, colours)
        names, maps, truths, labels = files.names, files.maps, files.truths, files.labels
        preset = preset or files.dataset
    preset = preset or "sbd"
    rules = choose(PRESETS, preset, "semantic preset")
    for key in changes:
        choose(asdict(rules), key, "rule")
    rules = replace(rules, tolerance=rules.tolerance if tolerance is None else tolerance, **changes)
    threshold_grid(thresholds)
    labels = None if labels is None else [int(label) for label in labels]
    items, columns = as_columns(maps, truths, item_ndim=3, names=names)
    coding = LabelCoding() if _is_edges(columns[1][0]) else coding_of(items, columns[1], void, soft)
    if coding.kind == "soft" and not soft:
        warnings.warn(SOFT_TRUTH, stacklevel=2)

    def record(edges: Any, truth: Any) -> tuple[np.ndarray, list[str], tuple[str, ...]]:
        planes = edges.classes if isinstance(edges, EdgeMap) else drop_unit_axes(as_array(edges, "class edges"), 3)
        if planes is None or planes.ndim != 3 or (labels is not None and len(planes) != len(labels)):
            count = len(labels or ()) or "K"
            raise InputError(f"expected class edges of shape ({count}, H, W), got {getattr(planes, 'shape', None)}")
        if not (isinstance(truth, Annotation) or _is_edges(truth)):
            truth = coding.with_standard_void(truth)
        return *class_counts(planes, truth, labels, rules, thresholds), getattr(edges, "class_names", ())

    records = score_columns(record, items, columns, progress, executor)
    counts, found, own_names = zip(*records, strict=True)
    for name, each in zip(items, counts, strict=True):
        if len(each) != len(counts[0]):
            raise InputError(f"{name} has {len(each)} classes, but {items[0]} has {len(counts[0])}")
    warn_once_each(items, found)
    numbers = labels or range(1, len(counts[0]) + 1)
    usual = CITYSCAPES_CLASSES if rules.halve else VOC_CLASSES
    known = class_names or (usual if labels or len(numbers) == len(usual) else ())
    titles = [known[number - 1] if number <= len(known) else f"class {number}" for number in numbers]
    if own_names[0] and not class_names:
        titles = list(own_names[0])
    protocol = {
        "preset": preset,
        **asdict(rules),
        "thresholds": thresholds,
        "nms": False,
        "matching": MATCHING,
        "mf": RULES["ods"],
        "ap": RULES["ap"],
        "absent": "a class with no true edge is left out of means",
    }
    return SemanticScore(protocol, items, dict(zip(titles, map(Curve, np.stack(counts, axis=1)), strict=True)))


def class_counts(
    planes: np.ndarray, truth: Any, labels: Sequence[int] | None, rules: SemanticRules, thresholds: int
) -> tuple[np.ndarray, list[str]]:
    """One image's ``(K, T, 4)`` boundary counts, as in `Curve`, and any warnings about its input."""
    annotation, edges_and_mask = _truth_of(truth, rules)
    shape = annotation.classes.shape
    present = set(np.unique(annotation.classes).tolist()) - {0, VOID}
    if labels is None and not present <= set(range(1, len(planes) + 1)):
        raise InputError(
            f"the ground truth holds the labels {sorted(present)}, but there are maps for 1 to {len(planes)}"
        )
    counts, found = np.zeros((len(planes), thresholds, 4), np.int64), []
    if not (rules.fill_void or rules.halve) and _has_void_band(annotation.classes):
        found.append("void pixels surround the objects, which hides their edges; use the preset voc or voc-seal")
    inner = (slice(rules.border, -rules.border or None),) * 2
    for plane, label, row in zip(planes, labels or range(1, len(planes) + 1), counts, strict=True):
        strength = EdgeMap(plane).strength
        lines, mask = edges_and_mask(label)
        if rules.halve and strength.shape == shape:
            strength = np.asarray(Image.fromarray(strength).resize(lines.shape[::-1], Image.Resampling.BICUBIC))
        require_same_size("the class map", strength.shape, "its ground truth", lines.shape)
        if rules.skip_absent and not (mask.any() or lines.any()):
            continue
        strength, lines, mask = strength[inner], lines[inner], mask[inner]
        if strength.size == 0:
            raise InputError(f"nothing is left of {shape[1]}x{shape[0]} after cropping {rules.border} px")
        reach = matching_radius(rules.tolerance, lines.shape)
        ignored = mask & (distance_to(lines) > reach) if rules.ignore_interiors else None
        row[:] = boundary_counts(strength, [lines], [rules.tolerance], thresholds, rules.thin, ignored)[0]
    # All classes together, since a faint map of one is only a miss.
    return counts, found + edge_map_warnings(EdgeMap(planes.max(axis=0)).strength, [], nms=False)


def _is_edges(truth: Any) -> bool:
    return not isinstance(truth, Annotation) and as_array(truth, "the ground truth").ndim == 3


def _truth_of(truth: Any, rules: SemanticRules) -> tuple[Annotation, Callable[[int], tuple[np.ndarray, np.ndarray]]]:
    """The annotation, and a function from a label to that class's true edges and mask."""
    if not isinstance(truth, Annotation):
        array = as_array(truth, "the ground truth")
        if array.ndim == 3:
            nothing = np.zeros(array.shape[1:], bool)
            lines = {label: as_lines(plane) for label, plane in enumerate(array, 1)}
            return Annotation(nothing), lambda label: (lines.get(label, nothing), nothing)
        truth = Annotation(array)
    annotation = without_void(truth) if rules.fill_void else truth
    return annotation, lambda label: class_truth(annotation, label, rules)


def _has_void_band(classes: np.ndarray) -> bool:
    """Whether most changes of label along the rows are to or from void."""
    left, right = classes[:, :-1], classes[:, 1:]
    changes = left != right
    return bool(np.count_nonzero(changes & ((left == VOID) | (right == VOID))) > 0.8 * np.count_nonzero(changes))
