"""Proposals in COCO's results format: a JSON list of run-length masks, boxes and scores."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crispflow.types import InputError, Proposals
from crispflow.types.limits import PICTURE_PIXELS

_GROUPS = np.arange(7)


def coco_text(proposals: Proposals, image_id: int | str) -> str:
    """The JSON. COCO ranks by score, so a score that exceeds an earlier one is lowered to it."""
    column_major = proposals.superpixels.T.ravel()
    run_starts = np.flatnonzero(np.diff(column_major, prepend=-1))
    run_labels = column_major[run_starts]
    entries = []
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


def load_coco(path: Path) -> Proposals | np.ndarray:
    """One image's masks by falling score; or, if it has only boxes, those as ``(N, 4)`` corners."""
    entries = sorted(json.loads(path.read_text(encoding="utf-8-sig")), key=lambda entry: -entry.get("score", 0))
    if len({entry.get("image_id") for entry in entries}) > 1:
        raise InputError("expected the proposals of one image, got several image_id values")
    if not all(isinstance(entry.get("segmentation"), dict) for entry in entries) or not entries:
        boxes = np.array([entry["bbox"] for entry in entries], float).reshape(-1, 4)
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    masks = _Masks([entry["segmentation"] for entry in entries])
    return Proposals.from_masks(masks, [entry.get("score", 0) for entry in entries])


class _Masks(Sequence[Any]):
    """Run-length masks, decoded one at a time."""

    def __init__(self, encoded: list[dict[str, Any]]) -> None:
        self.encoded = encoded

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: Any) -> Any:
        (height, width), runs = self.encoded[index]["size"], self.encoded[index]["counts"]
        counts = _expand(runs) if isinstance(runs, str) else np.array(runs, np.int64)
        if counts.min() < 0 or counts.sum() != height * width or height * width > PICTURE_PIXELS:
            raise InputError(f"mask {index}: its runs do not fill {width}x{height}, or that is too large")
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T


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
