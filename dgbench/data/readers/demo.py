"""Four digit domains made from what scikit-learn and matplotlib ship. A demo, not a benchmark.

No handwritten digit, photograph or font serves two domains.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits, load_sample_images

from dgbench.data.glyphs import SANS_FONTS, SERIF_FONTS, SIDE, Floats, blend, digit_domain, glyphs, placed
from dgbench.data.images.sources import Indices
from dgbench.data.names import match_names
from dgbench.data.table import Domain, Request, SampleTable

PER_CLASS = 60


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
