"""Samples of more than 8 bits, or with a sign, to an 8-bit image."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgbench.data.images.losses import Loss, Reading

#: The values that become black and white.
ValueRange = tuple[float, float]

#: Floats that are meant to end at 1 overshoot it after sharpening or resampling.
_HIGHEST_UNIT_VALUE = 1.5
_DIM_SHARE = 1 / 16


@dataclass(frozen=True)
class Samples:
    #: H×W×bands.
    values: np.ndarray
    #: The last band is transparency, by which the others may be multiplied already.
    alpha: Literal["plain", "multiplied"] | None = None
    #: The largest value, where the file states one apart from its type.
    white: int | None = None
    white_is_zero: bool = False


def as_image(samples: Samples, value_range: ValueRange | None, reading: Reading) -> Image.Image:
    """RGB or RGBA. Notes in `reading` what was lost."""
    bands = samples.values[..., :-1] if samples.alpha else samples.values
    if bands.shape[2] not in (1, 3):
        reading.losses.add(Loss.BANDS)
    bands = bands[..., :3] if bands.shape[2] >= 3 else bands[..., :1]
    levels = bands if bands.dtype == np.uint8 else _levels(bands, samples.white, value_range, reading)
    if samples.white_is_zero:
        levels = 255 - levels
    colour = np.broadcast_to(levels, (*levels.shape[:2], 3))
    if not samples.alpha:
        return Image.fromarray(colour)
    opacity = samples.values[..., -1:]
    opaque = 1 if opacity.dtype.kind == "f" else samples.white or np.iinfo(opacity.dtype).max
    both = np.concatenate([colour, _scaled(opacity, 0, opaque)], axis=2)
    mode = "RGBa" if samples.alpha == "multiplied" else "RGBA"
    return Image.frombytes(mode, both.shape[1::-1], both.tobytes()).convert("RGBA")


def _levels(
    values: np.ndarray, stated_white: int | None, value_range: ValueRange | None, reading: Reading
) -> NDArray[np.uint8]:
    numbers = values[np.isfinite(values)]
    lowest, highest = (float(numbers.min()), float(numbers.max())) if numbers.size else (0.0, 0.0)
    reading.extent = (lowest, highest)
    if value_range:  # cutting off what lies outside is what was asked for
        levels = _scaled(values, *value_range)
        if lowest < highest and levels.min() == levels.max():
            reading.losses.add(Loss.BLANK)
        return levels
    white = stated_white or _usual_white(values.dtype, highest)
    if stated_white is None and values.dtype != np.uint16 and highest > 0:
        reading.guessed_white = white
    half_a_level = white / 510
    if lowest < -half_a_level or highest > white + half_a_level or numbers.size < values.size:
        reading.losses.add(Loss.CLIPPED)
    if 0 < highest <= white * _DIM_SHARE:
        reading.losses.add(Loss.DIM)
    if stated_white is None and values.dtype == np.uint16 and values.shape[2] == 3:
        return (values >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour, and so as other programs train on it
    return _scaled(values, 0, white)


def _usual_white(kind: np.dtype, highest: float) -> int:
    """Unsigned 16-bit images state their range. Of the others, take the first usual range that fits."""
    if kind.kind == "f" and highest <= _HIGHEST_UNIT_VALUE:
        return 1
    if kind != np.uint16 and highest <= 255:
        return 255
    return 65535


def _scaled(values: np.ndarray, black: float, white: float) -> NDArray[np.uint8]:
    exact = values.astype(np.float32 if black == 0 else np.float64)  # an offset would eat float32's digits
    inside = np.nan_to_num(exact, nan=black).clip(black, white)
    return ((inside - black) * (255 / (white - black))).round().astype(np.uint8)
