"""Conversion to sRGB: by a picture's ICC profile, or by a video's primaries and transfer function."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageCms

# Transfer functions and primaries go by their numbers in ITU-T H.273.
_LINEAR, _PQ, _HLG = 8, 16, 18
_BT2020, _DCI_P3, _DISPLAY_P3 = 9, 11, 12
_FROM_P3 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0982]], np.float32)
_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]], np.float32
)
_TO_SRGB = {_BT2020: _FROM_BT2020, _DCI_P3: _FROM_P3, _DISPLAY_P3: _FROM_P3}
_BT2020_LUMA = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
# BT.2408 puts a white sheet of paper at 203 cd/m², and HLG on a display of 1000.
_WHITE_NITS, _HLG_NITS = 203, 1000
# HDR is shown as it is up to this share of white. The rest of the range is left for the highlights.
_KNEE = 0.7
_PROFILE_MODES = {"GRAY": "L", "RGB ": "RGB", "CMYK": "CMYK"}


@lru_cache(maxsize=16)
def profile_transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion to sRGB of pictures of Pillow's ``mode`` L, RGB or CMYK; None if they need none.

    A profile that is damaged, or is for another mode, is passed over as viewers do.
    """
    if not profile:
        return None
    try:
        stored = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if _PROFILE_MODES.get(stored.profile.xcolor_space) != mode:
            return None
        transform = ImageCms.buildTransform(stored, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    # The many profiles of sRGB itself differ by rounding, which is not worth a changed pixel.
    probe = Image.fromarray(np.uint8(np.indices((16, 16, 16)).T.reshape(64, 64, 3) * 17)).convert(mode)
    change = np.abs(np.array(transform.apply(probe), int) - probe.convert("RGB"))
    return transform if np.quantile(change, 0.99) > 1 else None


def profiled_to_srgb(values: np.ndarray, profile: bytes) -> np.ndarray:
    """``(H, W, 3)`` uint8 sRGB from ``(H, W, 1)`` or ``(H, W, 3)`` uint8 or uint16 with a usable ICC profile."""
    is_grey = values.shape[2] == 1
    pixels = np.ascontiguousarray(values[..., 0] if is_grey else values)
    if values.dtype == np.uint8:
        transform = profile_transform(profile, "L" if is_grey else "RGB")
        assert transform is not None
        return np.array(transform.apply(Image.fromarray(pixels)))
    from imagecodecs import CMS, cms_profile, cms_transform

    # Pillow has no 16-bit colour. In 8 bits, or through a coarse table, a linear photograph would lose its shadows.
    spaces: dict[str, Any] = {"colorspace": "gray" if is_grey else "rgb", "outcolorspace": "rgb"}
    return cms_transform(pixels, profile, cms_profile("srgb"), **spaces, outdtype=np.uint8, flags=CMS.FLAGS.NOOPTIMIZE)


def signal_to_srgb(colours: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    """Convert a video's ``(H, W, 3)`` uint8 or uint16 RGB to sRGB of the same type. HDR is tone-mapped.

    The usual primaries and curves of standard and high definition are taken as sRGB's, as browsers take them.
    """
    if primaries not in _TO_SRGB and transfer not in (_LINEAR, _PQ, _HLG):
        return colours
    import cv2

    white = np.iinfo(colours.dtype).max
    light = _light(transfer, white)[colours]
    if transfer == _HLG:
        # BT.2100's system gamma of 1.2 acts on the luminance.
        light *= cv2.transform(light, _BT2020_LUMA)[..., None] ** 0.2 * (_HLG_NITS / _WHITE_NITS)
    if primaries in _TO_SRGB:
        light = cv2.transform(light, _TO_SRGB[primaries])
    if transfer in (_PQ, _HLG):
        light *= _highlight_gain(np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]))[..., None]
    return _srgb_codes(colours.dtype)[np.rint(light.clip(0, 1) * 65535).astype(np.uint16)]


@lru_cache
def _light(transfer: int, white: int) -> np.ndarray:
    """Each code's linear light, 1 for white. For HLG it is that of the scene, 1 for the highest code."""
    signal = np.linspace(0, 1, white + 1)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        light = (np.maximum(128 * root - 107, 0) / (2413 - 2392 * root)) ** (8192 / 1305) * 10_000 / _WHITE_NITS
    elif transfer == _HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    elif transfer == _LINEAR:
        light = signal
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light.astype(np.float32)


def _highlight_gain(brightest: np.ndarray) -> np.ndarray:
    """Reinhard's curve above the knee, as one factor for all channels so that hues stay."""
    level = np.maximum(brightest, _KNEE)
    excess = (level - _KNEE) / (1 - _KNEE)
    return (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / level


@lru_cache
def _srgb_codes(dtype: np.dtype) -> np.ndarray:
    """The code for each of 65,536 steps of linear light."""
    light = np.linspace(0, 1, 65536)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(signal * np.iinfo(dtype).max).astype(dtype)
