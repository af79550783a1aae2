"""The largest input that each job takes, so that no input exhausts memory."""

from crispflow.types.arrays import size_text
from crispflow.types.errors import InputError

PICTURE_PIXELS = 150_000_000
PIPELINE_PIXELS = 50_000_000
# Over all planes of a detector's output.
OUTPUT_VALUES = 1_000_000_000
# OpenCV's remap keeps coordinates in 16 bits.
WARP_SIDE = 32_000
ARCHIVE_BYTES = 2_000_000_000


def detector_pixels(planes: int) -> int:
    """The most pixels that a detector with so many output planes takes."""
    return min(PICTURE_PIXELS, OUTPUT_VALUES // planes)


def require_pixels(shape: tuple[int, ...], most: int, job: str) -> None:
    """Raise if a shape that starts with ``(H, W)`` has more than ``most`` pixels."""
    if shape[0] * shape[1] > most:
        raise InputError(f"{size_text(shape)} is too large: the limit for {job} is {most // 10**6} megapixels")


def require_warpable(shape: tuple[int, ...]) -> None:
    """Raise if a side is too long to be warped."""
    if max(shape[:2]) > WARP_SIDE:
        raise InputError(f"{size_text(shape)} is too large: the limit for flow is {WARP_SIDE} px a side")
