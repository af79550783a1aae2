"""The four faults that `crispflow.eval.diagnose` measures, done to an edge map by known amounts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crispflow.ops.filters import blur

# The patches that are erased or cluttered come from noise blurred by so many px, which makes gaps of about 15 px.
_PATCH_BLUR = 4.0
# The height of a map's strong lines is this quantile of it.
_STRONG = 0.995


@dataclass(frozen=True)
class Fault:
    """One way to spoil a map.

    Attributes:
        spoil: from an ``(H, W)`` float32 map, an amount and a generator to another such map.
        amounts: those that a study tries, ascending.
        wording: says an amount, by `str.format`.
    """

    spoil: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    amounts: tuple[float, ...]
    wording: str


def _shifted(strength: np.ndarray, pixels: float, _: np.random.Generator) -> np.ndarray:
    """Right and down by whole pixels, since interpolating would widen the lines too."""
    return np.pad(strength, (int(pixels), 0))[: strength.shape[0], : strength.shape[1]]


def _widened(strength: np.ndarray, sigma: float, _: np.random.Generator) -> np.ndarray:
    """Blurred, and raised so that its strong lines are as high as before."""
    blurred = blur(strength, sigma)
    return np.minimum(blurred * max(np.quantile(strength, _STRONG) / max(np.quantile(blurred, _STRONG), 1e-6), 1), 1)


def _with_gaps(strength: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    return strength * ~_patches(strength.shape, share, rng)


def _with_clutter(strength: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The false lines are the map's own, turned by half a circle, so they look like true ones."""
    return np.maximum(strength, strength[::-1, ::-1] * _patches(strength.shape, share, rng))


def _patches(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
    noise = blur(rng.standard_normal(shape, np.float32), _PATCH_BLUR)
    return noise <= np.quantile(noise, share)


# By the key of the diagnosis's metric.
FAULTS = {
    "offset": Fault(_shifted, (1, 2, 4), "shifted by {:g} px on each axis"),
    "width": Fault(_widened, (1, 2, 4), "blurred by {:g} px"),
    "gaps": Fault(_with_gaps, (0.1, 0.25, 0.5), "{:.0%} erased"),
    "clutter": Fault(_with_clutter, (0.25, 0.5, 1), "false lines over {:.0%}"),
}
