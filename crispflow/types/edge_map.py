"""Edge maps and the detectors that make them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np

from crispflow.types.arrays import RESIZING_OVERSHOOT, as_array, drop_unit_axes, require_same_size, require_unit_range
from crispflow.types.collation import register_collation
from crispflow.types.errors import InputError


@dataclass(frozen=True, eq=False)
class EdgeMap:
    """Soft edges at the size of their image, not thinned.

    As in BSDS, the value at ``(x, y)`` belongs to the pixel corner at ``(x + 0.5, y + 0.5)``.

    Attributes:
        strength: ``(H, W)`` float32 in [0, 1]. uint8 and uint16 input is scaled by its type's range,
            and batch and channel axes of length one are dropped.
        classes: optional ``(K, H, W)`` float32 in [0, 1], with no background class.
        class_names: one name for each of the K classes.
        class_scores: optional ``(1 + K, H, W)`` float32, how likely each pixel is background or of each class.
    """

    strength: np.ndarray
    classes: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    class_scores: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Every pipeline makes an edge map, and torch may have been imported only after this module.
        register_collation()
        object.__setattr__(self, "strength", _unit_array(self.strength, "an edge map", "(H, W)"))
        object.__setattr__(self, "class_names", tuple(self.class_names))
        if self.class_scores is not None:
            scores = _unit_array(self.class_scores, "class scores", "(K, H, W)")
            require_same_size("the edge map", self.shape, "each class's scores", scores.shape[1:])
            object.__setattr__(self, "class_scores", scores)
        if self.classes is None:
            return
        classes = _unit_array(self.classes, "class edges", "(K, H, W)")
        require_same_size("the edge map", self.shape, "each class map", classes.shape[1:])
        if self.class_names and len(self.class_names) != len(classes):
            raise InputError(f"got {len(self.class_names)} class names for {len(classes)} class maps")
        object.__setattr__(self, "classes", classes)

    @classmethod
    def of_few_classes(
        cls, shape: Sequence[int], names: Sequence[str], present: Sequence[int], has_scores: bool
    ) -> "EdgeMap":
        """A map of zeros, for the caller to fill. The planes of classes that are not ``present`` take no memory.

        The system backs zeros with memory only where they are written, and the usual checks would write a copy.
        """
        edges, count = object.__new__(cls), len(names)
        scores = np.zeros((1 + count, *shape), np.float32) if has_scores else None
        planes = {"strength": np.zeros(shape, np.float32), "classes": np.zeros((count, *shape), np.float32)}
        vars(edges).update(planes, class_names=tuple(names), class_scores=scores, present=tuple(present))
        return edges

    @cached_property
    def present(self) -> tuple[int, ...]:
        """The indices into ``classes`` of those that may have an edge or an area. The others' planes are zero."""
        scores, classes = self.class_scores, () if self.classes is None else self.classes
        has_areas = scores is not None and len(scores) == 1 + len(classes)
        return tuple(k for k, plane in enumerate(classes) if plane.any() or (has_areas and scores[k + 1].any()))  # type: ignore[index]

    @property
    def shape(self) -> tuple[int, int]:
        """``(H, W)``."""
        return self.strength.shape[0], self.strength.shape[1]

    @property
    def planes(self) -> int:
        """The number of ``(H, W)`` maps that take memory: the strength, and the present classes' edges and scores."""
        absent = 0 if self.classes is None else len(self.classes) - len(self.present)
        return 1 + sum(max(len(stack) - absent, 0) for stack in (self.classes, self.class_scores) if stack is not None)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.strength, dtype) if copy else np.asarray(self.strength, dtype)


EdgesLike = EdgeMap | np.ndarray
EdgeDetector = Callable[[np.ndarray], EdgesLike]


_INVERTED = "the map looks inverted; edges must be bright on dark"
_FAINT = "the map stays below 0.01; was it divided by 255 twice?"
# The maps that have been warned about already, under the name of a file or an item.
_CHECKED: WeakSet[EdgeMap] = WeakSet()


def as_edges(edges: Any, image_shape: tuple[int, ...] | None = None, *, warn: bool = True) -> EdgeMap:
    """An `EdgeMap` from one or from an ``(H, W)`` array, checked against its image's shape if given.

    It warns of `edge_warnings`, unless ``warn`` is False: for maps that the library derived, or reports on itself.
    """
    edge_map = edges if isinstance(edges, EdgeMap) else EdgeMap(edges)
    if image_shape is not None:
        require_same_size("the edge map", edge_map.shape, "the image", image_shape)
    if warn and edge_map not in _CHECKED:
        for message in edge_warnings(edge_map.strength):
            # A detector's own result is faint wherever there is nothing to find.
            if message != _FAINT or edge_map is not edges:
                warnings.warn(message, stacklevel=3)
    return edge_map


def warn_of_file(edges: EdgeMap, path: object) -> None:
    """Warn of `edge_warnings` under the name of the map's file; `as_edges` then does not repeat them."""
    for message in edge_warnings(edges.strength):
        warnings.warn(f"{path}: {message}", stacklevel=3)
    _CHECKED.add(edges)


def checked_already(edges: EdgesLike) -> EdgeMap:
    """Convert to an `EdgeMap` that `as_edges` will not warn about, because the caller reports on it."""
    edges = as_edges(edges, warn=False)
    _CHECKED.add(edges)
    return edges


def edge_warnings(strength: np.ndarray) -> list[str]:
    """Warnings about a valid ``(H, W)`` map in [0, 1] that looks inverted or very faint."""
    if np.count_nonzero(strength > 0.5) > strength.size / 2:
        return [_INVERTED]
    return [_FAINT] if 0 < strength.max() < 0.01 else []


def _unit_array(values: Any, what: str, layout: str) -> np.ndarray:
    ndim = layout.count(",") + 1
    array = drop_unit_axes(as_array(values, what), ndim)
    if array.ndim != ndim or array.size == 0:
        raise InputError(f"expected {what} of shape {layout}, got {array.shape}")
    if array.dtype.kind == "u" and array.itemsize <= 2:
        array = array / np.float32(np.iinfo(array.dtype).max)
    require_unit_range(array, what, RESIZING_OVERSHOOT)
    return np.ascontiguousarray(array.clip(0, 1), np.float32)
