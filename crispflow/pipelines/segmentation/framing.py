"""How an image lay in the network's input, which decides how a result of another aspect lies on the image."""

import numpy as np

from crispflow.types import InputError, choose, size_text

# The share of the spare room that lies above and to the left of the image.
_FRAMINGS = {"stretched": None, "letterboxed": 0.5, "padded": 0.0}


def spanning(array: np.ndarray, shape: tuple[int, ...], framing: str | None) -> np.ndarray:
    """The part of ``(..., h, w)`` values that covers an image of ``(H, W)``."""
    (height, width), (rows, columns) = shape[:2], array.shape[-2:]
    if array.ndim == 3 and array.shape[:2] == (height, width) != (rows, columns):
        raise InputError(f"expected class scores of shape (K, h, w), got {array.shape}; move the classes to the front")
    if framing is None:
        _require_same_aspect(array.shape, height, width)
    before = None if framing is None else choose(_FRAMINGS, framing, "framing")
    if before is None:
        return array
    zoom = min(rows / height, columns / width)
    for axis, length in ((-2, height * zoom), (-1, width * zoom)):
        array = _cropped(array, axis, before * (array.shape[axis] - length), length)
    return array


def _require_same_aspect(coarse: tuple[int, ...], height: int, width: int) -> None:
    """Some one stride must give both sides, if each may be rounded either way."""
    rows, columns = coarse[-2:]
    if max((rows - 1) / height, (columns - 1) / width) <= min((rows + 1) / height, (columns + 1) / width):
        return
    sizes = f"the coarse segmentation is {size_text((rows, columns))} but the image is {size_text((height, width))}"
    is_turned = (rows - columns) * (height - width) < 0
    doubt = f"is one of them turned{', or do the classes come last' * (len(coarse) == 3)}? If not, " * is_turned
    raise InputError(
        f"{sizes}; {doubt}say how the network framed it, with framing= or --framing: stretched (SAM 2, SegFormer), "
        "letterboxed (YOLO), or padded below and to the right (SAM 1)"
    )


def _cropped(array: np.ndarray, axis: int, start: float, length: float) -> np.ndarray:
    """Resample so many cells from ``start`` on, which need not be whole: linearly for scores, else by the nearest."""
    count, last = max(1, round(length)), array.shape[axis] - 1
    centres = (start + (np.arange(count) + 0.5) * length / count - 0.5).clip(0, last)
    if array.dtype.kind != "f" or not np.isfinite(array).all() or (array == np.rint(array)).all():
        # Of an odd margin, the larger half comes last.
        return array.take(np.ceil(centres - 0.501).astype(int), axis)
    low, shares = centres.astype(int), (centres % 1).astype(np.float32).reshape(-1, *[1] * (-1 - axis))
    return (1 - shares) * array.take(low, axis) + shares * array.take(np.minimum(low + 1, last), axis)
