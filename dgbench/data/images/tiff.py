"""The TIFF files of science, which Pillow refuses or misreads: deep, signed, floating, or with many bands."""

from typing import Literal

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from dgbench.data.images.depth import Samples

_COLOUR_BANDS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_ALPHAS: dict[int, Literal["plain", "multiplied"]] = {
    EXTRASAMPLE.UNASSALPHA: "plain",
    EXTRASAMPLE.ASSOCALPHA: "multiplied",
}


def is_scientific(page: TiffPage) -> bool:
    colours = _COLOUR_BANDS.get(page.photometric)  # type: ignore[call-overload]
    if colours is None:  # a palette, CMYK or the like
        return False
    is_deep = page.dtype not in (np.uint8, np.bool_)
    return is_deep or page.samplesperpixel > colours + bool(_alpha(page))


def has_further_pages(file: TiffFile) -> bool:
    """Smaller copies of the first page, and its mask, are not counted."""
    further = (page.aspage() for page in file.pages if page.index)
    return file.pages.first.imagedepth > 1 or any(not (page.is_reduced or page.is_mask) for page in further)


def samples_of(page: TiffPage) -> Samples:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # bands are stored as planes, or within each pixel
    values = np.concatenate(list(planes), axis=2)
    if values.dtype.kind == "c":
        raise ValueError("its values are complex numbers; save their magnitude")
    is_packed = values.dtype.kind == "u" and page.bitspersample < 8 * values.itemsize
    return Samples(
        values,
        alpha=_alpha(page),
        white=2**page.bitspersample - 1 if is_packed else None,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
    )


def _alpha(page: TiffPage) -> Literal["plain", "multiplied"] | None:
    """Writers mark the fourth of many bands as alpha unasked, so only a single extra band counts."""
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return "plain"  # as Pillow takes it
    return _ALPHAS.get(page.extrasamples[0]) if len(page.extrasamples) == 1 else None
