"""Other libraries' results, known by their attributes. None of those libraries is imported."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crispflow.types import InputError, as_array, require_same_size


@dataclass(frozen=True, eq=False)
class Given:
    """What the arguments ``coarse``, ``instances`` and ``box`` stand for, and any ``framing`` that their maker uses."""

    coarse: Any = None
    instances: Any = None
    box: Any = None
    framing: str | None = None


def unpacked(coarse: Any, instances: Any, box: Any, shape: tuple[int, ...]) -> Given:
    """The arguments as they are, unless one is a result of transformers, Ultralytics or supervision."""
    if hasattr(box, "xyxy") or hasattr(box, "orig_shape"):
        box = getattr(box, "boxes", box).xyxy
    result = instances if coarse is None else coarse
    # These libraries give a list even for one image.
    if isinstance(result, list) and len(result) == 1 and _is_foreign(result[0]):
        result = result[0]
    if not _is_foreign(result):
        return Given(coarse, instances, box)
    if box is not None or (coarse is not None and instances is not None):
        raise InputError("expected another library's result alone, with no further masks or box")
    if hasattr(result, "orig_shape"):
        require_same_size("the image", shape, "the one that Ultralytics saw", tuple(result.orig_shape))
        if result.masks is None:
            return _of_boxes(getattr(result.boxes, "xyxy", []), shape)
        return Given(instances=as_array(result.masks.data, "masks") > 0.5, framing="letterboxed")
    if hasattr(result, "xyxy"):
        return _of_boxes(result.xyxy, shape) if result.mask is None else Given(instances=np.asarray(result.mask))
    if hasattr(result, "masks_queries_logits") or hasattr(result, "pred_boxes"):
        raise InputError("this model's output holds queries; pass what its processor's post_process method gives")
    if hasattr(result, "logits"):
        return Given(coarse=result.logits)
    return _of_segments(result["segmentation"], shape)


def _is_foreign(result: Any) -> bool:
    is_segments = isinstance(result, Mapping) and "segments_info" in result
    return is_segments or any(
        hasattr(result, name) for name in ("orig_shape", "xyxy", "logits", "masks_queries_logits")
    )


def _of_boxes(corners: Any, shape: tuple[int, ...]) -> Given:
    return Given(box=corners) if len(corners) else Given(instances=np.zeros((0, *shape[:2]), bool))


def _of_segments(segmentation: Any, shape: tuple[int, ...]) -> Given:
    """A map of the segments' ids, in which -1 or 0 is none; or with ``return_binary_maps`` a mask for each."""
    if segmentation is None:
        return Given(coarse=np.full(shape[:2], -1))
    if isinstance(segmentation, list):
        raise InputError("expected the segments as a map or as masks; leave out return_coco_annotation")
    values = as_array(segmentation, "the segments")
    return Given(instances=values != 0) if values.ndim == 3 else Given(coarse=values.astype(np.int32))
