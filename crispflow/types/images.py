"""Conversion of the images that users bring to ``(H, W, 3)`` uint8 RGB."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from crispflow.types.arrays import RESIZING_OVERSHOOT, as_array, deep_grey, drop_unit_axes, require_unit_range
from crispflow.types.colour_spaces import profile_transform, profiled_to_srgb
from crispflow.types.errors import InputError
from crispflow.types.intensities import RANGE_OPTION, Bounds, IntensityRange, as_intensity_range, stretch, used_range
from crispflow.types.transparency import as_alpha, composite, contrasting_background

# A clip that fades in is bright within this many frames.
_FADE_FRAMES = 100
# An 8-bit image is faint if it stays below this.
_FAINT_LEVELS = 16
_STRETCHED = "are stretched from black to white"


@dataclass(frozen=True, eq=False)
class RawImage:
    """An image's values as they are stored.

    Attributes:
        values: ``(H, W, 1)`` or ``(H, W, 3)`` of any real type.
        alpha: ``(H, W)`` uint8, not premultiplied; None if it has none.
        bits: the depth of unsigned values, if the format states it.
        inverted: whether the lowest value is white.
        profile: the ICC profile that says what colours the values are, if any.
        source: the file that it was read from, if any.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    bits: int | None = None
    inverted: bool = False
    profile: bytes | None = None
    source: str = ""

    @property
    def white(self) -> int | None:
        """The highest value of bool, 8-bit and 16-bit unsigned data. Other types have no range of their own."""
        kind, size = self.values.dtype.kind, self.values.itemsize
        if kind == "b":
            return 1
        return 2 ** (self.bits or 8 * size) - 1 if kind == "u" and size <= 2 else None

    def visible(self) -> np.ndarray:
        """The values, without those of fully transparent pixels."""
        hides = self.alpha is not None and self.alpha.any() and not self.alpha.all()
        return self.values[self.alpha != 0] if hides else self.values


def as_image(image: Any, *, intensity_range: IntensityRange = None) -> np.ndarray:
    """Convert to ``(H, W, 3)`` uint8 RGB, C-contiguous.

    Args:
        image: grey or RGB, with or without alpha; an array, a tensor, or a PIL image, whose EXIF orientation and ICC
            profile are applied. Channels may come first or last, and axes of length one are dropped. What is
            transparent gets a background that contrasts with the rest.
        intensity_range: the values that become black and white, or ``"auto"`` for the image's own lowest and
            highest. By default floats span [0, 1], uint16 its type or the fewer bits that it holds, and other
            integers 0-255. Floats a little outside that, as resizing leaves them, are clipped.
    """
    return next(as_images([image], intensity_range=intensity_range))


def as_images(images: Iterable[Any], *, intensity_range: IntensityRange = None) -> Iterator[np.ndarray]:
    """`as_image` for each frame of a pair or a clip, with one range and one background for them all."""
    convert = _converter(images, intensity_range)
    for raw in map(raw_image, images):
        # Stages hand each other this form, so it is not checked again.
        is_converted = raw.values.dtype == np.uint8 and raw.values.shape[2] == 3
        yield convert(raw, warn=not is_converted)


def as_pictures(images: Iterable[Any], intensity_range: IntensityRange = None) -> Iterator[np.ndarray]:
    """`as_images` for what is only to be shown or saved, which may well be faint."""
    convert = _converter(images, intensity_range)
    return (convert(raw_image(image), warn=False) for image in images)


def as_picture(image: Any, intensity_range: IntensityRange = None) -> np.ndarray:
    """`as_pictures` for one."""
    return next(as_pictures([image], intensity_range))


def _converter(images: Iterable[Any], intensity_range: IntensityRange) -> "ImageConverter":
    intensity_range = as_intensity_range(intensity_range)
    # What has no length may be a camera, which is read twice only if the user asks for that.
    can_reread = not isinstance(images, Iterator) and (isinstance(images, Sized) or intensity_range == "auto")
    if intensity_range == "auto" and not can_reread:
        raise InputError("intensity_range='auto' reads the frames twice; pass a list, or give two values")
    return ImageConverter(intensity_range, (lambda: map(raw_image, images)) if can_reread else None)


def raw_image(image: Any) -> RawImage:
    """The colours and the alpha of an array, a tensor or a PIL image."""
    is_tensor = hasattr(image, "detach")
    given = _pil_pixels(image) if isinstance(image, Image.Image) else as_array(image, "an image")
    array = given[..., None] if given.ndim == 2 else drop_unit_axes(given, 3)
    if given.ndim > 2 and array.ndim == 3 and array.shape[0] in (1, 3, 4) and (is_tensor or array.shape[2] > 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] > 4 or array.size == 0:
        raise InputError(f"expected an image of shape (H, W) or (H, W, 3), got {given.shape}")
    raw = RawImage(array) if array.shape[2] in (1, 3) else RawImage(array[..., :-1], as_alpha(array[..., -1]))
    return replace(raw, profile=image.info.get("icc_profile")) if isinstance(image, Image.Image) else raw


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply an EXIF or TIFF orientation of 1 to 8 to ``(H, W, C)`` pixels, as a view."""
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return turned[::row_step, ::column_step]


def _pil_pixels(image: Image.Image) -> np.ndarray:
    shown = ImageOps.exif_transpose(image)
    # Pillow's conversion of the deep grey modes to RGB clips at 255 instead of scaling.
    if shown.mode.startswith("I"):
        grey = deep_grey(shown)
        if "transparency" not in shown.info:
            return grey
        return np.dstack([grey, grey != shown.info["transparency"]])
    if shown.mode == "F":
        return np.asarray(shown)
    if shown.mode == "CMYK" and (transform := profile_transform(shown.info.get("icc_profile"), "CMYK")):
        return np.asarray(transform.apply(shown))
    if shown.mode in ("L", "LA") and profile_transform(shown.info.get("icc_profile"), "L"):
        return np.asarray(shown.convert("LA" if shown.has_transparency_data else "L"))
    # Pillow converts CIELAB to RGB only.
    return np.asarray(shown.convert("RGBA" if shown.has_transparency_data else "RGB"))


class ImageConverter:
    """Converts the frames of a pair or clip to uint8 alike. ``clip``, unless None, reads them again for a range."""

    def __init__(self, intensity_range: IntensityRange, clip: Callable[[], Iterable[RawImage]] | None) -> None:
        self._range, self._clip = as_intensity_range(intensity_range), clip
        self._measured: dict[int | None, Bounds] | None = None
        self._deep_range: Bounds | None = None
        self._background: int | None = None
        self._checked: set[str] = set()

    def __call__(self, raw: RawImage, *, warn: bool = True) -> np.ndarray:
        """``(H, W, 3)`` uint8 sRGB."""
        if raw.values.dtype.kind == "f" and (raw.source or self._range) and not np.isfinite(raw.values).all():
            self._warn_once("missing", raw, "NaN, infinite or no-data values are set to the ends of the range")
        bounds = self._measure(raw) if self._range == "auto" else self._range or self._usual_range(raw, warn)
        is_profiled = profile_transform(raw.profile, "L" if raw.values.shape[2] == 1 else "RGB") is not None
        colours = stretch(raw.values, bounds, np.uint16 if is_profiled and raw.values.itemsize > 1 else np.uint8)
        if raw.inverted:
            colours = ~colours
        if is_profiled and raw.profile:
            colours = profiled_to_srgb(colours, raw.profile)
        if raw.alpha is not None and raw.alpha.min() < 255:
            colours = self._on_background(colours, raw.alpha, is_stated=bool(raw.source))
        return np.require(colours if colours.shape[2] == 3 else colours.repeat(3, axis=2), requirements=["C", "W"])

    def _on_background(self, colours: np.ndarray, alpha: np.ndarray, *, is_stated: bool) -> np.ndarray:
        if self._background is None:
            if not alpha.any():
                # In an array, a fourth channel of zeros is padding.
                return np.full_like(colours, contrasting_background(colours, alpha)) if is_stated else colours
            self._background = contrasting_background(colours, alpha)
        return composite(colours, alpha, self._background)

    def _usual_range(self, raw: RawImage, warn: bool) -> Bounds:
        white = raw.white
        if white == 65535:
            return (0, white) if raw.bits or raw.profile else self._sixteen_bit_range(raw)
        if white is None:
            white = 1 if raw.values.dtype.kind == "f" else 255
            if not raw.source:
                _require_usual_range(raw.values)
            elif not _fits(bounds := self._measure(raw), white):
                if raw.values.dtype.kind != "f" and bounds[1] > 65535:
                    found = _found(raw, bounds)
                    raise InputError(f"{found} may be labels; to read them as an image, give {RANGE_OPTION}")
                self._report(raw, bounds, _STRETCHED)
                return bounds
        if warn and not raw.bits and "faint" not in self._checked:
            self._warn_if_faint(raw, white)
        return 0, white

    def _sixteen_bit_range(self, raw: RawImage) -> Bounds:
        """Sensors store 10, 12 or 14 bits in 16 and do not say so. All frames together decide."""
        if self._deep_range is None:
            bounds = used_range(raw.visible()) or (0, 0)
            if not _fills(bounds, 65535) and self._clip is not None:
                bounds = self._measure(raw)
            if bounds[0] == bounds[1]:
                return 0, 65535
            bits = max(8, int(bounds[1]).bit_length())
            if _fills(bounds, 65535):
                self._deep_range = 0, 65535
            elif self._clip is None:
                advice = "pass the frames as a list, or give intensity_range=(low, high)"
                raise InputError(f"{_found(raw, bounds)} may be a dark frame or have fewer than 16 bits; {advice}")
            elif _fills(bounds, 2**bits - 1):
                self._deep_range = 0, 2**bits - 1
                self._report(raw, bounds, f"are read as {bits}-bit")
            else:
                self._deep_range = bounds
                self._report(raw, bounds, _STRETCHED)
        return self._deep_range

    def _report(self, raw: RawImage, bounds: Bounds, reading: str) -> None:
        self._warn_once("range", raw, f"{_found(raw, bounds)} {reading}; choose with {RANGE_OPTION}")

    def _measure(self, raw: RawImage) -> Bounds:
        """The range of all frames that have the depth of this one."""
        if self._measured is None:
            measured: dict[int | None, Bounds] = {}
            for frame in self._readable():
                if bounds := used_range(frame.visible()):
                    low, high = measured.get(frame.white, bounds)
                    measured[frame.white] = min(low, bounds[0]), max(high, bounds[1])
            self._measured = measured
        return self._measured.get(raw.white) or used_range(raw.visible()) or (0, 1)

    def _readable(self) -> Iterator[RawImage]:
        # A bad frame is reported when its turn comes, so that those before it are not lost.
        with suppress(InputError):
            yield from self._clip() if self._clip else ()

    def _warn_if_faint(self, raw: RawImage, white: int) -> None:
        if white == 255 and _is_clearly_bright(raw.visible()):
            self._checked.add("faint")
            return
        low, high = used_range(raw.visible()) or (0, 0)
        if low == high:
            return
        others = (used_range(frame.visible()) for frame in islice(self._readable(), _FADE_FRAMES))
        if _is_faint((low, high), white) and all(_is_faint(bounds, white) for bounds in others if bounds):
            found = f"the image uses only {low:g} to {high:g} of its range of 0 to {white}, so edges will be faint"
            self._warn_once("faint", raw, f"{found}; stretch it with {RANGE_OPTION}")
        self._checked.add("faint")

    def _warn_once(self, topic: str, raw: RawImage, message: str) -> None:
        if topic not in self._checked:
            self._checked.add(topic)
            warnings.warn(f"{raw.source}: {message}" if raw.source else message, stacklevel=2)


def _found(raw: RawImage, bounds: Bounds) -> str:
    return f"{raw.values.dtype.name} values from {bounds[0]:g} to {bounds[1]:g}"


def _fills(bounds: Bounds, white: int) -> bool:
    """Whether at least 64 of the 256 levels would be left, which is more than 14 bits in 16 leave."""
    return bounds[1] - bounds[0] >= white / 4


def _fits(bounds: Bounds, white: int) -> bool:
    return bounds[0] >= -1e-3 and bounds[1] <= white + 1e-3


def _is_clearly_bright(values: np.ndarray) -> bool:
    """A quick check on some rows of 8-bit data, since the quantiles of `used_range` cost more than decoding a JPEG."""
    rows = values[::7]
    return bool(np.count_nonzero(rows >= _FAINT_LEVELS) > rows.size / 10 and rows.min() < rows.max())


def _is_faint(bounds: Bounds, white: int) -> bool:
    low, high = bounds
    return high < _FAINT_LEVELS if white == 255 else high - low < white / _FAINT_LEVELS


def _require_usual_range(values: np.ndarray) -> None:
    try:
        if values.dtype.kind == "f":
            require_unit_range(values, "a float image", RESIZING_OVERSHOOT)
        elif values.min() < 0 or values.max() > 255:
            raise InputError(f"expected an {values.dtype} image in 0-255, got {values.min()} to {values.max()}")
    except InputError as error:
        raise InputError(f"{error}; or map them by as_image(image, intensity_range=(low, high) or 'auto')") from None
