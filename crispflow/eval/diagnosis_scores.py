"""Why an edge map scores as it does: its offset, its lines' width, its gaps and its clutter."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from crispflow.eval.boundary_counts import as_edges_and_boundaries
from crispflow.eval.files.edge_maps import edge_columns, pair_edge_maps
from crispflow.eval.files.pairs import are_files
from crispflow.eval.items import Progress, score_items
from crispflow.eval.scores import Row, Score, ratio
from crispflow.ops.filters import blur
from crispflow.ops.outlines import distance_to

# The largest offset and half the largest width, in px; and the step of a profile across a line.
_SPAN, _STEP = 8, 0.25
_LEAST_REACH, _REACH_SHARE = 4, 0.0075
_MOST_POINTS = 4000

DIAGNOSIS_PROTOCOL = {
    "offset": f"from the truth to the map: the peak of their cross-correlation within {_SPAN} px, summed over images",
    "reach": f"{_REACH_SHARE} of the diagonal, and at least {_LEAST_REACH} px",
    "gaps": "the share of true outline across which, within the reach, the map stays below a quarter of the height "
    "that it reaches at the ninth decile of that image's outline",
    "width": "the mean full width at half height of the lines at the rest of the true outline",
    "clutter": "the share of the map's mass that is more than twice the reach from every annotator's lines",
}

# By name, a vector that is summed over images.
Record = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Score):
    """Four faults of edge maps, none of which depends on their scale."""

    task = "diagnosis"

    records: list[Record]

    @property
    def offset(self) -> tuple[float, float]:
        """``(dx, dy)`` in px, from the true outlines to the map's."""
        return self.summary["dx"], self.summary["dy"]

    @property
    def width(self) -> float:
        """The lines' full width at half their height, in px."""
        return self.summary["width"]

    @property
    def gaps(self) -> float:
        """The share of the true outlines that is left open."""
        return self.summary["gaps"]

    @property
    def clutter(self) -> float:
        """The share of the maps' mass that lies far from any true outline."""
        return self.summary["clutter"]

    @property
    def summary(self) -> Row:
        return _figures({key: np.sum([record[key] for record in self.records], axis=0) for key in self.records[0]})

    @property
    def per_image(self) -> list[Row]:
        return [{"name": name, **_figures(record)} for name, record in zip(self.names, self.records, strict=True)]


def diagnose(
    maps: Any,
    truths: Any,
    *,
    split: str | None = None,
    subset: bool = False,
    names: Sequence[str] | None = None,
    progress: Progress | None = None,
    executor: Executor | None = None,
) -> Diagnosis:
    """Measure edge maps' systematic offset, line width, gaps and clutter. The arguments are those of `boundaries`."""
    if are_files(maps, truths, split=split, subset=subset):
        names, maps, truths, _ = edge_columns(pair_edge_maps(maps, truths, split, subset), False)
    labels, records = score_items(
        diagnosis_record, maps, truths, item_ndim=2, names=names, progress=progress, executor=executor
    )
    return Diagnosis(dict(DIAGNOSIS_PROTOCOL), labels, records)


def diagnosis_record(edges: Any, truths: Any) -> Record:
    """One image's correlation under ``offset``, and a numerator with its denominator for each other figure."""
    strength, lines = as_edges_and_boundaries(edges, truths)
    votes, reach = (
        np.asarray(np.mean(lines, axis=0), np.float32),
        max(_LEAST_REACH, _REACH_SHARE * np.hypot(*strength.shape)),
    )
    heights, widths = np.hstack([_lines_across(strength, own, reach) for own in lines])
    is_drawn = heights > (np.percentile(heights, 90) / 4 if len(heights) else 0)
    far_mass = strength[distance_to(votes > 0) > 2 * reach].sum(dtype=float)
    return {
        "offset": _correlation(strength, votes).ravel(),
        "width": np.array([widths[is_drawn].sum(), is_drawn.sum()]),
        "gaps": np.array([len(heights) - is_drawn.sum(), len(heights)], float),
        "clutter": np.array([far_mass, strength.sum(dtype=float)]),
    }


def correlation_peaks(correlations: np.ndarray) -> np.ndarray:
    """``(..., 2)`` offsets from ``(..., D)`` sums of records, to a fraction of a pixel; NaN where nothing is drawn."""
    side = 2 * _SPAN + 3
    flat = correlations.reshape(-1, side, side)
    # Along parallel lines every offset fits, and 0 is meant.
    prior = 1 - 1e-4 * np.hypot(*np.indices((side - 2, side - 2)) - _SPAN)
    best = (flat[:, 1:-1, 1:-1] * prior).reshape(len(flat), -1).argmax(axis=1)
    items, (y, x) = np.arange(len(flat)), np.add(np.divmod(best, side - 2), 1)
    peak, offsets = flat[items, y, x], []
    for place, (dy, dx) in ((x, (0, 1)), (y, (1, 0))):
        before, after = flat[items, y - dy, x - dx], flat[items, y + dy, x + dx]
        vertex = (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-3 * peak + 1e-12)
        offsets.append(np.where(peak > 0, place - _SPAN - 1 + vertex.clip(-0.5, 0.5), np.nan))
    return np.stack(offsets, axis=-1).reshape(*correlations.shape[:-1], 2)


def _figures(sums: Record) -> Row:
    dx, dy = correlation_peaks(sums["offset"]).tolist()
    return {"dx": dx, "dy": dy, **{key: float(ratio(*sums[key])) for key in ("width", "gaps", "clutter")}}


def _correlation(strength: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """By dy and dx, the map's sum along the moved outlines, at a peak height of 1. The blur gives a flat top a peak."""
    padded, (y, x) = np.pad(blur(strength, 1.5), _SPAN + 1, mode="edge"), np.nonzero(votes)
    shifts = range(2 * _SPAN + 3)
    sums = [[padded[y + dy, x + dx].astype(float) @ votes[y, x] for dx in shifts] for dy in shifts]
    return ratio(np.array(sums), strength.max(), 0.0)


def _lines_across(strength: np.ndarray, line: np.ndarray, reach: float) -> np.ndarray:
    """``(2, N)``: at points of a true outline, the map's greatest height across it, and that line's width in px."""
    points = np.argwhere(line)
    points = points[:: 1 + len(points) // _MOST_POINTS]
    # The normal is the main axis of the structure tensor.
    smooth = blur(line.astype(np.float32), 1.0)
    gx, gy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    angles = np.arctan2(*(blur(each, 2.0)[tuple(points.T)] for each in (2 * gx * gy, gx**2 - gy**2))) / 2
    steps = np.arange(-round((reach + _SPAN) / _STEP), round((reach + _SPAN) / _STEP) + 1) * _STEP
    places = points.T[..., None] + np.stack([np.sin(angles), np.cos(angles)])[..., None] * steps
    profiles = map_coordinates(strength, places, order=1)
    crests = np.where(np.abs(steps) <= reach, profiles, -1).argmax(axis=1)[:, None]
    heights, indices = np.take_along_axis(profiles, crests, 1), np.arange(len(steps))
    # The line is the run of samples round the crest that are at least half as high. Its two ends count in part.
    shares = np.clip(ratio(profiles - heights / 2, np.abs(np.gradient(profiles, axis=1)) + 1e-9) + 0.5, 0, 1)
    first = np.where((shares == 0) & (indices < crests), indices, -1).max(axis=1, keepdims=True)
    last = np.where((shares == 0) & (indices > crests), indices, len(steps)).min(axis=1, keepdims=True)
    return np.stack([heights[:, 0], _STEP * (shares * ((indices > first) & (indices < last))).sum(axis=1)])
