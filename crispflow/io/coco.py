"""Proposals in COCO's results format: a JSON list of masks (run-length or polygons), boxes and scores."""

import json
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.types import InputError, Proposals
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

_GROUPS = np.arange(7)
_NUMBERED_NAME = re.compile(r"(\d+)|.*_(0\d{11})", re.ASCII)


def coco_image_id(name: int | str) -> int | str:
    """The number in a name such as ``000139`` or ``COCO_val2014_000000000139``; any other name as it is."""
    numbered = _NUMBERED_NAME.fullmatch(str(name))
    return int(numbered[1] or numbered[2]) if numbered else name


def coco_text(proposals: Proposals, image_id: int | str) -> str:
    """The JSON. COCO ranks by score, so a score that exceeds an earlier one is lowered to it."""
    column_major = proposals.superpixels.T.ravel()
    run_starts = np.flatnonzero(np.diff(column_major, prepend=-1))
    run_labels = column_major[run_starts]
    image_id, entries = coco_image_id(image_id), []
    for index, score in enumerate(np.minimum.accumulate(proposals.scores).tolist()):
        flips = run_starts[np.diff(proposals.membership(index)[run_labels], prepend=False)]
        counts = np.diff(flips, prepend=0, append=column_major.size)
        x0, y0, x1, y1 = proposals.boxes[index].tolist()
        mask = {"size": proposals.superpixels.shape, "counts": _compress(counts)}
        box = [x0, y0, x1 - x0, y1 - y0]
        entries.append({"image_id": image_id, "category_id": 1, "segmentation": mask, "bbox": box, "score": score})
        if proposals.classes is not None and proposals.confidences is not None:
            number, confidence = proposals.classes[index].item(), proposals.confidences[index].item()
            entries[-1] |= {"category_id": number + 1, "confidence": confidence}
    return json.dumps(entries)


def load_coco(path: Path, shape: tuple[int, ...] | None = None) -> Proposals | np.ndarray:
    """One image's masks by falling score; or, if it has only boxes, those as ``(N, 4)`` corners.

    The file is a list of results, or an annotation file. Polygons are drawn at the size that the file gives,
    or else at ``shape``.
    """
    content = json.loads(path.read_text(encoding="utf-8-sig"))
    entries = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("expected COCO's list of results, or its annotation file")
    if len({entry.get("image_id") for entry in entries}) > 1:
        raise InputError("expected the proposals of one image, got several image_id values")
    entries = sorted(entries, key=lambda entry: -float(entry.get("score", 0)))
    masks = [entry["segmentation"] for entry in entries if entry.get("segmentation")]
    if not masks or len(masks) < len(entries):
        if masks:
            message = f"only {len(masks)} of the {len(entries)} entries have a mask, so all are read as boxes"
            warnings.warn(f"{path}: {message}", stacklevel=2)
        return _corners(entries)
    images = content.get("images", []) if isinstance(content, dict) else []
    sizes = [mask["size"] for mask in masks if isinstance(mask, dict)]
    sizes += [(image["height"], image["width"]) for image in images if image["id"] == entries[0].get("image_id")]
    size = sizes[0] if sizes else shape
    if size is None:
        raise InputError("polygons hold no image size, so shape=(H, W) must be given")
    require_pixels(size, PICTURE_PIXELS, "a mask")
    return Proposals.from_masks(_Masks(masks, size[:2]), [float(entry.get("score", 0)) for entry in entries])


def _corners(entries: list[dict[str, Any]]) -> np.ndarray:
    if not all(np.shape(entry.get("bbox", ())) == (4,) for entry in entries):
        raise InputError("expected every entry to have a segmentation, or every one a bbox of x, y, width, height")
    boxes = np.array([entry["bbox"] for entry in entries], float).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


class _Masks(Sequence[Any]):
    """Run-length masks and lists of polygons, decoded one at a time."""

    def __init__(self, encoded: list[Any], shape: tuple[int, ...]) -> None:
        self.encoded, self.shape = encoded, shape

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.encoded[index], list):
            return _rasterise(self.encoded[index], self.shape)
        (height, width), runs = self.encoded[index]["size"], self.encoded[index]["counts"]
        counts = _expand(runs) if isinstance(runs, str) else np.array(runs, np.int64)
        if counts.min() < 0 or counts.sum() != height * width or height * width > PICTURE_PIXELS:
            raise InputError(f"mask {index}: its runs do not fill {width}x{height}, or that is too large")
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T


def _rasterise(polygons: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` bool: the pixels whose centres lie in any of the polygons, each a list of x, y, x, y, ..."""
    from skimage.draw import polygon

    mask = np.zeros(shape, bool)
    # Some tools leave out the outer list when there is one polygon.
    is_single = not isinstance(polygons[0], list) or len(polygons[0]) == 2
    for outline in [polygons] if is_single else polygons:
        points = np.array(outline, float)
        if points.size % 2 or not (np.abs(points) < 2**24).all():
            raise InputError(f"expected a polygon as pairs of x and y in pixels, got {str(outline)[:60]}")
        if points.size >= 6:
            # COCO has pixel centres at halves. The nudge settles centres on an outline as pycocotools does.
            x, y = (points.reshape(-1, 2) - 0.5 - (1e-6, 1e-4)).T
            mask[polygon(y, x, shape)] = True
    return mask


def _compress(counts: np.ndarray) -> str:
    """From the fourth on, each run less the one two before; then signed 5-bit groups, 32 marking more."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    lengths = 1 + (np.where(values < 0, ~values, values)[:, None] >> (5 * _GROUPS + 4) > 0).sum(axis=1, keepdims=True)
    letters = 48 + (values[:, None] >> 5 * _GROUPS & 31) + 32 * (lengths - 1 > _GROUPS)
    return letters[lengths > _GROUPS].astype(np.uint8).tobytes().decode()


def _expand(text: str) -> np.ndarray:
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(letters < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    shifts = 5 * (np.arange(len(letters)) - np.repeat(starts, lengths))
    values = np.add.reduceat((letters & 31) << shifts, starts) - ((letters[ends] >> 4) << 5 * lengths)
    values[1::2], values[2::2] = values[1::2].cumsum(), values[2::2].cumsum()
    return values
