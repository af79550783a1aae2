"""COCO's JSON: masks as run lengths or polygons, lists of results, and one image's annotations."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.io.files import reading
from crispflow.io.polygons import as_points, fill_polygon
from crispflow.types import InputError, Proposals, naming, require_same_size
from crispflow.types.instances import Cutout, DrawnMasks
from crispflow.types.limits import PICTURE_PIXELS, require_pixels

_GROUPS = np.arange(7)
_NUMBERED_NAME = re.compile(r"(\d+)|.*_(0\d{11})", re.ASCII)


def coco_image_id(name: int | str) -> int | str:
    """The number in a name such as ``000139`` or ``COCO_val2014_000000000139``; any other name as it is."""
    numbered = _NUMBERED_NAME.fullmatch(str(name))
    return int(numbered[1] or numbered[2]) if numbered else name


def coco_text(proposals: Proposals, image_id: int | str) -> str:
    """Proposals as COCO results in JSON. COCO ranks by score, so one that exceeds an earlier one is lowered to it."""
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


def load_json(path: Path) -> Any:
    """The content of a JSON file, which may begin with a byte order mark."""
    return json.loads(path.read_bytes())


def by_image(entries: Any) -> dict[Any, list[dict[str, Any]]]:
    """Annotations or results by their ``image_id``."""
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError("expected COCO's list of results, or its annotation file")
    groups: dict[Any, list[dict[str, Any]]] = {}
    for entry in entries:
        groups.setdefault(entry.get("image_id"), []).append(entry)
    return groups


def load_coco(path: Path, shape: tuple[int, ...] | None = None) -> Proposals | np.ndarray:
    """One image's masks by falling score; or, if it has only boxes, those as ``(N, 4)`` corners.

    The file is a list of results, or an annotation file. Polygons are drawn at the size that the file gives,
    or else at ``shape``.
    """
    content = load_json(path)
    groups = by_image(content.get("annotations") if isinstance(content, dict) else content)
    if len(groups) > 1:
        raise InputError("expected the proposals of one image, got several image_id values")
    images = content.get("images", []) if isinstance(content, dict) else []
    sizes = [(image["height"], image["width"]) for image in images if image["id"] in groups]
    return ranked(next(iter(groups.values()), []), sizes[0] if sizes else shape, path)


def ranked(
    entries: list[dict[str, Any]], shape: tuple[int, ...] | None, source: object, *, has_masks: bool = False
) -> Proposals | np.ndarray:
    """One image's entries by falling score: `Proposals` if they or their file ``has_masks``, and else boxes.

    Among masks, an empty ``segmentation`` is an empty mask, and an entry with none is its box. Errors name ``source``.
    """
    with naming(source):
        entries = sorted(entries, key=lambda entry: -float(entry.get("score", 0)))
        if not (has_masks or any(entry.get("segmentation") for entry in entries)):
            return _corners(entries)
        masks: list[Any] = [[] if entry.get("segmentation") == [] else segmentation_of(entry) for entry in entries]
        size = next((mask["size"] for mask in masks if isinstance(mask, dict)), shape)
        if size is None:
            raise InputError("polygons hold no image size, so shape=(H, W) must be given")
        require_pixels(size, PICTURE_PIXELS, "a mask")
        drawn = DrawnMasks(tuple(size[:2]), [partial(decode, mask, size[:2]) for mask in masks])
        return Proposals.from_masks(drawn or np.asarray(drawn), [float(entry.get("score", 0)) for entry in entries])


@dataclass(frozen=True, eq=False)
class CocoObjects:
    """One image's ground truth: its ``(H, W)``, its annotations as the file has them, and their classes from 1."""

    shape: tuple[int, int]
    entries: list[dict[str, Any]]
    classes: list[int]

    def cutouts(self) -> Iterator[Cutout | None]:
        """Each annotation's mask, or None if that is empty."""
        for index, entry in enumerate(self.entries):
            with reading(f"annotation {entry.get('id', index)}", "a mask"):
                mask = decode(segmentation_of(entry, self.shape), self.shape)
            cutout = Cutout.of(mask)
            yield cutout and cutout._replace(mask=cutout.mask.copy())

    def decoded(self) -> tuple[list[Cutout], np.ndarray, np.ndarray]:
        """The single objects that are not empty, their classes, and ``(H, W)`` bool where only crowds are."""
        objects, classes, crowds = [], [], np.zeros(self.shape, bool)
        for entry, number, cutout in zip(self.entries, self.classes, self.cutouts(), strict=True):
            if cutout and is_crowd(entry):
                crowds[cutout.window] |= cutout.mask
            elif cutout:
                objects.append(cutout)
                classes.append(number)
        for cutout in objects:
            crowds[cutout.window] &= ~cutout.mask
        return objects, np.array(classes, np.int64), crowds


def is_crowd(entry: dict[str, Any]) -> bool:
    """An annotation's ``iscrowd``, which some tools write as text.

    CVAT, which gives every annotation the attribute ``occluded``, sets it on each mask that was drawn with the brush.
    """
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and "occluded" in attributes and isinstance(entry.get("segmentation"), dict):
        return False
    return str(entry.get("iscrowd")).lower() in ("1", "1.0", "true")


def segmentation_of(entry: dict[str, Any], shape: tuple[int, ...] | None = None) -> Any:
    """An annotation's RLE, or its polygons of three or more points; with neither, its box as a polygon.

    Raises if it cannot be decoded, at the image's ``(H, W)`` if that is given.
    """
    encoded = entry.get("segmentation")
    if not encoded:
        x0, y0, x1, y1 = _corners([entry])[0].tolist()
        encoded = [[x0, y0, x1, y0, x1, y1, x0, y1]]
    if isinstance(encoded, list):
        return [points.ravel().tolist() for points in _polygons(encoded)]
    if shape:
        require_same_size("the mask", tuple(encoded["size"]), "its image", shape)
    _run_lengths(encoded)
    return encoded


def encode_runs(cutout: Cutout, shape: tuple[int, ...]) -> dict[str, Any]:
    """A mask in an image of ``(H, W)`` as COCO's compressed run lengths, which go down each column in turn."""
    height, width = shape
    rows, columns = np.nonzero(np.diff(cutout.mask, axis=0, prepend=False, append=False))
    flips, times = np.unique((columns + cutout.x) * height + rows + cutout.y, return_counts=True)
    # A run that ends at the foot of one column and starts again at the head of the next is one run.
    flips = flips[(times == 1) & (flips < height * width)]
    return {"size": [height, width], "counts": _compress(np.diff(flips, prepend=0, append=height * width))}


def _corners(entries: list[dict[str, Any]]) -> np.ndarray:
    if not all(np.shape(entry.get("bbox", ())) == (4,) for entry in entries):
        raise InputError("expected every entry to have a segmentation, or every one a bbox of x, y, width, height")
    boxes = np.array([entry["bbox"] for entry in entries], float).reshape(-1, 4)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def decode(encoded: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` bool from runs, or from polygons, which hold the pixels whose centres lie in any of them."""
    if isinstance(encoded, list):
        mask = np.zeros(shape, bool)
        for points in _polygons(encoded):
            # COCO has pixel centres at halves. The nudge settles centres on an outline as pycocotools does.
            fill_polygon(mask, points - 0.5 - (1e-6, 1e-4))
        return mask
    counts = _run_lengths(encoded)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(encoded["size"][::-1]).T


def _run_lengths(encoded: dict[str, Any]) -> np.ndarray:
    (height, width), runs = encoded["size"], encoded["counts"]
    counts = _expand(runs) if isinstance(runs, str) else np.array(runs, np.int64)
    if counts.min() < 0 or counts.sum() != height * width or height * width > PICTURE_PIXELS:
        raise InputError(f"a mask's runs do not fill {width}x{height}, or that is too large")
    return counts


def _polygons(outlines: list[Any]) -> Iterator[np.ndarray]:
    """The polygons of three or more points, each as ``(N, 2)``, from COCO's lists of x, y, x, y, ..."""
    # Some tools leave out the outer list when there is one polygon.
    is_single = outlines and (not isinstance(outlines[0], list) or len(outlines[0]) == 2)
    return (points for points in map(as_points, [outlines] if is_single else outlines) if len(points) >= 3)


def _compress(counts: np.ndarray) -> str:
    """COCO's RLE string: counts from the fourth on are differences, in signed 5-bit groups with a continuation bit."""
    values = counts.copy()
    values[3:] -= counts[1:-2]
    magnitudes = np.where(values < 0, ~values, values)[:, None]
    lengths = 1 + (magnitudes >> (5 * _GROUPS + 4) > 0).sum(axis=1, keepdims=True)
    five_bits = values[:, None] >> 5 * _GROUPS & 31
    continues = lengths - 1 > _GROUPS
    letters = 48 + five_bits + 32 * continues
    return letters[lengths > _GROUPS].astype(np.uint8).tobytes().decode()


def _expand(text: str) -> np.ndarray:
    """The run lengths in an RLE string of `_compress`."""
    letters = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(letters < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    shifts = 5 * (np.arange(len(letters)) - np.repeat(starts, lengths))
    unsigned = np.add.reduceat((letters & 31) << shifts, starts)
    sign_bits = letters[ends] >> 4
    values = unsigned - (sign_bits << 5 * lengths)
    values[1::2], values[2::2] = values[1::2].cumsum(), values[2::2].cumsum()
    return values
