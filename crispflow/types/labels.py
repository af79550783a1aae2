"""Label images, and the ground truth of the objects in a photograph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.types.arrays import as_array, drop_unit_axes, require_same_size
from crispflow.types.errors import InputError

VOID = 255
VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train"),
    "tvmonitor",
)
CITYSCAPES_CLASSES = (
    *("road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign"),
    *("vegetation", "terrain", "sky", "person", "rider", "car", "truck", "bus", "train", "motorcycle"),
    "bicycle",
)
# The label id of each of those classes. Its place here is its train id.
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)


def as_plane(image: Any, what: str) -> np.ndarray:
    """Convert to ``(H, W)`` values of any type. Unit axes are dropped, and three equal channels become one."""
    array = drop_unit_axes(as_array(image, what), 2)
    if array.ndim == 3 and array.shape[2] == 3 and min(array.shape[:2]) > 4:
        if (array != array[..., :1]).any():
            raise InputError(f"expected {what} of shape (H, W), got {array.shape}; read_labels turns colours to labels")
        array = array[..., 0]
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"expected {what} of shape (H, W), got {array.shape}")
    return array


def as_labels(labels: Any, what: str = "a label image") -> np.ndarray:
    """``(H, W)`` integers. Integer arrays keep their type; bool becomes uint8, and whole floats int32."""
    array = as_plane(labels, what)
    if array.dtype.kind == "f":
        if not (np.abs(array) < 2**31).all() or (array != np.rint(array)).any():
            raise InputError(f"expected {what} of whole numbers, got fractions, NaN or infinite values")
        return array.astype(np.int32, order="C")
    return np.require(array, np.uint8 if array.dtype.kind == "b" else array.dtype.newbyteorder("="), ["C", "W"])


def distinct_labels(labels: np.ndarray) -> np.ndarray:
    """The sorted distinct values of an integer image. Each starts a run, so few need sorting."""
    flat = labels.ravel()
    return np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]])


def number_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Relabel sequentially: the sorted distinct values of an integer image, and the image as their int32 indices."""
    if labels.min() < 0 or labels.max() > labels.size:
        values, indices = np.unique(labels, return_inverse=True)
        return values, indices.reshape(labels.shape).astype(np.int32)
    present = np.zeros(int(labels.max()) + 1, bool)
    present[labels] = True
    return np.flatnonzero(present).astype(labels.dtype), (present.cumsum(dtype=np.int32) - 1)[labels]


@dataclass(frozen=True, eq=False)
class Annotation:
    """The ground truth of the objects in one photograph: semantic and instance labels.

    Attributes:
        classes: ``(H, W)`` integers: 1 to K for the classes, 0 for anything else, 255 for void.
        instances: optional ``(H, W)`` integers, one value an object, with 0 and 255 as above.
        class_lines: optional ``(K, H, W)`` bool, the data set's own thin boundaries of each class.
        instance_lines: the same with the boundaries between instances of one class.
    """

    classes: np.ndarray
    instances: np.ndarray | None = None
    class_lines: np.ndarray | None = None
    instance_lines: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", as_labels(self.classes, "class labels"))
        if self.instances is not None:
            object.__setattr__(self, "instances", as_labels(self.instances, "instance labels"))
            require_same_size("the class image", self.classes.shape, "the instances", self.instances.shape)
        for name in ("class_lines", "instance_lines"):
            if getattr(self, name) is not None:
                lines = as_array(getattr(self, name), name) != 0
                if lines.shape[1:] != self.classes.shape:
                    raise InputError(f"expected {name} of shape (K, *{self.classes.shape}), got {lines.shape}")
                object.__setattr__(self, name, lines)
