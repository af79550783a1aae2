"""A candidate's features: its place and shape, its outline, the contours inside it, and how it stands out."""

import numpy as np

from crispflow.pipelines.proposals.cues import cue_pool
from crispflow.pipelines.proposals.pooling import Columns
from crispflow.pipelines.proposals.scene import Scene

_TINY = np.float32(1e-4)


class Features:
    """Maps ``(N, W)`` bit sets of one scene to ``(N, F)`` float32. Any ``(S, K)`` descriptors add their means."""

    def __init__(self, scene: Scene, descriptors: np.ndarray | None = None) -> None:
        self.pool = cue_pool(scene, descriptors)
        self.size = np.array(scene.superpixels.shape[::-1], np.float32)
        self.whole = {name: values.sum(axis=0).astype(np.float32) for name, values in self.pool.inside.items()}
        self.looks = [name for name in ("colour", "embedding") if name in self.whole]

    def __call__(self, sets: np.ndarray) -> np.ndarray:
        return self.with_boxes(sets)[0]

    def with_boxes(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features, and the sets' ``(N, 4)`` boxes."""
        inside, outline, boxes = self.pool(sets)
        parts = [*self._shape(inside, outline, boxes), *_contours(inside, outline), *self._contrast(inside, outline)]
        if "descriptors" in inside:
            parts.append(inside["descriptors"] / inside["area"][:, None])
        return np.vstack([part.T for part in parts], dtype=np.float32).T, boxes

    def _shape(self, inside: Columns, outline: Columns, boxes: np.ndarray) -> list[np.ndarray]:
        area, frame = inside["area"], inside["frame"]
        x, y, xx, yy, xy = inside["moments"].T / area
        xx, yy, xy = (xx - x * x).clip(1e-7), (yy - y * y).clip(1e-7), xy - x * y
        unit = np.sqrt(self.size.prod())
        left, top, right, bottom = boxes.T / unit
        width, height = (boxes[:, 2:] - boxes[:, :2]).T / unit
        perimeter = outline["chord"] + frame.sum(axis=1) + _TINY
        spread = np.sqrt((xx * yy - xy * xy).clip(1e-14))
        ratios = [area, width / height, xx / yy, perimeter / np.sqrt(area), perimeter / (width + height)]
        centred = np.abs(x - (left + right) / 2) / width, (y - (top + bottom) / 2) / height
        places = [top * unit / self.size[1], bottom * unit / self.size[1], np.abs(x * unit / self.size[0] - 0.5)]
        touching = [np.minimum(frame[:, 0], frame[:, 2]), np.maximum(frame[:, 0], frame[:, 2]), *frame[:, 1::2].T]
        return [
            *map(np.log, ratios),
            *centred,
            *places,
            *(np.sqrt(side / perimeter) for side in touching),
            *map(np.sqrt, (area, width, height, xx / width**2, yy / height**2)),
            area / (width * height),
            (area / spread).clip(0, 15),
            (np.abs(xy) / np.sqrt(xx * yy)).clip(0, 1),
            outline["chord"] / (outline["length"] + _TINY),
        ]

    def _contrast(self, inside: Columns, outline: Columns) -> list[np.ndarray]:
        area, length = inside["area"][:, None], outline["length"][:, None] + _TINY
        rest = (1 - area).clip(1e-3)
        own = inside["traits"] / area
        parts = [
            own,
            np.sqrt((inside["squared traits"] / area - own**2).clip(0)),
            own - (self.whole["traits"] - inside["traits"]) / rest,
            own - outline["far traits"] / length,
            (outline["near traits"] - outline["far traits"]) / length,
        ]
        for name in self.looks:
            mean, around = inside[name] / area, outline[name] / length
            elsewhere = (self.whole[name] - inside[name]) / rest
            parts += [_norm(mean - around), _norm(mean - elsewhere), _norm(around - elsewhere), _norm(around)]
            parts.append(np.sqrt((inside[f"squared {name}"] / inside["area"] - _norm(mean) ** 2).clip(0)))
        return parts


def _contours(inside: Columns, outline: Columns) -> list[np.ndarray]:
    length, root_area = outline["length"][:, None] + _TINY, np.sqrt(inside["area"])[:, None]
    inner = (inside["contour"] - outline["contour"]).clip(0) / 2
    inner_length = (inside["length"] - outline["length"]).clip(0)[:, None] / 2
    return [
        outline["contour"] / length,
        np.log1p((length - outline["contour"][:, :2]).clip(0) / root_area),
        np.log1p(inner / root_area),
        inner[:, :2] / (inner_length + 0.01),
        np.log1p(inner_length / root_area),
        outline["facing height"] / (outline["facing"] + 0.01),
    ]


def _norm(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nd,nd->n", rows, rows))
