"""TIFF files, in the layout that their tags state."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from crispflow.types import InputError
from crispflow.types.images import RawImage, raw_image, upright
from crispflow.types.limits import PICTURE_PIXELS, require_pixels
from crispflow.types.transparency import as_alpha

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


class TiffPages:
    """The images of an open TIFF file, without its thumbnails, masks and the lower levels of a pyramid."""

    def __init__(self, path: Path, tiff: TiffFile) -> None:
        self._path, self._tiff = path, tiff
        pages = [page.aspage() for page in tiff.pages]
        if not pages:
            raise InputError("this TIFF file holds no image, as if it were truncated")
        whole = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        self._planes = [(page, depth) for page in whole for depth in range(page.imagedepth)]
        # ImageJ gives a large stack one page of tags, which all planes follow.
        self._is_packed = len(pages) == 1 and not self.is_cut and tiff.series[0].is_truncated
        if self._is_packed:
            self._planes = [(pages[0], depth) for depth in range(tiff.series[0].size // pages[0].size)]

    def __len__(self) -> int:
        return len(self._planes)

    @property
    def is_cut(self) -> bool:
        """Whether the last page that can be read points to a further one, which tifffile only logs."""
        offset = self._tiff.pages.next_page_offset
        if offset is None:
            return False
        self._tiff.filehandle.seek(offset)
        return any(self._tiff.filehandle.read(self._tiff.tiff.offsetsize))

    @property
    def mixed_axes(self) -> str:
        """The axes, such as ``TCYX``, of a stack whose pages run along several axes; else empty."""
        axes = self._tiff.series[0].axes
        outer = [
            axis for axis, size in zip(axes, self._tiff.series[0].shape, strict=True) if axis not in "YXS" and size > 1
        ]
        return axes if len(self) > 1 and len(outer) > 1 else ""

    @property
    def is_deep_grey(self) -> bool:
        """Whether the first image has one sample a pixel, which is signed or float or has more than 8 bits."""
        page = self._planes[0][0]
        return page.samplesperpixel == 1 and page.colormap is None and page.dtype not in (np.uint8, bool)

    def duration(self, index: int) -> None:
        """A stack does not say how long a page is shown."""

    def load(self, index: int) -> RawImage:
        """One image, upright."""
        page, depth = self._planes[index]
        require_pixels((page.imagelength, page.imagewidth), PICTURE_PIXELS, "a picture")
        require_pixels((page.size, 1), 8 * PICTURE_PIXELS, "all bands and planes of a page")
        photometric = page.photometric if "PhotometricInterpretation" in page.tags else PHOTOMETRIC.MINISBLACK
        if photometric not in _PLAIN or page.compression not in TIFF.DECOMPRESSORS:
            # tifffile converts no colour spaces (CMYK, YCbCr, CIELAB), and lacks some old compressions.
            with Image.open(self._path) as picture:
                picture.seek(page.index)
                return raw_image(picture)
        samples = upright(self._samples(page, depth), page.tags.valueof("Orientation", 1))
        return self._interpreted(page, photometric, samples)

    def _samples(self, page: TiffPage, depth: int) -> np.ndarray:
        """``(H, W, S)``, whether the samples are stored by pixel or by plane."""
        file = self._tiff.filehandle
        if any(start + count > file.size for start, count in zip(page.dataoffsets, page.databytecounts, strict=False)):
            raise InputError("the file ends before its pixels do, as if it were truncated")
        if self._is_packed:
            assert page.dtype is not None
            file.seek(page.dataoffsets[0] + depth * page.nbytes)
            planes = file.read_array(self._tiff.byteorder + page.dtype.char, page.size).reshape(page.shaped)[:, 0]
        else:
            planes = page.asarray(squeeze=False)[:, depth]
        if planes.dtype.kind not in "biuf":
            raise InputError(f"expected an image of real numbers, got {planes.dtype}")
        return planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)

    def _interpreted(self, page: TiffPage, photometric: int, samples: np.ndarray) -> RawImage:
        count = 3 if photometric == PHOTOMETRIC.RGB else 1
        values, extras = samples[..., :count], samples[..., count:]
        bits = page.bitspersample if page.bitspersample in range(1, 8 * values.itemsize) else None
        # Old writers leave a fourth sample of RGB unnamed, and mean alpha unless it is empty.
        is_rgba = samples.shape[2] == 4 and count == 3 and extras.any()
        kinds = page.extrasamples or ((EXTRASAMPLE.UNASSALPHA,) if is_rgba else ())
        place = next((place for place, kind in enumerate(kinds[: extras.shape[2]]) if kind in _ALPHAS), None)
        alpha = None if place is None else as_alpha(extras[..., place], bits)
        if count == 1 and extras.shape[2] > (alpha is not None):
            warnings.warn(f"{self._path}: only the first of {samples.shape[2]} bands is used", stacklevel=2)
        profile = page.tags.valueof("InterColorProfile")
        if photometric == PHOTOMETRIC.PALETTE:
            assert page.colormap is not None
            # Some writers store 8-bit colours where the standard has 16.
            palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
            return RawImage(palette.astype(np.uint8)[values[..., 0].astype(np.intp)], alpha, profile=profile)
        if alpha is not None and place is not None and kinds[place] == EXTRASAMPLE.ASSOCALPHA:
            values = _straight(values, alpha)
        if "GDAL_NODATA" in page.tags and values.dtype.kind in "if" and (values == page.nodata).any():
            values = np.where(values == page.nodata, np.float32("nan"), values)
        return RawImage(values, alpha, bits, inverted=photometric == PHOTOMETRIC.MINISWHITE, profile=profile)


def _straight(premultiplied: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    values = premultiplied * (255 / np.maximum(alpha, 1, dtype=np.float32))[..., None]
    if premultiplied.dtype.kind in "iu":
        values = np.rint(values).clip(max=np.iinfo(premultiplied.dtype).max)
    return values.astype(premultiplied.dtype)
