"""Four digit domains made from what scikit-learn and matplotlib ship. No digit, photograph or font serves two."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from dgbench.data.images import ImageArray, Indices
from dgbench.data.table import Domain, Request, SampleTable, make_domain

SIDE = 32
PER_CLASS = 60
SERIF_FONTS = ("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneralBol", "STIXGeneralBolIta", "cmb10")
SANS_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono-Bold", "cmss10", "cmtt10")

Floats = NDArray[np.float64]


def read(request: Request) -> SampleTable:
    return generated_table(request, _domains())


def generated_table(request: Request, domains: Sequence[Domain]) -> SampleTable:
    wanted = request.wanted([domain.name for domain in domains])
    chosen = tuple(domain for domain in domains if domain.name in wanted)
    return SampleTable(chosen, notes=("Generated demo data, not a benchmark.",))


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


def handwritten_rows(labels: Indices) -> tuple[Indices, Indices]:
    """Two disjoint sets of scikit-learn's digits, each ordered by class."""
    rows = np.stack([np.flatnonzero(labels == digit)[: 2 * PER_CLASS] for digit in range(10)])
    return rows[:, 0::2].ravel(), rows[:, 1::2].ravel()


@cache
def _domains() -> tuple[Domain, ...]:
    from sklearn.datasets import load_digits, load_sample_images

    random = RandomState(0)
    digits = load_digits()
    for_chalk, for_photo = (digits.images[rows] for rows in handwritten_rows(digits.target))
    photos = load_sample_images().images
    images = {
        "chalk": [_chalk(placed(_handwritten(digit), random), random) for digit in for_chalk],
        "photo": [_on_photo(placed(_handwritten(digit), random), photos, random) for digit in for_photo],
        "print": [_printed(placed(glyph, random), random) for glyph in glyphs(SERIF_FONTS, PER_CLASS)],
        "sign": [_sign(placed(glyph, random), random) for glyph in glyphs(SANS_FONTS, PER_CLASS)],
    }
    return tuple(digit_domain(name, each) for name, each in images.items())


def _handwritten(digit: Floats) -> Image.Image:
    small = Image.fromarray((digit * (255 / 16)).astype(np.uint8))
    return small.resize((64, 64), Image.Resampling.BICUBIC).point(lambda value: 2 * value - 128)


def _chalk(mask: Floats, random: RandomState) -> Floats:
    grain = random.uniform(0.75, 1, (SIDE, SIDE, 1))
    return blend(mask, grain * np.ones(3), np.array([0.05, 0.16, 0.1]))


def _on_photo(mask: Floats, photos: Sequence[NDArray[np.uint8]], random: RandomState) -> Floats:
    photo = photos[random.randint(len(photos))]
    top, left = (random.randint(extent - SIDE) for extent in photo.shape[:2])
    patch = photo[top : top + SIDE, left : left + SIDE] / 255
    return blend(mask, 1 - patch, patch)


def _printed(mask: Floats, random: RandomState) -> Floats:
    paper = np.array([0.93, 0.89, 0.78]) * random.uniform(0.85, 1.05) + random.normal(0, 0.02, (SIDE, SIDE, 1))
    return blend(mask, np.full(3, random.uniform(0.05, 0.4)), paper)


def _sign(mask: Floats, random: RandomState) -> Floats:
    dark, light = random.uniform(0, 0.55, 3), random.uniform(0.45, 1, 3)
    ink, ground = (dark, light) if random.rand() < 0.5 else (light, dark)
    return blend(mask, ink, ground) + random.normal(0, 0.03, (SIDE, SIDE, 3))
