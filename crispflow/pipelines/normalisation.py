"""Normalisation of edge strengths, which puts the maps of all detectors on one scale."""

import math
from dataclasses import dataclass

import numpy as np

from crispflow.ops.kernels import kernel
from crispflow.types import EdgeMap, InputError, choose

# A contour gets the normalised strength 0.5 when stronger ones cover this share of the image.
_HALF_DENSITY = 0.015
_STEEPNESS = 1.5
_KNOTS = 128
# A map's strong edges are as high as this many ridge pixels are: a short line, and more than a stray speck.
_STRONG_LENGTH = 40
# A ridge of this share of their height is strong too.
_STRONG_SHARE = 0.7
# A map that is lower than this holds only a detector's noise.
_FAINTEST = 0.03


@dataclass(frozen=True, eq=False)
class StrengthNormaliser:
    """A monotone, piecewise linear mapping from a map's ``own`` values to normalised, ``common`` ones in [0, 1]."""

    own: np.ndarray
    common: np.ndarray

    @classmethod
    def of(cls, edges: EdgeMap, scale: float | None = None) -> "StrengthNormaliser":
        """Fit it by rank normalisation, on the total length of all stronger ridges; or else multiply by ``scale``.

        That length depends on neither the lines' width nor any monotone rescaling of the map. But it weakens
        the edges of a picture that has many, which `by_height` does not.
        """
        if scale is not None:
            require_edge_scale(scale)
            return cls(np.array([0, min(1, 1 / scale)]), np.array([0, min(1, scale)]))
        ridges = _sorted_ridges(edges)
        if len(ridges) == 0:
            return cls.of(edges, 1.0)
        own = np.unique(ridges[-np.geomspace(1, len(ridges), _KNOTS).astype(int)])
        # Equal values, as in a binary map, share their middle rank.
        stronger = len(ridges) - (ridges.searchsorted(own, "left") + ridges.searchsorted(own, "right")) / 2
        common = 1 / (1 + (stronger / edges.strength.size / _HALF_DENSITY) ** _STEEPNESS)
        return cls(np.append(0.0, own), np.append(0.0, common))

    @classmethod
    def by_height(cls, edges: EdgeMap, scale: float | None = None, faintest: float = _FAINTEST) -> "StrengthNormaliser":
        """Scale the map so that its strong edges are at 1, however many they are; or else multiply by ``scale``.

        A map whose strong edges are below ``faintest`` is scaled as if they were there.
        """
        if scale is not None or len(ridges := _sorted_ridges(edges)) == 0:
            return cls.of(edges, 1.0 if scale is None else scale)
        height, highest = max(float(ridges[-_STRONG_LENGTH:][0]), faintest), float(ridges[-1])
        # The little that is higher still keeps its order.
        return cls(np.array([0, height, max(highest, 1.01 * height)]), np.array([0, 0.99, 1]))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Normalise the values, as float32."""
        return np.interp(values, self.own, self.common).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Map normalised values back to the map's own scale, as float32."""
        return np.interp(values, self.common, self.own).astype(np.float32)


SCALINGS = {"rank": StrengthNormaliser.of, "height": StrengthNormaliser.by_height}


def scaling_of(stage: object) -> str:
    """The name in `SCALINGS` that a stage gives as its ``scaling``: the scale on which it wants its edges."""
    return getattr(stage, "scaling", "height")


def normaliser_for(stage: object, edges: EdgeMap, scale: float | None = None) -> StrengthNormaliser:
    """The one that puts these edges on the stage's scale."""
    return choose(SCALINGS, scaling_of(stage), "scaling")(edges, scale)


def require_edge_scale(scale: float | None) -> None:
    """Raise unless `StrengthNormaliser.of` takes this scale."""
    if scale is not None and not (math.isfinite(scale) and scale > 0):
        raise InputError(f"expected a positive edge scale, got {scale}")


def line_density(edges: EdgeMap) -> float:
    """The share of the image that strong ridges cover. Most of a texture's are weaker."""
    ridges = _sorted_ridges(edges)
    least = _STRONG_SHARE * ridges[-_STRONG_LENGTH:][0] if len(ridges) else 0
    return int(np.count_nonzero(ridges >= least)) / edges.strength.size


def _sorted_ridges(edges: EdgeMap) -> np.ndarray:
    return np.sort(edges.strength[_is_ridge(np.pad(edges.strength, 1, "edge"))])


@kernel
def _is_ridge(padded: np.ndarray) -> np.ndarray:
    """Whether a pixel is a maximum in two of four directions; a line's flank is in one at most."""
    ridges = np.empty((padded.shape[0] - 2, padded.shape[1] - 2), np.bool_)
    for y in range(ridges.shape[0]):
        above, row, below = padded[y], padded[y + 1], padded[y + 2]
        for x in range(ridges.shape[1]):
            value = row[x + 1]
            peaks = np.int32((value > row[x]) & (value >= row[x + 2]))
            for shift in range(3):
                peaks += (value > above[x + shift]) & (value >= below[x + 2 - shift])
            ridges[y, x] = peaks >= 2
    return ridges
