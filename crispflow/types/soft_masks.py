"""Whether the greys of a set of images are the levels of soft masks, or labels.

A PNG does not say which it holds. Labels meet at a step, whatever their numbers; the levels of a soft mask fade.
"""

from dataclasses import dataclass, field

import numpy as np

SOFT_OPTION = "for a mask pass soft=True, --soft or floats in [0, 1]; for labels, soft=False, --no-soft or int32"

# Labels that are numbered along the rows, as superpixels are, fade along half of their outlines.
_MOST = 2 / 3
# Labels drawn at random for each pixel fade at three quarters of them.
_NEARLY_ALL = 0.9
# Up to so many dark values are labels, though they lie in order as the layers of a retina do.
_FEW = 16


def white_of(values: np.ndarray) -> int | None:
    """The value of white in the types that pictures have. Other types state none."""
    return {"b1": 1, "u1": 255, "u2": 65535}.get(values.dtype.str[1:])


@dataclass
class Fading:
    """The pixels of a set that lie on an outline, and how many of them fade.

    A pixel fades if it has both a darker and a brighter neighbour, or none that differs by more than one level.

    Attributes:
        bright: the fading ones and all, among the greys from half to below white.
        dark: the same among all greys, of the images that have many and only dark ones.
    """

    bright: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))
    dark: np.ndarray = field(default_factory=lambda: np.zeros(2, np.int64))

    def add(self, image: np.ndarray, values: set[int]) -> None:
        """Count an ``(H, W)`` image of whole numbers, whose distinct ``values`` are given less black and void."""
        import cv2

        white = 255 if image.dtype.kind == "f" else white_of(image)
        if white is None or not values or min(values) < 0 or max(values) > white:
            return
        greys = values - {white}
        bright = {value for value in greys if value > white / 2}
        # One grey between black and white is a trimap's.
        if len(greys) < (2 if bright else _FEW):
            return
        levels, square = np.ascontiguousarray(image, np.uint16), np.ones((3, 3), np.uint8)
        down, up = levels - cv2.erode(levels, square), cv2.dilate(levels, square) - levels
        step = np.maximum(down, up)
        on_outline = np.isin(levels, list(bright or greys), kind="table") & (step > 0)
        fades = on_outline & ((np.minimum(down, up) > 0) | (step == 1))
        counts = self.bright if bright else self.dark
        counts += np.count_nonzero(fades), np.count_nonzero(on_outline)

    @property
    def is_soft(self) -> bool:
        """Whether most of the bright greys fade."""
        return bool(self.bright[0] > _MOST * self.bright[1])

    @property
    def is_faint(self) -> bool:
        """Whether there are only dark greys, and they fade: a faint soft mask, or labels that lie in order."""
        return bool(not self.bright[1] and self.dark[0] > _NEARLY_ALL * self.dark[1])
