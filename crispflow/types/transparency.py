"""Alpha compositing over a background that keeps the picture's outline visible."""

import numpy as np

_BACKGROUNDS = (255, 0, 128)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_MIN_CONTRAST = 64


def is_mask(colours: np.ndarray, alpha: np.ndarray) -> bool:
    """Whether a fourth channel, ``(H, W)`` uint8 ``alpha``, really is the opacity of ``(H, W, C)`` colours.

    A fourth channel that is constant is padding. One that is hardly anywhere clear or opaque, beside colours that
    vary, is data such as depth or infrared.
    """
    if alpha.min() == alpha.max():
        return False
    return bool(((alpha == 0) | (alpha == 255)).mean() > 0.1 or (colours == colours[0, 0]).all())


def contrasting_background(colours: np.ndarray, alpha: np.ndarray) -> int:
    """Choose the background level: white, or black or grey if much more of the colours' outline shows against it."""
    inside = alpha > (int(alpha.min()) + int(alpha.max())) // 2
    padded = np.pad(inside, 1, "edge")
    interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    outline = colours[inside & ~interior]
    brightness = outline @ _LUMA if outline.shape[1] == 3 else outline[:, 0].astype(np.float32)
    shown = {level: (np.abs(brightness - level) >= _MIN_CONTRAST).mean() for level in _BACKGROUNDS}
    return next(level for level in _BACKGROUNDS if shown[level] >= 0.98 * max(shown.values()))


def composite(colours: np.ndarray, alpha: np.ndarray, background: int) -> np.ndarray:
    """Alpha-composite ``(H, W, C)`` uint8 ``colours`` with straight ``(H, W)`` uint8 ``alpha`` over a grey level."""
    weight = alpha[..., None].astype(np.uint16)
    return ((colours * weight + background * (255 - weight) + 127) // 255).astype(np.uint8)
