"""Samples of more than 8 bits, with a sign, or in further bands, to an 8-bit image."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgbench.data.images.decoding import FLAT_SHARE, OVERSHOOT, ValueRange
from dgbench.data.images.losses import Loss, Reading

#: Floats that are meant to end at 1 overshoot it after sharpening or resampling.
_HIGHEST_UNIT_VALUE = 1.5
#: This many of an image's values may be hot or dead pixels, or this share of a large image's.
_STRAY_VALUES, _STRAY_SHARE = 16, 2e-4


@dataclass(frozen=True)
class Samples:
    #: H×W×bands.
    values: np.ndarray
    #: The last band is transparency, by which the others may be multiplied already.
    alpha: Literal["plain", "multiplied"] | None = None
    #: The largest value, where the file states one apart from its type.
    white: int | None = None
    white_is_zero: bool = False

    @property
    def opaque(self) -> int:
        return 1 if self.values.dtype.kind == "f" else self.white or int(np.iinfo(self.values.dtype).max)


def with_bands(samples: Samples, bands: tuple[int, ...] | None, reading: Reading) -> Samples:
    """Of a TIFF, whose writers call a fourth band transparency unasked. Grey and RGB stay as they are."""
    values, count = samples.values, samples.values.shape[2]
    if count in (1, 3):
        return replace(samples, alpha=None)
    if not bands and count in (2, 4) and (values[..., -1] == samples.opaque).all():
        return replace(samples, values=values[..., :-1], alpha=None)
    reading.losses.add(Loss.BANDS)
    if not bands:
        return samples
    if max(bands) > count:
        raise ValueError(f"it has {count} bands, but dataset.bands names band {max(bands)}")
    return replace(samples, values=values[..., [band - 1 for band in bands]], alpha=None)


def as_image(samples: Samples, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    """RGB or RGBA. Notes in `reading` what was lost."""
    bands = samples.values[..., :-1] if samples.alpha else samples.values
    bands = bands[..., :3] if bands.shape[2] >= 3 else bands[..., :1]
    levels = bands if bands.dtype == np.uint8 else _levels(bands, samples.white, value_range, reading)
    if samples.white_is_zero:
        levels = 255 - levels
    colour = np.broadcast_to(levels, (*levels.shape[:2], 3))
    if not samples.alpha:
        return Image.fromarray(colour)
    both = np.concatenate([colour, _scaled(samples.values[..., -1:], 0, samples.opaque)], axis=2)
    mode = "RGBa" if samples.alpha == "multiplied" else "RGBA"
    return Image.frombytes(mode, both.shape[1::-1], both.tobytes()).convert("RGBA")


def _levels(
    values: np.ndarray, stated_white: int | None, value_range: ValueRange | None, reading: Reading
) -> NDArray[np.uint8]:
    reading.is_ordinary = False
    if stated_white and stated_white < 65535 and not value_range:
        return _scaled(values, 0, stated_white)
    low, middle, high = _low_middle_high(values)
    reading.kind, reading.extent = values.dtype.name, (low, high)
    if value_range:
        black, white = value_range
        is_clipped = middle > white  # a window on a scan is meant to cut off much, above all the background
    else:
        reading.guessed_white = _usual_white(values.dtype, high) if high > 0 else None
        black, white = 0, reading.guessed_white or 65535
        is_clipped = low < -OVERSHOOT * max(high, 0) or high > (1 + OVERSHOOT) * white
    if is_clipped:
        reading.losses.add(Loss.CLIPPED)
    elif low < high and min(high, white) - (max(low, black) if value_range else 0) <= (white - black) * FLAT_SHARE:
        reading.losses.add(Loss.FLAT)
    if (black, white) == (0, 65535) and values.dtype == np.uint16 and values.shape[2] == 3 and not value_range:
        return (values >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour, and so as other programs train on it
    return _scaled(values, black, white)


def _low_middle_high(values: np.ndarray) -> tuple[float, float, float]:
    numbers = values[np.isfinite(values)]
    if not numbers.size:
        return 0.0, 0.0, 0.0
    stray = min(max(_STRAY_VALUES, int(_STRAY_SHARE * numbers.size)), numbers.size // 16)
    places = [stray, numbers.size // 2, numbers.size - 1 - stray]
    low, middle, high = map(float, np.partition(numbers, places)[places])
    return low, middle, high


def _usual_white(kind: np.dtype, high: float) -> int:
    """Without a range, as when a run's sources have only 8 bits: the first usual one that fits the type."""
    if kind.kind == "f" and high <= _HIGHEST_UNIT_VALUE:
        return 1
    if kind.name != "uint16" and high <= 255 * (1 + OVERSHOOT):
        return 255
    return 65535


def _scaled(values: np.ndarray, black: float, white: float) -> NDArray[np.uint8]:
    exact = values.astype(np.float32 if black == 0 else np.float64)  # an offset would eat float32's digits
    inside = np.nan_to_num(exact, nan=black).clip(black, white)
    return ((inside - black) * (255 / (white - black))).round().astype(np.uint8)
