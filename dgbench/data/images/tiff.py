"""The TIFF files of science, which Pillow refuses or misreads: deep, signed, floating, or with many bands."""

from itertools import islice
from typing import Literal

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from dgbench.data.images.decoding import require_page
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
    return page.dtype not in (np.uint8, np.bool_) or page.imagedepth > 1 or page.samplesperpixel > colours


def chosen_page(file: TiffFile, number: int) -> tuple[TiffPage, int, bool]:
    """The page with that number from 1, its layer if it is a volume, and whether the file has several.

    Smaller copies and masks are not counted. A file's only page stands for any number.
    """
    pages = (each.aspage() for each in file.pages)
    counted = (page for page in pages if not (page.index and (page.is_reduced or page.is_mask)))
    layers = list(islice(((page, layer) for page in counted for layer in range(page.imagedepth)), number + 1))
    require_page(number, len(layers))
    return *layers[min(number, len(layers)) - 1], len(layers) > 1


def samples_of(page: TiffPage, layer: int) -> Samples:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, layer]  # bands are stored as planes, or within each pixel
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
