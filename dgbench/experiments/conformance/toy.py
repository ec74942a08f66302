"""A separable task in memory: the class is the direction of the stripes, and the domain their colour."""

import numpy as np

from dgbench.data.images import ImageArray
from dgbench.data.table import Domain, Request, SampleTable, make_domain

SIDE = 16
CLASSES = ("checks", "columns", "rows")
TINTS = {"red": (1.0, 0.6, 0.5), "green": (0.5, 1.0, 0.6), "blue": (0.6, 0.5, 1.0), "grey": (0.7, 0.7, 0.7)}
TARGET = "grey"
_IMAGES_PER_DOMAIN = 60


def read(request: Request, other_target: bool) -> SampleTable:
    """With `other_target`, the held-out domain has other images under other labels."""
    return SampleTable(tuple(_domain(name, other_target and name == TARGET) for name in TINTS))


def _domain(name: str, changed: bool) -> Domain:
    random = np.random.default_rng([list(TINTS).index(name), changed])
    labels = np.arange(_IMAGES_PER_DOMAIN) % len(CLASSES)
    y, x = np.mgrid[:SIDE, :SIDE] // 2
    patterns = (np.stack([x + y, x, y])[labels] + random.integers(2, size=(len(labels), 1, 1))) % 2
    pixels = 200 * patterns[..., None] * TINTS[name] + random.integers(50, size=(len(labels), SIDE, SIDE, 3))
    names = [CLASSES[label] for label in (random.permutation(labels) if changed else labels)]
    return make_domain(name, ImageArray(pixels.astype(np.uint8)), names)
