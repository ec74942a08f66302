"""Four digit domains made from what scikit-learn and matplotlib ship. A demo, not a benchmark.

No handwritten digit, photograph or font serves two domains.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from sklearn.datasets import load_digits, load_sample_images

from dgbench.data.images.sources import ImageArray, Indices
from dgbench.data.names import match_names
from dgbench.data.table import Domain, Request, SampleTable, make_domain

SIDE = 32
PER_CLASS = 60
SERIF_FONTS = ("DejaVuSerif", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneralBol", "STIXGeneralBolIta", "cmb10")
SANS_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono-Bold", "cmss10", "cmtt10")

Floats = NDArray[np.float64]


def read(request: Request) -> SampleTable:
    domains = {domain.name: domain for domain in _domains()}
    names = match_names(request.domains or domains, domains, "dataset.domains")
    return SampleTable(tuple(domains[name] for name in names), notes=("Generated demo data, not a benchmark.",))


def handwritten_rows(labels: Indices) -> tuple[Indices, Indices]:
    """Two disjoint sets of scikit-learn's digits, each ordered by class."""
    rows = np.stack([np.flatnonzero(labels == digit)[: 2 * PER_CLASS] for digit in range(10)])
    return rows[:, 0::2].ravel(), rows[:, 1::2].ravel()


@cache
def _domains() -> tuple[Domain, ...]:
    random = RandomState(0)
    digits = load_digits()
    for_chalk, for_photo = (digits.images[rows] for rows in handwritten_rows(digits.target))
    photos = load_sample_images().images
    images = {
        "chalk": [_chalk(_placed(_handwritten(digit), random), random) for digit in for_chalk],
        "photo": [_on_photo(_placed(_handwritten(digit), random), photos, random) for digit in for_photo],
        "print": [_printed(_placed(glyph, random), random) for glyph in _glyphs(SERIF_FONTS)],
        "sign": [_sign(_placed(glyph, random), random) for glyph in _glyphs(SANS_FONTS)],
    }
    labels = [str(digit) for digit in range(10) for _ in range(PER_CLASS)]
    return tuple(
        make_domain(name, ImageArray((np.stack(each).clip(0, 1) * 255).round().astype(np.uint8)), labels)
        for name, each in images.items()
    )


def _handwritten(digit: Floats) -> Image.Image:
    small = Image.fromarray((digit * (255 / 16)).astype(np.uint8))
    return small.resize((64, 64), Image.Resampling.BICUBIC).point(lambda value: 2 * value - 128)


def _glyphs(font_names: Sequence[str]) -> Iterator[Image.Image]:
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    fonts = [ImageFont.truetype(folder / f"{name}.ttf", 64) for name in font_names]
    for digit in range(10):
        for index in range(PER_CLASS):
            canvas = Image.new("L", (96, 96))
            ImageDraw.Draw(canvas).text((48, 48), str(digit), fill=255, font=fonts[index % len(fonts)], anchor="mm")
            yield canvas


def _placed(shape: Image.Image, random: RandomState) -> Floats:
    """The shape as an H×W×1 mask, at a random tilt, size and offset."""
    shape = shape.rotate(random.uniform(-12, 12), Image.Resampling.BILINEAR, expand=True)
    shape = shape.crop(shape.getbbox())
    height = random.randint(20, 27)
    width = round(height * shape.width / shape.height * random.uniform(0.85, 1.15))
    left, top = random.randint(-2, 3, size=2) + np.array([SIDE - width, SIDE - height]) // 2
    canvas = Image.new("L", (SIDE, SIDE))
    canvas.paste(shape.resize((width, height), Image.Resampling.BILINEAR), (int(left), int(top)))
    return np.asarray(canvas.filter(ImageFilter.GaussianBlur(0.3)))[..., None] / 255


def _blend(mask: Floats, ink: Floats, ground: Floats) -> Floats:
    return mask * ink + (1 - mask) * ground


def _chalk(mask: Floats, random: RandomState) -> Floats:
    grain = random.uniform(0.75, 1, (SIDE, SIDE, 1))
    return _blend(mask, grain * np.ones(3), np.array([0.05, 0.16, 0.1]))


def _on_photo(mask: Floats, photos: Sequence[NDArray[np.uint8]], random: RandomState) -> Floats:
    photo = photos[random.randint(len(photos))]
    top, left = (random.randint(extent - SIDE) for extent in photo.shape[:2])
    patch = photo[top : top + SIDE, left : left + SIDE] / 255
    return _blend(mask, 1 - patch, patch)


def _printed(mask: Floats, random: RandomState) -> Floats:
    paper = np.array([0.93, 0.89, 0.78]) * random.uniform(0.85, 1.05) + random.normal(0, 0.02, (SIDE, SIDE, 1))
    return _blend(mask, np.full(3, random.uniform(0.05, 0.4)), paper)


def _sign(mask: Floats, random: RandomState) -> Floats:
    dark, light = random.uniform(0, 0.55, 3), random.uniform(0.45, 1, 3)
    ink, ground = (dark, light) if random.rand() < 0.5 else (light, dark)
    return _blend(mask, ink, ground) + random.normal(0, 0.03, (SIDE, SIDE, 3))
