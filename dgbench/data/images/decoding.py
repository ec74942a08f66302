"""The choices by which a scientific image becomes 8-bit RGB, and the range that suits a run's sources."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dgbench.common.settings import DatasetSettings

#: The values that become black and white.
ValueRange = tuple[float, float]

#: An image that uses no more of the range than this comes out nearly all of one colour.
FLAT_SHARE = 1 / 16
#: Sharpening and resampling leave a range by about this share.
OVERSHOOT = 0.05
#: Floats from 0 to 1, and sensors of 8 to 16 bits.
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)


@dataclass(frozen=True)
class Decoding:
    """As the keys of `dataset` with these names."""

    value_range: ValueRange | None = None
    bands: tuple[int, ...] | None = None
    page: int | None = None
    #: Whether an image that these leave ambiguous is unreadable. If not, its reading notes what was guessed.
    strict: bool = False

    @classmethod
    def of(cls, settings: DatasetSettings, strict: bool = False) -> Self:
        return cls(settings.value_range, settings.bands, settings.page, strict)


def require_page(number: int, count: int) -> None:
    if 1 < count < number:
        raise ValueError(f"it has {count} pages or frames, but dataset.page is {number}")


def fitting_range(extents: Sequence[ValueRange]) -> ValueRange | None:
    """One range for the extents of several types of number. None if they are on different scales, or flat.

    It is rounded outwards, so that a few more images seldom change it, and a brighter domain still fits.
    """
    if not extents:
        return None
    low, high = widest(extents)
    span = high - low
    if any(top - bottom <= span * FLAT_SHARE for bottom, top in extents):
        return None
    for white in _USUAL_WHITES:
        if -OVERSHOOT * white <= low and high <= (1 + OVERSHOOT) * white and span > white / 5:
            return 0.0, float(white)
    step = 2.0 ** math.floor(math.log2(span)) / 2
    return math.floor(low / step) * step, math.ceil(high / step) * step


def widest(extents: Sequence[ValueRange]) -> ValueRange:
    return min(low for low, _ in extents), max(high for _, high in extents)
