"""Digits drawn in the fonts that matplotlib ships, for the generated datasets."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from dgbench.data.images.sources import ImageArray
from dgbench.data.table import Domain, make_domain

SIDE = 32
SERIF_FONTS = ("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneralBol", "STIXGeneralBolIta", "cmb10")
SANS_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono-Bold", "cmss10", "cmtt10")

Floats = NDArray[np.float64]


def glyphs(font_names: Sequence[str], per_class: int) -> Iterator[Image.Image]:
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", 64) for name in font_names]
    for digit in range(10):
        for index in range(per_class):
            canvas = Image.new("L", (96, 96))
            ImageDraw.Draw(canvas).text((48, 48), str(digit), fill=255, font=fonts[index % len(fonts)], anchor="mm")
            yield canvas


def placed(shape: Image.Image, random: RandomState) -> Floats:
    """The shape as an H×W×1 mask, at a random tilt, size and offset."""
    shape = shape.rotate(random.uniform(-12, 12), Image.Resampling.BILINEAR, expand=True)
    shape = shape.crop(shape.getbbox())
    height = random.randint(20, 27)
    width = round(height * shape.width / shape.height * random.uniform(0.85, 1.15))
    left, top = random.randint(-2, 3, size=2) + np.array([SIDE - width, SIDE - height]) // 2
    canvas = Image.new("L", (SIDE, SIDE))
    canvas.paste(shape.resize((width, height), Image.Resampling.BILINEAR), (int(left), int(top)))
    return np.asarray(canvas.filter(ImageFilter.GaussianBlur(0.3)))[..., None] / 255


def blend(mask: Floats, ink: Floats, ground: Floats) -> Floats:
    return mask * ink + (1 - mask) * ground


def digit_domain(name: str, images: Sequence[Floats]) -> Domain:
    """From values between 0 and 1, with equally many images of each digit, in order."""
    labels = [str(digit) for digit in range(10) for _ in range(len(images) // 10)]
    return make_domain(name, ImageArray((np.stack(images).clip(0, 1) * 255).round().astype(np.uint8)), labels)
