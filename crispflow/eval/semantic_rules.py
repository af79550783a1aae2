"""The rules of the semantic edge benchmarks, and the true edges that each derives from an annotation."""

from dataclasses import dataclass, replace

import numpy as np

from crispflow.ops.outlines import label_bands, label_boundaries, nearest_known
from crispflow.ops.thinning import thin
from crispflow.types import Annotation
from crispflow.types.labels import VOID, number_labels


@dataclass(frozen=True)
class SemanticRules:
    """How one benchmark scores a class.

    Attributes:
        tolerance: the matching radius as a share of the (cropped) diagonal.
        border: pixels cropped from each side.
        thin: thin predictions against thin ground truth; else both are raw, the ground truth a band of radius 2.
        instances: boundaries between instances of one class are edges.
        ignore_interiors: predictions inside an object and out of reach of its boundary are not counted.
        skip_absent: an image counts only for the classes that it holds.
        halve: score at half size, as is usual on Cityscapes.
        fill_void: void pixels first take the nearest label, since VOC has a void band around every object.
    """

    tolerance: float = 0.02
    border: int = 0
    thin: bool = True
    instances: bool = True
    ignore_interiors: bool = False
    skip_absent: bool = False
    halve: bool = False
    fill_void: bool = False


_SBD = SemanticRules(instances=False, ignore_interiors=True, skip_absent=True)
_SEAL = SemanticRules(border=5)
_CITYSCAPES = SemanticRules(tolerance=0.0035, halve=True)
PRESETS = {
    "sbd": _SBD,
    "seal-thin": _SEAL,
    "seal-raw": replace(_SEAL, thin=False),
    "cityscapes": _CITYSCAPES,
    "cityscapes-raw": replace(_CITYSCAPES, thin=False),
    "voc": replace(_SBD, fill_void=True),
    "voc-seal": replace(_SEAL, tolerance=0.0075, fill_void=True),
}


def without_void(annotation: Annotation) -> Annotation:
    """The annotation with each void pixel given the class and the instance of the nearest other one."""
    nearest = nearest_known(annotation.classes == VOID)
    instances = None if annotation.instances is None else annotation.instances[nearest]
    return replace(annotation, classes=annotation.classes[nearest], instances=instances)


def class_truth(annotation: Annotation, label: int, rules: SemanticRules) -> tuple[np.ndarray, np.ndarray]:
    """A class's true edges and its mask, both bool at the size that is scored, before any cropping."""
    # Halving by nearest neighbour takes the odd rows and columns in MATLAB.
    scored = np.s_[1::2, 1::2] if rules.halve else np.s_[:, :]
    mask, void = annotation.classes == label, annotation.classes == VOID
    by_instance = rules.instances and annotation.instances is not None
    supplied = annotation.instance_lines if by_instance else annotation.class_lines
    if rules.thin and not rules.halve and supplied is not None and label <= len(supplied):
        return thin(supplied[label - 1]) if by_instance else supplied[label - 1], mask
    if not mask.any():
        return mask[scored], mask[scored]
    if by_instance and annotation.instances is not None:
        parts = mask * (1 + number_labels(annotation.instances)[1])
    else:
        parts = mask.astype(np.int64)
    if not rules.thin:
        lines = label_bands(parts, 2, void)[scored]
    elif rules.halve:
        lines = thin(label_bands(parts[scored], 1, void[scored]))
    else:
        lines = label_boundaries(parts, void)
    return lines, mask[scored]
