"""What the flow pipeline's stages may return, and its checks and conversions."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crispflow.pipelines.flow.interpolate.geodesics import as_cost
from crispflow.pipelines.flow.interpolate.interpolation import as_matches
from crispflow.types import InputError, Matches, as_array, as_flow, require_same_size, size_text
from crispflow.types.limits import PIPELINE_PIXELS, require_pixels, require_warpable

Matcher = Callable[[np.ndarray, np.ndarray], Matches]
# Fewer matches, or those of a smaller frame, may lie in one corner by chance.
_MIN_MATCHES, _MIN_SIDE = 30, 16
# Matches from frames of two thirds the size, or less, stay within this share of each side.
_CORNER = 0.67


class MatchSets(Matches):
    """`Matches` that are joined from several ``sets``. A flow pipeline takes the median of the flows from each set."""

    sets: tuple[Matches, ...]

    def __init__(self, sets: Sequence[Matches]) -> None:
        if not (isinstance(sets, Sequence) and sets and all(isinstance(each, Matches) for each in sets)):
            raise InputError("expected a list of one or more Matches")
        whole = joined(sets)
        super().__init__(whole.source, whole.target, whole.scores)
        object.__setattr__(self, "sets", tuple(sets))


def joined(parts: Sequence[Matches]) -> Matches:
    """Concatenate matches. The result has scores if every non-empty part has them."""
    if len(parts) == 1:
        return parts[0]
    scores = [part.scores for part in parts if part.scores is not None]
    source, target = np.vstack([part.source for part in parts]), np.vstack([part.target for part in parts])
    is_scored = bool(scores) and sum(map(len, scores)) == len(source)
    return Matches(source, target, np.concatenate(scores) if is_scored else None)


def as_match_sets(output: Any, first: np.ndarray) -> tuple[Matches, ...]:
    """A matcher's output for this first frame, as one or more sets."""
    parts = output.sets if isinstance(output, MatchSets) else [output]
    sets = tuple(as_found_matches(part, first.shape)[:] for part in parts)
    for matches in sets:
        _check_grid(matches, first)
    return sets


def as_found_matches(output: Any, shape: tuple[int, ...]) -> Matches:
    """As `as_matches`, except that a stage may find none."""
    if not isinstance(output, Matches):
        rows = as_array(output, "Matches, or rows of x1 y1 x2 y2,")
        output = Matches.from_rows(rows if rows.size else np.empty((0, 4)))
    return as_matches(output, shape) if len(output) else output


def _check_grid(matches: Matches, first: np.ndarray) -> None:
    """Refuse normalised coordinates, and warn of matches that seem to come from smaller copies of the frames."""
    shape = first.shape
    if len(matches) < _MIN_MATCHES or min(shape[:2]) < _MIN_SIDE:
        return
    if np.abs(matches.source).max() <= 1:
        raise InputError(f"all matches start between -1 and 1; expected pixels of the {size_text(shape)} frame")
    corner = _CORNER * np.array(shape[1::-1])
    if (matches.source >= corner).any():
        return
    # Right matches may start there too: if the camera has moved far, or if the rest of the frame is padding.
    is_padded = (first[-(shape[0] // 4) :] == first[-1, -1]).all()
    low, high = matches.source.min(axis=0), matches.source.max(axis=0)
    if (low < high / 8).all() and (matches.target < 1.2 * corner).all() and not is_padded:
        warnings.warn(
            f"all matches start in the top left {high[0] + 1:.0f}x{high[1] + 1:.0f} of the {size_text(shape)} frame; "
            "if they were found on smaller frames, scale them to this one",
            stacklevel=3,
        )


def require_flow_size(shape: tuple[int, ...]) -> None:
    """Raise if frames of this shape are too large for flow."""
    require_pixels(shape, PIPELINE_PIXELS, "flow")
    require_warpable(shape)


def as_dense_flow(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W, 2)`` finite float32 for a frame of this shape."""
    flow = as_flow(output)
    require_same_size("the flow", flow.shape, "the frame", shape)
    if not np.isfinite(flow).all():
        raise InputError("the flow holds NaN or infinite values")
    return flow


def as_frame_cost(output: Any, shape: tuple[int, ...]) -> np.ndarray:
    """``(H, W)`` float32 costs for a frame of this shape."""
    cost = as_cost(output)
    require_same_size("the cost map", cost.shape, "the frame", shape)
    return cost
